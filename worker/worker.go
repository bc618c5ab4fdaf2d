//go:build linux

// Package worker pulls jobs from the queue, runs them in sandboxes and stores
// their results. It also hosts sessions.
package worker

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/sandfleet/sandfleet/internal/budget"
	"github.com/sandfleet/sandfleet/internal/config"
	"github.com/sandfleet/sandfleet/internal/queue"
	"github.com/sandfleet/sandfleet/internal/relay"
	"github.com/sandfleet/sandfleet/internal/snapshot"
	"github.com/sandfleet/sandfleet/schema"
)

// Options configures a worker.
type Options struct {
	NATS   queue.Server
	Policy *config.File
	Name   string
	// Dir is this worker's alone. What it finds there at start, it sweeps.
	Dir   string
	Tiers []schema.Tier
	// Images are installed ones to offer on every tier, the first as the default. With none,
	// each tier takes its own default, if that is installed. Any tier also runs the catalogue's.
	Images  []string
	Sandbox SandboxOptions

	// Slots is how many jobs run at once. With zero, jobs that compute are held
	// to the processors, and many more may run while they sleep.
	Slots int
	// MemoryMB is what jobs and sessions may reserve in all. With zero it is
	// most of the host's.
	MemoryMB    int64
	MaxSessions int
	// BudgetBytes bounds the requests and results that the worker itself holds. Zero is budget.DefaultBytes.
	BudgetBytes int64
	// BlobStore is the URL of the snapshot store's bucket, or empty for NATS.
	BlobStore string
	// CacheMB bounds the snapshots that are cached in Dir. With zero it is the store's default.
	CacheMB int64
	// ImageCacheMB bounds the catalogue's images in Dir, but for those in use. Zero means DefaultImageCacheMB.
	ImageCacheMB int64
	// CommandGrace, if set, is the longest that Stop waits for a session's commands before it saves them.
	CommandGrace time.Duration
	// Throwaway ends the sessions at Stop, for a fleet whose store goes with it.
	Throwaway bool

	Log, Audit hclog.Logger
}

// Worker is a running worker.
type Worker struct {
	o         Options
	log       hclog.Logger
	instance  string
	queue     *queue.Queue
	snapshots *snapshot.Store
	lines     []*queue.Line
	policy    atomic.Pointer[config.File]
	supplies
	scheduler  *scheduler
	executions *executions
	sessions   *sessions
	tallies    map[schema.Tier]*queue.Tally
	reporter   reporter
	heartbeats heartbeats
	joining    joining
	orders     orders

	// draining ends when Stop is called, and life when nothing may go on.
	draining, life context.Context
	drain, die     context.CancelFunc
	background     sync.WaitGroup
	// loading waits for the images that are being loaded.
	loading sync.WaitGroup
}

// Start returns once the tiers are open. The worker takes jobs as soon as NATS
// can be reached and a sandbox has been made.
func Start(ctx context.Context, o Options) (*Worker, error) {
	opened, err := openSupplies(ctx, o)
	if err != nil {
		return nil, err
	}
	return start(o, opened)
}

func start(o Options, opened supplies) (*Worker, error) {
	memory := budget.New(o.BudgetBytes, o.Dir)
	w := &Worker{o: o, log: o.Log, instance: queue.NewInstance(), supplies: opened, executions: newExecutions(memory)}
	w.life, w.die = context.WithCancel(context.Background())
	w.draining, w.drain = context.WithCancel(w.life)
	w.policy.Store(o.Policy)
	w.scheduler = newScheduler(o, w.serve)
	var err error
	if w.queue, err = queue.ForWorker(o.NATS, o.Tiers[0], o.Log); err != nil {
		return nil, errors.Join(err, opened.closeSupplies())
	}
	w.sessions, w.tallies = newSessions(w), w.queue.Results.Tallies()
	w.snapshots, err = w.openSnapshots()
	for _, s := range w.shelves {
		if err == nil {
			err = s.open(w)
		}
	}
	for _, tier := range o.Tiers {
		if err != nil {
			break
		}
		var line *queue.Line
		line, err = w.queue.Calls.Serve(tier, w.instance, relay.Serve(host{w.sessions}, tier, memory))
		w.lines = append(w.lines, line)
		err = cmp.Or(err,
			w.queue.Lanes.OnOpen(tier, w.addLane),
			w.queue.Workers.OnRooms(tier, w.noteRooms),
			w.queue.Workers.OnQuestion(tier, w.answer),
			w.queue.Workers.OnReportRequest(tier, func() { w.report(tier) }))
	}
	if err != nil {
		w.queue.Close()
		return nil, errors.Join(err, opened.closeSupplies())
	}
	w.join()
	w.reportAll()
	for _, p := range w.pools {
		w.background.Go(func() { w.monitor(p) })
	}
	for _, s := range w.shelves {
		w.background.Go(s.monitor)
		w.background.Go(s.tidy)
	}
	w.background.Go(w.heartbeat)
	w.background.Go(w.discover)
	if !w.queue.InProcess() {
		w.background.Go(w.sessions.guard)
	}
	return w, nil
}

// AwaitReady waits for each pool's first try at a sandbox, and returns what failed.
func (w *Worker) AwaitReady(ctx context.Context) error {
	for _, p := range w.pools {
		select {
		case <-p.tried:
		case <-ctx.Done():
			return ctx.Err()
		}
		if problem := p.problem(); problem != "" {
			return errors.New("the " + string(p.Tier) + " tier cannot make a sandbox: " + problem)
		}
	}
	return nil
}

// Reload applies a new policy to the jobs and sessions that start from now on.
func (w *Worker) Reload(file *config.File) { w.policy.Store(file) }

// Stop takes no more work, and lets jobs and cells finish until ctx ends. Jobs
// still running then go back to the queue. Sessions go to the store,
// for other workers to resume.
func (w *Worker) Stop(ctx context.Context) error {
	w.drain()
	w.background.Go(w.explainWait)
	w.scheduler.stop()
	w.queue.Flush() // Jobs that were on their way arrive, and are given back.
	w.reportAll()
	defer context.AfterFunc(ctx, func() { w.executions.cancelAll(errShutdown) })()
	if !w.o.Throwaway {
		w.sessions.moveAll(ctx)
	}
	if !w.executions.wait(ctx) {
		w.executions.cancelAll(errShutdown)
		grace, cancel := context.WithTimeout(context.WithoutCancel(ctx), queue.Lease)
		defer cancel()
		w.executions.wait(grace)
	}
	w.die()
	w.sessions.wait()
	w.executions.wait(context.Background())
	w.background.Wait()
	for _, line := range w.lines {
		line.Close()
	}
	for _, tally := range w.tallies {
		tally.Write()
		tally.Bills.Write()
	}
	w.reporter.left.Store(true)
	w.reportAll()
	w.queue.Close()
	w.loading.Wait()
	return w.closeSupplies()
}
