package main

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"time"

	"github.com/sandfleet/sandfleet/internal/launch"
	"github.com/sandfleet/sandfleet/schema"
)

// fillStore queues large jobs behind one that does not end, for a tenant that
// may run one at a time. Once the fleet refuses more, it cancels the first, and
// all that were accepted must still run.
func fillStore(ctx context.Context, d *drill) (string, error) {
	const staysFull = 2 * time.Second
	ballastMB := min(max(d.cluster.storeMB/48, 1), 8)
	ctx, cancel := context.WithTimeout(ctx, 2*waitLimit)
	defer cancel()
	doors := d.ledger.ballastDoors
	forever := schema.Request{
		Code: "import time; time.sleep(3600)", Limits: schema.Limits{TimeoutMS: time.Hour.Milliseconds()}, IdempotencyKey: rand.Text(),
	}
	plug, err := doors.insist(ctx, 0, submit(forever), nil)
	if err != nil {
		return "", err
	}

	var accepted []*job
	for full := false; !full; {
		if len(accepted)*ballastMB > 2*d.cluster.storeMB {
			return "", fmt.Errorf("a store of %d MiB took %d MiB", d.cluster.storeMB, len(accepted)*ballastMB)
		}
		j := newJob("ballast-"+rand.Text(), program{inputBytes: ballastMB << 20})
		result, err := doors.insist(ctx, len(accepted), submit(j.request()), isFull)
		switch refusal, _ := errors.AsType[*schema.Error](err); {
		case err == nil:
			j.id, accepted = result.ID, append(accepted, j)
		case !isFull(err):
			return "", fmt.Errorf("after %d MiB: %w", len(accepted)*ballastMB, err)
		case refusal.RetryAfter <= 0:
			return "", errors.New("the refusal came with no hint of when to retry")
		default:
			full = true
		}
	}
	if err := launch.Sleep(ctx, staysFull); err != nil {
		return "", err
	}

	if result, err := doors.insist(ctx, 0, cancelJob(plug.ID), nil); err != nil || result.Status != schema.StatusCanceled {
		return "", errors.Join(err, fmt.Errorf("the job that was canceled on a full store is %q", result.Status))
	}
	for n, j := range accepted {
		j.settle(doors.insist(ctx, n, wait(j.id), nil))
		if j.problem != "" {
			return "", fmt.Errorf("job %d of %d that filled the store: %s", n+1, len(accepted), j.problem)
		}
	}
	return fmt.Sprintf("refused with a retry hint after %d jobs of %d MiB, which then all ran", len(accepted), ballastMB), nil
}

func isFull(err error) bool {
	refusal, ok := errors.AsType[*schema.Error](err)
	return ok && refusal.Code == schema.CodeQueueFull
}
