package main

import (
	"context"
	"errors"
	"fmt"

	"github.com/sandfleet/sandfleet/client"
	"github.com/sandfleet/sandfleet/loadtest/internal/drive"
	"github.com/sandfleet/sandfleet/schema"
)

// The state is 50 MiB that do not compress, and that no file or parser could give
// sooner. Every contender's clock stops at the answer to a question that reads all of it.
const (
	buildState = `import numpy, pandas
frame = pandas.DataFrame(numpy.random.default_rng(1).random((819_200, 8)))
`
	askState    = "print(len(frame), round(frame.to_numpy().mean(), 2), flush=True)\n"
	stateAnswer = "819200 0.5\n"
	// leaveAtOnce spares a baseline the interpreter's shutdown.
	leaveAtOnce = "import os; os._exit(0)\n"
)

const newSession = "new session"

// prepared is a session that holds the state, on a fleet of one worker.
type prepared struct {
	fleet   *fleet
	session *client.Session
}

// eachPrepared calls measure on each tier that keeps memory.
func (b *bench) eachPrepared(ctx context.Context, name string, measure func(prepared) error) error {
	return b.eachAlone(ctx, func(f *fleet) error {
		session, err := f.sessionAfter(ctx, schema.Limits{}, buildState)
		if err != nil {
			return err
		}
		paused, err := session.Pause(ctx, schema.PauseRequest{})
		if err != nil {
			return err
		}
		if paused.MemoryKept == nil || !*paused.MemoryKept {
			b.table.skipped(fmt.Sprintf("%s, %s", f.tier, name), "memory is not kept: "+paused.MemoryReason)
			return nil
		}
		if err := expect(ctx, session, askState, stateAnswer); err != nil {
			return err
		}
		return errors.Join(measure(prepared{f, session}), session.Delete(ctx))
	})
}

// timeCopies scores three ways to get copies of the state, in milliseconds for
// each copy: the fleet's way, a cold start of the bare interpreter, and a new
// session. The first round only fills caches.
func (p prepared) timeCopies(ctx context.Context, what string, rounds, copies int, ours func() (float64, error)) error {
	b := p.fleet.bench
	root, err := b.rootOf(ctx, p.fleet.tier)
	if err != nil {
		return err
	}
	cold := printing("cold start", schema.Request{Code: buildState + askState + leaveAtOnce}, stateAnswer)
	ways := map[string]func() (float64, error){
		sandfleet: ours,
		bare: func() (float64, error) {
			_, took, err := load(ctx, root.target(root.bare, packages), cold, drive.Shape{Concurrency: b.concurrency, Jobs: copies})
			return took.Seconds() * 1000, err
		},
		newSession: func() (float64, error) { return p.timeNewSessions(ctx, copies) },
	}
	all := []*contender{{name: sandfleet}, {name: bare}, {name: newSession}}
	err = b.interleave(1+b.count(rounds), all, func(c *contender, round int) error {
		ms, err := ways[c.name]()
		if round > 0 {
			c.scores = append(c.scores, ms/float64(copies))
		}
		return err
	})
	if err == nil {
		b.compareAll(fmt.Sprintf("%s, %s, median", p.fleet.tier, what), "ms", all, (*contender).median, map[string]target{bare: atMost(0.5)})
	}
	return err
}

func (p prepared) timeNewSessions(ctx context.Context, count int) (float64, error) {
	sessions := make([]*client.Session, count)
	ms, err := p.fleet.bench.timed(func() error {
		return p.fleet.bench.each(count, func(i int) (err error) {
			if sessions[i], err = p.fleet.CreateSession(ctx, schema.SessionRequest{}); err != nil {
				return err
			}
			return expect(ctx, sessions[i], buildState+askState, stateAnswer)
		})
	})
	if err != nil {
		return 0, err
	}
	return ms, p.fleet.bench.each(count, func(i int) error { return sessions[i].Delete(ctx) })
}

func (b *bench) resume(ctx context.Context) error {
	const rounds = 9
	return b.eachPrepared(ctx, "resume", func(p prepared) error {
		var pauses []float64
		err := p.timeCopies(ctx, "resume and first cell", rounds, 1, func() (float64, error) {
			ms, err := b.timed(func() error {
				_, err := p.session.Pause(ctx, schema.PauseRequest{Memory: new(true)})
				return err
			})
			if pauses = append(pauses, ms); err != nil {
				return 0, err
			}
			return b.timed(func() error { return expect(ctx, p.session, askState, stateAnswer) })
		})
		if err == nil {
			b.table.state(fmt.Sprintf("%s, pause after a cell that reads, median", p.fleet.tier), "ms", median(pauses), target{})
		}
		return err
	})
}

func (b *bench) fork(ctx context.Context) error {
	const rounds, count = 3, 16
	memoryTargets := map[schema.Tier]target{schema.TierMicroVM: atMost(16)}
	return b.eachPrepared(ctx, "fork", func(p prepared) error {
		var gains []float64
		err := p.timeCopies(ctx, fmt.Sprintf("each of %d forks and its first cell", count), rounds, count, func() (float64, error) {
			ms, mib, err := p.timeForks(ctx, count)
			gains = append(gains, mib/count)
			return ms, err
		})
		// A container's processes are not below its worker.
		if tier := p.fleet.tier; err == nil && tier != schema.TierContainer {
			b.table.state(fmt.Sprintf("%s, PSS of each of %d forks, median", tier, count), "MiB", median(gains), memoryTargets[tier])
		}
		return err
	})
}

// timeForks also returns the memory that the worker and its sandboxes gained.
func (p prepared) timeForks(ctx context.Context, count int) (ms, mib float64, err error) {
	b, worker := p.fleet.bench, p.fleet.workers[0]
	before, err := worker.MemoryMiB()
	if err != nil {
		return 0, 0, err
	}
	var forks []*client.Session
	ms, err = b.timed(func() (err error) {
		if forks, err = p.session.Fork(ctx, schema.ForkRequest{Count: count}); err != nil {
			return err
		}
		return b.each(count, func(i int) error { return expect(ctx, forks[i], askState, stateAnswer) })
	})
	if err != nil {
		return 0, 0, err
	}
	b.rest()
	after, err := worker.MemoryMiB()
	return ms, after - before, errors.Join(err, b.each(count, func(i int) error { return forks[i].Delete(ctx) }))
}
