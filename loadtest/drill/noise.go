package main

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/sandfleet/sandfleet/client"
	"github.com/sandfleet/sandfleet/internal/wire"
	"github.com/sandfleet/sandfleet/schema"
)

const (
	noiseLasts    = 5 * time.Second
	noisySessions = 30
	// loudCells of the sessions print 1 MB each before they spin.
	loudCells   = 4
	largeBodies = 2
	bodyMB      = 3
	// noiseMB is the noisy tenant's max_store_mb, apart from what its loud cells leave behind.
	noiseMB = 12
)

const spinCode = `import time
print("x" * %d)
until = time.monotonic() + %g
while time.monotonic() < until: pass
`

// noise is one spell of another tenant's load. The fleet may refuse any of it, or make it wait.
type noise struct {
	doors                          doors
	spun, bodies, batches, refused atomic.Int64
}

// makeNoise gives the jobs that are sent meanwhile tight timeouts.
func makeNoise(ctx context.Context, d *drill) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, 2*waitLimit)
	defer cancel()
	n := &noise{doors: d.ledger.noisyDoors}
	sessions, err := n.open(ctx)
	if err != nil {
		return "", fmt.Errorf("open its sessions: %w", err)
	}

	loosen := d.ledger.tighten()
	var sending sync.WaitGroup
	for i, id := range sessions {
		cell := schema.Request{Code: fmt.Sprintf(spinCode, 0, noiseLasts.Seconds()), IdempotencyKey: rand.Text()}
		if i < loudCells {
			cell.Code = fmt.Sprintf(spinCode, 1_000_000, noiseLasts.Seconds())
		}
		sending.Go(func() {
			n.send(ctx, i, &n.spun, func(ctx context.Context, door *client.Client) (schema.Result, error) {
				return door.Session(id).Run(ctx, cell)
			})
		})
	}
	for i := range largeBodies {
		large := schema.Request{Code: "input()", Stdin: strings.Repeat("x", bodyMB<<20), IdempotencyKey: rand.Text()}
		sending.Go(func() { n.send(ctx, i, &n.bodies, execute(large)) })
	}
	for i := range workerSlots * len(d.cluster.workers) {
		batch := schema.Request{
			Code: "import time; time.sleep(1)", Cases: make([]schema.Case, noiseLasts/time.Second-1), IdempotencyKey: rand.Text(), Limits: schema.Limits{MemoryMB: 64},
		}
		sending.Go(func() { n.send(ctx, i, &n.batches, execute(batch)) })
	}
	sending.Wait()
	measured := loosen()

	if err := errors.Join(n.close(ctx), d.awaitProgress(ctx)); err != nil {
		return "", err
	}
	if n.spun.Load() == 0 || n.batches.Load() == 0 || measured == 0 {
		return "", fmt.Errorf("%d sessions spun and %d batches ran beside %d jobs, so the drill cannot tell", n.spun.Load(), n.batches.Load(), measured)
	}
	return fmt.Sprintf("%d jobs with tight timeouts ran beside %d spinning sessions, %d bodies of %d MiB and %d batches; %d more of those were refused",
		measured, n.spun.Load(), n.bodies.Load(), bodyMB, n.batches.Load(), n.refused.Load()), nil
}

func (n *noise) send(ctx context.Context, door int, ran *atomic.Int64, do call) {
	if result, err := n.doors.insist(ctx, door, do, isFull); err == nil && result.Status == schema.StatusOK {
		ran.Add(1)
	} else if isFull(err) {
		n.refused.Add(1)
	}
}

// open leaves out those that the fleet has no room for.
func (n *noise) open(ctx context.Context) (ids []string, err error) {
	var (
		opening errgroup.Group
		mu      sync.Mutex
	)
	opening.SetLimit(4)
	for i := range noisySessions {
		opening.Go(func() error {
			_, err := n.doors.insist(ctx, i, func(_ context.Context, door *client.Client) (schema.Result, error) {
				s, err := door.CreateSession(ctx, schema.SessionRequest{Limits: schema.Limits{MemoryMB: 64}})
				if err == nil {
					mu.Lock()
					defer mu.Unlock()
					ids = append(ids, s.ID())
				}
				return schema.Result{}, err
			}, isFull)
			if isFull(err) {
				n.refused.Add(1)
				return nil
			}
			return err
		})
	}
	err = opening.Wait()
	return ids, err
}

// close goes by the fleet's list, which also has those whose creation seemed to fail.
func (n *noise) close(ctx context.Context) error {
	_, err := n.doors.insist(ctx, 0, func(ctx context.Context, door *client.Client) (schema.Result, error) {
		sessions, err := door.Sessions(ctx)
		var deleting errgroup.Group
		for _, s := range sessions {
			deleting.Go(func() error {
				if err := door.Session(s.ID).Delete(ctx); !wire.HasCode(err, schema.CodeNotFound) && !wire.HasCode(err, schema.CodeSessionLost) {
					return err
				}
				return nil
			})
		}
		return schema.Result{}, errors.Join(err, deleting.Wait())
	}, nil)
	return err
}
