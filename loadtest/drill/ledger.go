package main

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/sandfleet/sandfleet/internal/launch"
	"github.com/sandfleet/sandfleet/schema"
)

// underWaySeconds of load may be unanswered, and at most maxUnderWay jobs. More would
// let a slow machine fall ever further behind.
const (
	underWaySeconds = 2
	maxUnderWay     = 128
)

// ledger sends the load and keeps the account of every job.
type ledger struct {
	doors, ballastDoors, noisyDoors doors
	callers                         sync.WaitGroup
	hangUp                          context.CancelFunc

	mu sync.Mutex
	// A job belongs to its caller for as long as its index is in underWay.
	jobs     []*job
	underWay map[int]bool
	// tight is set while timeouts are, and computed is when a job was last given work.
	tight    bool
	computed time.Time
}

func newLedger(c *cluster) (l *ledger, err error) {
	l = &ledger{underWay: map[int]bool{}}
	if l.doors, err = c.doors(loadTenant, 3*time.Second); err != nil {
		return nil, err
	}
	if l.noisyDoors, err = c.doors(noisyTenant, 30*time.Second); err != nil {
		return nil, err
	}
	l.ballastDoors, err = c.doors(ballastTenant, 20*time.Second)
	return l, err
}

func (l *ledger) close() {
	l.doors.close()
	l.ballastDoors.close()
	l.noisyDoors.close()
}

// startLoad sends jobs until stop is called. Those under way then go on.
func (l *ledger) startLoad(ctx context.Context, rate float64) (stop func()) {
	ctx, l.hangUp = context.WithCancel(ctx)
	sending, stopSending := context.WithCancel(ctx)
	var sender sync.WaitGroup
	sender.Go(func() {
		for ticks := time.Tick(time.Duration(float64(time.Second) / rate)); sending.Err() == nil; <-ticks {
			l.mu.Lock()
			if n := len(l.jobs); len(l.underWay) < min(max(int(underWaySeconds*rate), 20), maxUnderWay) {
				j := newJob(fmt.Sprint("job-", n), l.programLocked(n))
				l.jobs, l.underWay[n] = append(l.jobs, j), true
				l.callers.Go(func() { l.follow(ctx, n, j) })
			}
			l.mu.Unlock()
		}
	})
	return func() {
		stopSending()
		sender.Wait()
	}
}

// programLocked has two jobs a second compute while timeouts are tight.
func (l *ledger) programLocked(n int) program {
	p := nthProgram(n)
	if p.tight = l.tight; p.tight && time.Since(l.computed) > time.Second/2 {
		p.cpuSeconds, l.computed = 0.16, time.Now()
	}
	return p
}

// tighten gives jobs tight timeouts until loosen is called, which returns how many were sent meanwhile.
func (l *ledger) tighten() (loosen func() int) {
	set := func(tight bool) int {
		l.mu.Lock()
		defer l.mu.Unlock()
		l.tight = tight
		return len(l.jobs)
	}
	before := set(true)
	return func() int { return set(false) - before }
}

// follow gets one job's result. A repeated request would replace a job that
// the fleet had forgotten, so two jobs in three are followed by id alone.
func (l *ledger) follow(ctx context.Context, n int, j *job) {
	ctx, cancel := context.WithTimeout(ctx, 2*waitLimit)
	defer cancel()
	if n%3 == 0 {
		j.settle(l.doors.insist(ctx, n, execute(j.request()), nil))
	} else if accepted, err := l.doors.insist(ctx, n, submit(j.request()), nil); err != nil {
		j.fail(lost, "never accepted: %v", err)
	} else {
		j.id = accepted.ID
		j.settle(l.doors.insist(ctx, n+1, wait(j.id), nil))
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	delete(l.underWay, n)
}

func (l *ledger) sent() int {
	l.mu.Lock()
	defer l.mu.Unlock()
	return len(l.jobs)
}

// awaitProgress returns once every job sent so far is answered, and a few more.
func (l *ledger) awaitProgress(ctx context.Context) error {
	mark := l.sent() + 10
	return launch.Await(ctx, "answers", waitLimit, func(context.Context) error {
		l.mu.Lock()
		defer l.mu.Unlock()
		late := slices.DeleteFunc(slices.Sorted(maps.Keys(l.underWay)), func(n int) bool { return n >= mark })
		if len(late) > 0 || len(l.jobs) < mark {
			return fmt.Errorf("%d jobs have none, among them %v", len(late), late[:min(len(late), 5)])
		}
		return nil
	})
}

// abandon counts the jobs under way as lost.
func (l *ledger) abandon() {
	l.hangUp()
	l.callers.Wait()
}

// audit asks for each result twice more, now that every stale worker has had
// its chance: by id, and by repeating the request with its idempotency key.
func (l *ledger) audit(ctx context.Context) {
	l.callers.Wait()
	ctx, cancel := context.WithTimeout(ctx, waitLimit+time.Duration(len(l.jobs))*50*time.Millisecond)
	defer cancel()
	var auditors errgroup.Group
	auditors.SetLimit(16)
	for n, j := range l.jobs {
		if j.failure == "" {
			auditors.Go(func() error {
				j.settle(l.doors.insist(ctx, n+2, wait(j.id), nil))
				j.settle(l.doors.insist(ctx, n+3, execute(j.request()), nil))
				return nil
			})
		}
	}
	_ = auditors.Wait() // What they find is in the jobs.
}

func (l *ledger) summarize(say func(string, ...any)) error {
	var found findings
	again := 0
	for _, j := range l.jobs {
		if j.result != nil && j.result.Attempt > 1 {
			again++
		}
		found.add(fmt.Sprintf("%s (%s)", j.name, j.id), j.verdict)
	}
	say("%d jobs: %s; %d ran again after a fault", len(l.jobs), found.tally(lost, wrong, twoResults), again)
	return errors.Join(found.examples...)
}

// seesWorker returns nil if some dispatcher knows that the worker takes jobs.
func (l *ledger) seesWorker(ctx context.Context, name string) (err error) {
	for _, door := range l.doors.clients[:nodesPerRole] {
		var fleet schema.Fleet
		if fleet, err = door.Fleet(ctx); err == nil {
			fleet.Workers = slices.DeleteFunc(fleet.Workers, func(w schema.WorkerStatus) bool { return w.Name != name })
			return launch.CheckWorkers(fleet, 1)
		}
	}
	return err
}
