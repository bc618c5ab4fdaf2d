package main

import (
	"context"
	"fmt"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/sandfleet/sandfleet/client"
	"github.com/sandfleet/sandfleet/internal/launch"
	"github.com/sandfleet/sandfleet/schema"
)

// cellsPerSecond is the load of all sessions together, besides the rounds.
const cellsPerSecond = 4

// callers keeps each session busy, one cell at a time.
type callers struct {
	doors    doors
	deaths   *deaths
	workers  int
	interval time.Duration
	// patience bounds each wait. Every session may have to move meanwhile.
	patience time.Duration
	// whyNoMemory is empty on a fleet that keeps memory.
	whyNoMemory string
	all         []*caller
	running     sync.WaitGroup
}

// caller has its session to itself until it is stopped. Others see its progress.
type caller struct {
	*session
	progress atomic.Pointer[progress]
	hurry    chan struct{}
}

// progress tells of the last cell that was answered.
type progress struct {
	asked  time.Time
	worker string
	failed bool
}

func newCallers(c *cluster, interval time.Duration) (*callers, error) {
	// A caller that hangs up ends the resume that it was waiting for.
	doors, err := c.doors(loadTenant, 5*time.Second+time.Duration(c.sessions)*time.Second/2)
	return &callers{doors: doors, deaths: &c.deaths, workers: len(c.workers), interval: interval, patience: c.patience(), all: make([]*caller, c.sessions)}, err
}

// open creates the sessions, and learns from a snapshot whether memory is kept.
func (cs *callers) open(ctx context.Context, say func(string, ...any)) error {
	if len(cs.all) == 0 {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, cs.patience)
	defer cancel()
	request := schema.SessionRequest{
		SnapshotEveryMS: cs.interval.Milliseconds(), Limits: schema.Limits{MemoryMB: 128, TimeoutMS: cs.patience.Milliseconds()},
	}
	create := func(n int) error {
		if cs.all[n] != nil {
			return nil
		}
		// A dispatcher may not have heard of the workers yet.
		return cs.insist(ctx, n, func(_ context.Context, door *client.Client) error {
			created, err := door.CreateSession(ctx, request) // Hanging up could leave a session that nobody knows of.
			if err == nil {
				cs.all[n] = &caller{session: newSession(created.ID(), cs.interval, cs.deaths), hurry: make(chan struct{})}
			}
			return err
		})
	}
	// The first stores what all have in common.
	if err := create(0); err != nil {
		return err
	}
	if err := cs.each(create); err != nil {
		return err
	}
	probe, err := cs.door().Session(cs.all[0].id).Snapshot(ctx, schema.SnapshotRequest{})
	if err != nil {
		return err
	}
	say("%d sessions, each saved every %v", len(cs.all), cs.interval)
	if cs.whyNoMemory = probe.MemoryReason; !probe.MemoryKept {
		say("SKIPPED keeping variables, whose loss must then be told: %s", cs.whyNoMemory)
	}
	return cs.door().DeleteSnapshot(ctx, probe.ID)
}

// door is for calls that no fault meets.
func (cs *callers) door() *client.Client { return cs.doors.clients[0] }

func (cs *callers) insist(ctx context.Context, first int, do func(context.Context, *client.Client) error) error {
	_, err := cs.doors.insist(ctx, first, func(ctx context.Context, door *client.Client) (schema.Result, error) {
		return schema.Result{}, do(ctx, door)
	}, nil)
	return err
}

func (cs *callers) each(act func(n int) error) error {
	var group errgroup.Group
	group.SetLimit(4)
	for n := range cs.all {
		group.Go(func() error { return act(n) })
	}
	return group.Wait()
}

// start sends cells until stop is called, which hangs up on those under way.
func (cs *callers) start(ctx context.Context) (stop func()) {
	ctx, hangUp := context.WithCancel(ctx)
	meanPause := time.Duration(len(cs.all)) * time.Second / cellsPerSecond
	for n, c := range cs.all {
		cs.running.Go(func() {
			for cell := 1; cs.send(ctx, c, n, cell); cell++ {
				select {
				case <-time.After(rand.N(2 * meanPause)):
				case <-c.hurry:
				case <-ctx.Done():
				}
			}
		})
	}
	return func() {
		hangUp()
		cs.running.Wait()
	}
}

// send reports whether to go on.
func (cs *callers) send(ctx context.Context, c *caller, n, cell int) bool {
	asked, request := time.Now(), c.request(cell, (n+cell)%4 == 0)
	result, err := cs.doors.insist(ctx, n+cell, func(ctx context.Context, door *client.Client) (schema.Result, error) {
		return door.Session(c.id).Run(ctx, request)
	}, nil)
	if ctx.Err() != nil {
		return false
	}
	if err != nil {
		c.fail(lost, "cell %d: %v", cell, err)
	} else if c.settle(cell, result, time.Now()) {
		cs.judgeForgetting(ctx, c.session, n, cell)
	}
	if c.failure != "" || result.Status == schema.StatusOK {
		c.progress.Store(&progress{asked: asked, worker: result.Worker, failed: c.failure != ""})
	}
	return c.failure == ""
}

// judgeForgetting lets a variable go only where memory cannot be kept, and the session says so.
func (cs *callers) judgeForgetting(ctx context.Context, s *session, n, cell int) {
	var info schema.Session
	err := cs.insist(ctx, n, func(ctx context.Context, door *client.Client) (err error) {
		info, err = door.Session(s.id).Info(ctx)
		return err
	})
	switch {
	case ctx.Err() != nil:
	case err != nil:
		s.fail(lost, "after cell %d: %v", cell, err)
	case info.MemoryKept == nil || *info.MemoryKept:
		s.fail(lostUntold, "cell %d found no variable, and memory_kept is not false", cell)
	case cs.whyNoMemory == "":
		s.fail(wrong, "cell %d found no variable, on a fleet that keeps memory: %s", cell, info.MemoryReason)
	}
}

// nudge ends the caller's pause, if it is in one.
func (c *caller) nudge() {
	select {
	case c.hurry <- struct{}{}:
	default:
	}
}

// stir gives a fault cells in flight to meet, in the sessions of one worker.
func (cs *callers) stir(ctx context.Context, worker string) {
	for _, c := range cs.all {
		if p := c.progress.Load(); p != nil && p.worker == worker {
			c.nudge()
		}
	}
	_ = launch.Sleep(ctx, 200*time.Millisecond) // The next wait hears of an interruption.
}

// awaitRound returns once each session has failed, or has answered a cell sent from now on.
func (cs *callers) awaitRound(ctx context.Context) error {
	mark := time.Now()
	return launch.Await(ctx, "a cell in every session", cs.patience, func(context.Context) error {
		var late []string
		for _, c := range cs.all {
			if p := c.progress.Load(); p == nil || !p.failed && p.asked.Before(mark) {
				late = append(late, c.id)
				c.nudge()
			}
		}
		if len(late) > 0 {
			return fmt.Errorf("%d have answered none, among them %v", len(late), late[:min(len(late), 5)])
		}
		return nil
	})
}
