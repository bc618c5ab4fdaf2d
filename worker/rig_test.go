//go:build linux

package worker

import (
	"cmp"
	"context"
	"errors"
	"sync/atomic"
	"testing"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/sandfleet/sandfleet/client"
	"github.com/sandfleet/sandfleet/dispatcher"
	"github.com/sandfleet/sandfleet/e2e/fleettest"
	"github.com/sandfleet/sandfleet/internal/config"
	"github.com/sandfleet/sandfleet/internal/natsd"
	"github.com/sandfleet/sandfleet/internal/queue"
	"github.com/sandfleet/sandfleet/schema"
	"github.com/sandfleet/sandfleet/worker/internal/engine"
)

const testTimeout = time.Minute

// rig is a real NATS server, dispatchers and workers in the test's process, with
// a stub where the sandboxes would be. The e2e tests have real ones.
type rig struct {
	testing.TB
	nats *natsd.Server
	// bus is how the next dispatcher or worker reaches NATS.
	bus    queue.Server
	policy *config.File
	url    string
	// languages are those of the next worker.
	languages []schema.Language
	// digest is that of its images, and log takes what it logs.
	digest string
	log    hclog.Logger
	// loader, if set, gives the next worker a shelf.
	loader func(*stub) loader
	// started gets each job whose code is "hold". It runs until it is released.
	started chan *held
}

type held struct {
	name    string
	release chan struct{}
	job     engine.Job
}

func newRig(t testing.TB, hcl string, options ...func(*dispatcher.Options)) *rig {
	t.Helper()
	r := &rig{TB: t, started: make(chan *held, 10_000), languages: []schema.Language{schema.Python}, log: hclog.NewNullLogger()}
	var err error
	r.policy, err = config.Parse("policy.hcl", []byte(hcl))
	r.must(err)
	_, benchmark := t.(*testing.B)
	r.nats, err = natsd.Start(natsd.Options{Dir: t.TempDir(), Throwaway: !benchmark, Policy: r.policy, Log: hclog.NewNullLogger()})
	r.must(err)
	t.Cleanup(r.nats.Close)
	r.bus = r.nats.Local()
	r.url = r.dispatcher(options...)
	return r
}

func (r *rig) must(err error) {
	r.Helper()
	if err != nil {
		r.Fatal(err)
	}
}

func (r *rig) dispatcher(options ...func(*dispatcher.Options)) string {
	o := dispatcher.Options{
		NATS: r.bus, Policy: r.policy, Listen: "127.0.0.1:0", MaxQueued: 1_000_000,
		Storage: queue.Storage{ResultTTL: time.Hour}, Log: hclog.NewNullLogger(), Audit: hclog.NewNullLogger(),
	}
	for _, option := range options {
		option(&o)
	}
	d, err := dispatcher.Start(o)
	r.must(err)
	r.Cleanup(func() { d.Stop(ended()) })
	return d.URL()
}

func ended() context.Context {
	ctx, cancel := context.WithCancel(context.Background())
	cancel()
	return ctx
}

// worker starts one with a stub for each pool, by default that of the process tier.
func (r *rig) worker(o Options, names ...queue.Pool) (*Worker, *stub) {
	r.Helper()
	if len(names) == 0 {
		names = []queue.Pool{{Tier: schema.TierProcess}}
	}
	s := &stub{started: r.started, languages: r.languages}
	var pools []*pool
	for _, name := range names {
		p := newPool(name, s)
		p.digest, pools = r.digest, append(pools, p)
		if len(o.Tiers) == 0 || o.Tiers[len(o.Tiers)-1] != name.Tier {
			o.Tiers = append(o.Tiers, name.Tier)
		}
	}
	var shelves []*shelf
	if r.loader != nil {
		shelves = append(shelves, newShelf(queue.Pool{Tier: o.Tiers[0], Image: queue.AnyImage}, r.loader(s)))
	}
	o.NATS, o.Policy, o.Log, o.Audit = r.bus, r.policy, r.log, hclog.NewNullLogger()
	o.Name, o.MemoryMB, o.MaxSessions = cmp.Or(o.Name, "stub"), cmp.Or(o.MemoryMB, 1<<20), cmp.Or(o.MaxSessions, 16)
	o.Dir = r.TempDir()
	w, err := start(o, supplies{pools: pools, shelves: shelves, images: &imageSource{}})
	r.must(err)
	r.Cleanup(func() { _ = w.Stop(ended()) })
	r.must(w.AwaitReady(r.Context()))
	return w, s
}

// tenant returns a policy's block for a tenant whose key is its name.
func tenant(name, rules string) string {
	return `tenant "` + name + `" {` + "\napi_key_sha256 = [\"" + fleettest.KeyHash(name) + "\"]\n" + rules + "\n}\n"
}

// caller is a client that fails the test on an error.
type caller struct {
	*client.Client
	r *rig
}

func (r *rig) as(key string) caller { return r.through(r.url, key) }

func (r *rig) through(url, key string) caller {
	c, err := client.New(url, client.WithAPIKey(key), client.WithRetries(0))
	r.must(err)
	r.Cleanup(func() { _ = c.Close() })
	return caller{c, r}
}

func (c caller) submit(req schema.Request) string {
	c.r.Helper()
	result, err := c.Submit(c.r.Context(), req)
	c.r.must(err)
	return result.ID
}

func (c caller) hold(name string) string { return c.submit(schema.Request{Code: "hold", Stdin: name}) }

// expect waits for a result with this status.
func (c caller) expect(id string, status schema.Status) schema.Result {
	c.r.Helper()
	ctx, cancel := context.WithTimeout(c.r.Context(), testTimeout)
	defer cancel()
	result, err := c.Wait(ctx, id)
	if err != nil || result.Status != status {
		c.r.Fatalf("got status %q (%s) and error %v, want %q", result.Status, result.Reason, err, status)
	}
	return result
}

func (c caller) status(id string) schema.Status {
	c.r.Helper()
	result, err := c.Result(c.r.Context(), id)
	c.r.must(err)
	return result.Status
}

func (r *rig) next() *held {
	r.Helper()
	select {
	case h := <-r.started:
		return h
	case <-time.After(testTimeout):
		r.Fatal("no job started")
		return nil
	}
}

// noneStarted fails if a job has started that next did not return. Call it once
// the workers are seen to have decided.
func (r *rig) noneStarted() {
	r.Helper()
	if len(r.started) > 0 {
		r.Fatalf("job %q started", r.next().name)
	}
}

// awaitGivenBack waits until a worker has had a job of the process tier, and did not start it.
func (r *rig) awaitGivenBack(w *Worker, tenant, id string) {
	r.Helper()
	r.eventually("the job is given back", func() bool {
		record, err := w.queue.Results.Record(r.Context(), queue.Ref{Tier: schema.TierProcess, Tenant: tenant, ID: id})
		return err == nil && record.State == queue.Waiting
	})
}

// inStage counts the workers' jobs in a stage.
func inStage(stage stage, workers ...*Worker) (n int) {
	for _, w := range workers {
		w.scheduler.mu.Lock()
		n += len(w.scheduler.tasks[stage])
		w.scheduler.mu.Unlock()
	}
	return n
}

func (r *rig) eventually(what string, holds func() bool) {
	r.Helper()
	for limit := time.Now().Add(testTimeout); !holds(); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(limit) {
			r.Fatal("never saw that " + what)
		}
	}
}

func (r *rig) refused(err error, code schema.Code) schema.Error {
	r.Helper()
	refusal, ok := errors.AsType[*schema.Error](err)
	if !ok || refusal.Code != code {
		r.Fatalf("got error %v, want the refusal %s", err, code)
	}
	return *refusal
}

// stub prints a job's stdin, after doing what its code names.
type stub struct {
	started   chan *held
	languages []schema.Language
	broken    atomic.Bool
	runs      atomic.Int64
	// While it is broken, these count the calls of Run and of Ready.
	failedRuns, failedChecks atomic.Int64
	// samples counts the readings of the clocks of jobs that are awake.
	samples atomic.Int64
	// restoring, if set, is called for each sandbox that comes from a snapshot.
	restoring atomic.Pointer[func(*stubBox)]
}

var errBroken = errors.New("the stub is broken")

func (s *stub) Run(ctx context.Context, job engine.Job) (schema.Result, error) {
	if s.broken.Load() {
		s.failedRuns.Add(1)
		return schema.Result{}, errBroken
	}
	if job.Starting != nil {
		if err := job.Starting(); err != nil {
			return schema.Result{}, err
		}
	}
	s.runs.Add(1)
	began, req := time.Now(), job.Request
	job.Metered(func(context.Context) (time.Duration, error) {
		if req.Env["asleep"] != "" {
			return 0, nil
		}
		s.samples.Add(1)
		return time.Since(began), nil
	})
	result := schema.Result{Isolation: req.Image, Outcome: schema.Outcome{Status: schema.StatusOK, Stdout: req.Stdin}}
	for i := 0; job.Emit != nil && i <= len(req.Args); i++ {
		job.Emit(schema.Event{Type: schema.EventStdout, Text: req.Stdin})
	}
	switch req.Code {
	case "fault":
		return result, errBroken
	case "refused":
		return schema.Result{}, schema.Errorf(schema.CodeForbidden, "this host has no disk to give")
	case "hold":
		h := &held{name: req.Stdin, job: job, release: make(chan struct{})}
		s.started <- h
		select {
		case <-h.release:
		case <-ctx.Done():
			result.Status = schema.StatusCanceled
		}
	}
	return result, nil
}

func (s *stub) Ready(context.Context) error {
	if s.broken.Load() {
		s.failedChecks.Add(1)
		return errBroken
	}
	return nil
}

func (s *stub) Memory() (offer, whyNot string)      { return "stub", "" }
func (s *stub) Languages() []schema.Language        { return s.languages }
func (s *stub) Warm() int                           { return 0 }
func (s *stub) Isolation() string                   { return "stub" }
func (s *stub) MemoryMB(limits schema.Limits) int64 { return limits.MemoryMB }
func (s *stub) Close() error                        { return nil }
