package dispatcher

import (
	"context"
	"time"

	"github.com/sandfleet/sandfleet/dispatcher/internal/door"
	"github.com/sandfleet/sandfleet/internal/queue"
	"github.com/sandfleet/sandfleet/schema"
)

// cancelWait is how long a worker has to hand in a canceled run's partial output.
const cancelWait = 10 * time.Second

func (t tenant) Cancel(ctx context.Context, id string) (door.Result, error) {
	result, err := t.cancel(ctx, id)
	return result, t.d.refuse(ctx, err)
}

func (t tenant) cancel(ctx context.Context, id string) (door.Result, error) {
	e, err := t.find(ctx, id)
	if err == nil && !e.done() {
		err = t.d.cancelAtWorker(ctx, &e)
	}
	if err == nil && !e.done() && e.job == nil {
		err = t.d.reread(ctx, &e)
	}
	for err == nil && !e.done() {
		err = t.d.conclude(ctx, &e, schema.StatusCanceled, queue.ReasonCanceled)
	}
	if err != nil {
		return door.Result{}, err
	}
	return t.d.reply(ctx, e)
}

// cancelAtWorker leaves the result to the execution's holder, if it has one, so
// that the output so far is kept.
func (d *Dispatcher) cancelAtWorker(ctx context.Context, e *execution) error {
	watch, err := d.queue.Results.Watch(e.ref)
	if err != nil {
		return err
	}
	defer watch.Close()
	if e.job != nil {
		lane, err := d.queue.Lanes.Get(ctx, e.job.Lane)
		if err != nil || e.job.Seq > lane.Delivered {
			return err
		}
		if e.job.Seq <= lane.Acked {
			return d.reread(ctx, e)
		}
	}
	if status, err := d.ask(ctx, e, queue.Cancel, watch); status == "" {
		return err
	}
	if e.record, err = d.queue.Results.Record(ctx, e.ref); err != nil {
		return err
	}
	for limit := time.After(cancelWait); err == nil && !e.done(); {
		select {
		case msg := <-watch.C:
			e.record, err = watch.Record(msg)
		case <-limit:
			if e.job == nil {
				return unavailable("the cell is still being interrupted; ask for its result")
			}
			return nil
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return err
}
