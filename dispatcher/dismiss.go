package dispatcher

import (
	"context"
	"errors"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/sandfleet/sandfleet/dispatcher/internal/policy"
	"github.com/sandfleet/sandfleet/internal/config"
	"github.com/sandfleet/sandfleet/internal/queue"
	"github.com/sandfleet/sandfleet/internal/wire"
	"github.com/sandfleet/sandfleet/schema"
)

const (
	// dismissFor covers what calls in hand, and dispatchers that have yet to reload, may still admit.
	dismissFor = time.Minute
	// maxDismissing bounds the jobs or sessions that are ended at once.
	maxDismissing = 16
)

// dismissRemoved ends the work of each tenant that a reload took away. A tenant that this
// dispatcher never knew is left alone, since another may have heard of it first.
func (d *Dispatcher) dismissRemoved(old, now *policy.Policy) {
	for _, rules := range now.All() {
		d.dismissed.Delete(rules.Name)
	}
	for _, rules := range old.All() {
		if _, err := now.OfStored(rules.Name); err != nil {
			d.log.Warn("ending the jobs and running sessions of a tenant that the policy no longer has", "tenant", rules.Name)
			d.dismissed.Store(rules.Name, now)
			d.background.Go(func() { d.dismiss(rules.Name, now) })
		}
	}
	d.tellRooms()
}

func (d *Dispatcher) dismiss(name string, by *policy.Policy) {
	defer d.dismissed.CompareAndDelete(name, by)
	t := tenant{d: d, rules: &policy.Tenant{Tenant: config.Tenant{Name: name}}}
	for until := time.Now().Add(dismissFor); t.dismissed(); {
		// A job that a worker holds may be waiting for a session's seat, so it goes first.
		err := errors.Join(t.endJobs(d.life, true), t.endSessions(d.life), t.endJobs(d.life, false))
		if err == nil && time.Now().After(until) || !queue.Sleep(d.life, 2*queue.Heartbeat) {
			return
		}
	}
}

func (t tenant) dismissed() bool {
	_, is := t.d.dismissed.Load(t.Name())
	return is
}

// endJobs cancels those that workers hold, or those that wait.
func (t tenant) endJobs(ctx context.Context, held bool) error {
	lanes, err := t.d.lanes(ctx)
	var ending errgroup.Group
	ending.SetLimit(maxDismissing)
	for _, lane := range lanes {
		seq := lane.Delivered
		if held {
			seq = lane.Acked
		}
		for err == nil && lane.Tenant == t.Name() && t.dismissed() {
			var job *queue.Job
			if job, err = t.d.queue.Jobs.Next(ctx, lane.Lane, seq); err != nil || job == nil || held && job.Seq > lane.Delivered {
				break
			}
			seq = job.Seq
			ending.Go(func() error { return t.endJob(ctx, job, held) })
		}
	}
	return errors.Join(ending.Wait(), err)
}

func (t tenant) endJob(ctx context.Context, job *queue.Job, held bool) (err error) {
	e := execution{ref: job.Ref(), job: job}
	if e.record, err = t.d.queue.Results.Record(ctx, e.ref); err == nil && held && !e.done() {
		err = t.d.cancelAtWorker(ctx, &e)
	}
	for err == nil && !e.done() {
		err = t.d.conclude(ctx, &e, schema.StatusCanceled, queue.ReasonDismissed)
	}
	return unlessGone(err)
}

// endSessions leaves those that are paused. They take no processor, and no call can resume them.
func (t tenant) endSessions(ctx context.Context) error {
	sessions, err := t.ListSessions(ctx)
	var ending errgroup.Group
	ending.SetLimit(maxDismissing)
	for _, s := range sessions {
		if s.State != schema.SessionPaused && t.dismissed() {
			ending.Go(func() error { return unlessGone(t.DeleteSession(ctx, s.ID)) })
		}
	}
	return errors.Join(ending.Wait(), err)
}

func unlessGone(err error) error {
	if wire.HasCode(err, schema.CodeNotFound) || wire.HasCode(err, schema.CodeSessionLost) {
		return nil
	}
	return err
}
