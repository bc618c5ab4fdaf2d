package dispatcher

import (
	"context"
	"errors"

	"github.com/sandfleet/sandfleet/dispatcher/internal/door"
	"github.com/sandfleet/sandfleet/internal/queue"
	"github.com/sandfleet/sandfleet/internal/wire"
	"github.com/sandfleet/sandfleet/schema"
)

// admitKeyed is admit for a job whose id comes from its idempotency key. The
// key has no record of its own: first the job and then the result stand for it,
// so it costs no write and lasts exactly as long as the result.
func (t tenant) admitKeyed(ctx context.Context, job *queue.Job, req schema.Request) (fresh bool, err error) {
	defer t.d.lockKey(job.ID)()
	used, err := t.keyUsed(ctx, job)
	if err != nil {
		return false, err
	}
	if !used {
		if err = t.enqueue(ctx, job, req); err == nil {
			return true, nil
		}
		// A repeat is answered even when there is no room for a new job.
		if _, refused := errors.AsType[*schema.Error](err); !refused && !errors.Is(err, queue.ErrDuplicate) && !errors.Is(err, queue.ErrFull) {
			return false, err
		}
	}
	earlier, findErr := t.find(ctx, job.ID)
	switch {
	case findErr != nil && err != nil:
		return false, err
	case findErr != nil:
		return false, unavailable("the execution with this idempotency_key has just expired or cannot be read; try again")
	case t.d.spent(ctx, &earlier):
		t.d.queue.Jobs.Withdraw(ctx, earlier.job)
		return true, t.enqueue(ctx, job, req)
	case earlier.digest() != job.Digest:
		return false, queue.KeyConflict()
	}
	return false, nil
}

// repeatOr answers the repeat of a job whose snapshot or image has gone since it was accepted.
// Any other request keeps its refusal.
func (t tenant) repeatOr(ctx context.Context, req schema.Request, wait bool, refusal error) (door.Result, error) {
	if req.IdempotencyKey == "" || !wire.HasCode(refusal, schema.CodeNotFound) && wire.Refusal(refusal).Field != "image" {
		return door.Result{}, refusal
	}
	id := queue.NewJobID(req.Tier, t.Name(), req.IdempotencyKey)
	earlier, err := t.find(ctx, id)
	switch {
	case wire.HasCode(err, schema.CodeNotFound):
		return door.Result{}, refusal
	case err != nil:
		return door.Result{}, err
	case earlier.digest() != keyedDigest(req):
		return door.Result{}, queue.KeyConflict()
	}
	return t.result(ctx, id, wait)
}

// spent reports whether all that is left of an execution is a job that waits to
// be trimmed, as it can be where results are kept only briefly.
func (d *Dispatcher) spent(ctx context.Context, e *execution) bool {
	if e.done() {
		return false
	}
	lane, err := d.queue.Lanes.Get(ctx, e.job.Lane)
	if err != nil || e.job.Seq > lane.Acked {
		return false
	}
	record, err := d.queue.Results.Record(ctx, e.ref)
	return err == nil && record.State == queue.Unrecorded
}

// keyUsed looks for the key wherever storing the job would not notice it.
func (t tenant) keyUsed(ctx context.Context, job *queue.Job) (bool, error) {
	for _, tier := range t.d.served.tiers() {
		partitioning, err := t.d.queue.Streams.Partitioning(ctx, tier)
		if err != nil {
			return true, err
		}
		for _, home := range partitioning.RecentHomes(job.ID, t.d.o.Storage.ResultTTL) {
			ref := job.Ref()
			if ref.Tier, ref.Partition = tier, home; ref != job.Ref() {
				if other, err := t.d.queue.Jobs.Find(ctx, ref); other != nil || err != nil {
					return true, err
				}
			}
			if record, err := t.d.queue.Results.Record(ctx, ref); record.State != queue.Unrecorded || err != nil {
				return true, err
			}
		}
	}
	return false, nil
}

// lockKey lets this dispatcher admit one request at a time for each key.
func (d *Dispatcher) lockKey(id string) (unlock func()) {
	mine := make(chan struct{})
	for {
		other, taken := d.keyed.LoadOrStore(id, mine)
		if !taken {
			return func() {
				d.keyed.Delete(id)
				close(mine)
			}
		}
		<-other.(chan struct{})
	}
}
