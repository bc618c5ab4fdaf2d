package main

import (
	"context"
	"fmt"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/sandfleet/sandfleet/schema"
)

const (
	shallow, deep = 10_000, 100_000
	backlogRounds = 4
	// Each round's first jobs meet a worker that has just started, and are not timed.
	untimed = 150
)

func (b *bench) backlog(ctx context.Context) error { return b.compareBacklogs(ctx, shallow) }

func (b *bench) fullBacklog(ctx context.Context) error { return b.compareBacklogs(ctx, deep) }

// queued is a fleet with a backlog and no worker.
type queued struct {
	*fleet
	// ids is in the order of the queue, give or take the jobs submitted together.
	ids      []string
	perRound int
	drained  int
}

// compareBacklogs drains the shallow backlog, and that many jobs of the deep
// one, in turns. A cost that grows with depth is highest for the first jobs.
func (b *bench) compareBacklogs(ctx context.Context, fromDeep int) error {
	var all []*contender
	queues := map[*contender]*queued{}
	for _, size := range []struct{ depth, drain int }{{deep, fromDeep}, {shallow, shallow}} {
		f, err := b.split(ctx, b.lightest(), 1, 1) // A fleet takes jobs only for a tier that it has served.
		if err != nil {
			return err
		}
		defer f.release()
		q := &queued{fleet: f, perRound: max(b.count(size.drain)/backlogRounds, 2*untimed)}
		if err := q.fill(ctx, max(b.count(size.depth), q.perRound*backlogRounds)); err != nil {
			return err
		}
		c := &contender{name: fmt.Sprint("backlog of ", len(q.ids))}
		all, queues[c] = append(all, c), q
	}
	err := b.interleave(backlogRounds, all, func(c *contender, _ int) error {
		perJob, err := queues[c].drain(ctx, 2*b.concurrency)
		c.scores = append(c.scores, perJob.Seconds()*1000)
		return err
	})
	if err != nil {
		return err
	}
	what := fmt.Sprintf("%s, first %d of a %s", b.lightest(), queues[all[0]].perRound*backlogRounds, all[0].name)
	b.compareAll(what, "ms/job", all, (*contender).mean, map[string]target{all[1].name: atMost(1.2)})
	return nil
}

func (q *queued) fill(ctx context.Context, jobs int) error {
	if err := q.stopWorkers(); err != nil {
		return err
	}
	q.ids = make([]string, jobs)
	submitters, ctx := errgroup.WithContext(ctx)
	submitters.SetLimit(16)
	for n := 0; n < jobs && ctx.Err() == nil; n++ {
		submitters.Go(func() error {
			accepted, err := q.Submit(ctx, schema.Request{Code: fmt.Sprintf("print(%d)", n), QueueTimeoutMS: time.Hour.Milliseconds()})
			q.ids[n] = accepted.ID
			return err
		})
	}
	return submitters.Wait()
}

// drain lets a worker take one round's jobs, and returns the time for each.
func (q *queued) drain(ctx context.Context, slots int) (time.Duration, error) {
	if err := q.startWorkers(ctx, 1, slots); err != nil {
		return 0, err
	}
	// The worker began before it was seen to be ready, so find out how far it is.
	first, last := q.drained, q.drained+q.perRound-1
	for unfinished := false; !unfinished; {
		if first += untimed; first >= last {
			return 0, fmt.Errorf("%d jobs were over before they could be timed; raise --scale", q.perRound)
		}
		result, err := q.Result(ctx, q.ids[first])
		if err != nil {
			return 0, err
		}
		unfinished = !result.Status.Final()
	}
	if err := q.await(ctx, first); err != nil {
		return 0, err
	}
	started := time.Now()
	if err := q.await(ctx, last); err != nil {
		return 0, err
	}
	perJob := time.Since(started) / time.Duration(last-first)
	if err := q.stopWorkers(); err != nil {
		return 0, err
	}
	// Reading every result would take as long as running the jobs.
	for ; q.drained <= last; q.drained++ {
		if q.drained%25 == 0 && q.drained < last-untimed {
			if err := q.await(ctx, q.drained); err != nil {
				return 0, err
			}
		}
	}
	return perJob, nil
}

func (q *queued) await(ctx context.Context, n int) error {
	ctx, cancel := context.WithTimeout(ctx, 30*time.Minute)
	defer cancel()
	result, err := q.Wait(ctx, q.ids[n])
	if err == nil && (result.Status != schema.StatusOK || result.Stdout != fmt.Sprintln(n)) {
		return fmt.Errorf("job %d of the backlog ended %s and printed %q", n, result.Status, result.Stdout)
	}
	return err
}
