package container

import (
	"context"
	"sync/atomic"
	"testing"

	"github.com/hashicorp/go-hclog"

	"github.com/sandfleet/sandfleet/internal/hosttest"
	"github.com/sandfleet/sandfleet/schema"
	"github.com/sandfleet/sandfleet/worker/internal/agentclient"
	pb "github.com/sandfleet/sandfleet/worker/internal/agentproto"
	"github.com/sandfleet/sandfleet/worker/internal/engine"
	"github.com/sandfleet/sandfleet/worker/internal/forkserver"
	"github.com/sandfleet/sandfleet/worker/internal/sandbox"
	"github.com/sandfleet/sandfleet/worker/internal/sandbox/sandboxtest"
)

// copying is a driver that turns to checkpoints early, and counts the copies.
type copying struct {
	*driver
	copies *atomic.Int64
}

func (c copying) Create(ctx context.Context, spec sandbox.Spec) (sandbox.Sandbox, error) {
	made, err := c.driver.Create(ctx, spec)
	if err == nil && made.(*box).copied {
		c.copies.Add(1)
	}
	return made, err
}

func TestConformance(t *testing.T) {
	onEachRuntime(t, func(t *testing.T, subject sandboxtest.Subject) {
		open := subject.Open
		var copies atomic.Int64
		var noMemory error
		subject.Open = func(ctx context.Context, config sandbox.Config) (sandbox.Driver, error) {
			opened, err := open(ctx, config)
			if err != nil {
				return nil, err
			}
			d := opened.(*driver)
			d.demand = 3 // more than FailedCreation makes, which allows for no work in the background
			_, noMemory = d.Memory(ctx)
			return copying{d, &copies}, nil
		}
		sandboxtest.Run(t, subject)
		t.Run("RanInCopies", func(t *testing.T) {
			hosttest.Need(t, noMemory)
			if t.Log(copies.Load(), "copies"); copies.Load() == 0 {
				t.Error("no container was a copy")
			}
		})
	})
}

// This is what a host without CRIU has, and any host at first.
func TestConformanceWithoutCheckpoints(t *testing.T) {
	const name = "container (runc, afresh)"
	_, err := inspect(Options{})
	sandboxtest.Need(t, name, err)
	sandboxtest.Run(t, sandboxtest.Subject{
		Name: name, Isolation: "runc", Image: "data", Brief: true,
		AlsoLong: []string{"Interactive", "Connections", "Snapshots"}, // A session starts afresh in TestConformance too.
		Open: func(ctx context.Context, config sandbox.Config) (sandbox.Driver, error) {
			opened, err := Open(ctx, config, Options{})
			if err == nil {
				opened.(*driver).demand = 0
			}
			return opened, err
		},
	})
}

func TestLanguages(t *testing.T) { onEachRuntime(t, sandboxtest.RunLanguages) }

func TestCachedImages(t *testing.T) { onEachRuntime(t, sandboxtest.RunCached) }

func BenchmarkFirstJob(b *testing.B) {
	_, err := inspect(Options{})
	hosttest.Need(b, err)
	sandboxtest.FirstJob(b, sandboxtest.Subject{Open: func(ctx context.Context, config sandbox.Config) (sandbox.Driver, error) {
		return Open(ctx, config, Options{})
	}})
}

func onEachRuntime(t *testing.T, test func(*testing.T, sandboxtest.Subject)) {
	for runtime, subject := range map[string]sandboxtest.Subject{
		"runc":   {Name: "container (runc)", Isolation: "runc"},
		"gvisor": {Name: "container (gVisor)", Isolation: "runsc", Slow: 3, Brief: true, AlsoLong: []string{"Snapshots"}},
	} {
		t.Run(runtime, func(t *testing.T) {
			_, err := inspect(Options{Runtime: runtime})
			sandboxtest.Need(t, subject.Name, err)
			subject.Image, subject.Open = "data", func(ctx context.Context, config sandbox.Config) (sandbox.Driver, error) {
				return Open(ctx, config, Options{Runtime: runtime})
			}
			test(t, subject)
		})
	}
}

// A plain container's agent shares its user and limits. Whatever a program does to
// them, the verdict must be the program's and never a fault of the platform.
func TestProgramsCannotBreakTheAgent(t *testing.T) {
	t.Run("afresh", func(t *testing.T) {
		opened := open(t, Options{})
		opened.demand = 0
		tryToBreakTheAgent(t, opened)
	})
	t.Run("in a copy", func(t *testing.T) {
		opened := open(t, Options{})
		opened.checkpointed(t, forkserver.Plain)
		tryToBreakTheAgent(t, opened)
	})
}

func tryToBreakTheAgent(t *testing.T, opened opened) {
	e := engine.New(opened, opened.image, 1, hclog.NewNullLogger())
	t.Cleanup(e.Close)
	for name, c := range map[string]struct {
		code   string
		limits schema.Limits
		want   schema.Status
	}{
		"signals":   {code: `for signal in {1..64}; do kill -$signal 1; done; kill -KILL -1; sleep 0.2`, want: schema.StatusOK},
		"its pipes": {code: `! echo x > /proc/1/fd/1 && ! cat /proc/1/fd/0 && ! echo 1000 > /proc/1/oom_score_adj`, want: schema.StatusOK},
		"its resource limits": {code: `python3 -c '
import resource
try: resource.prlimit(1, resource.RLIMIT_NOFILE, (0, 0))
except PermissionError: exit(0)
exit(1)'`, want: schema.StatusOK},
		"every process taken": {code: `for i in {1..20}; do sleep 60 & done; wait`,
			limits: schema.Limits{Processes: 4, TimeoutMS: 500}, want: schema.StatusTimeout},
		"memory held by files": {code: `head -c 200M /dev/zero > big`,
			limits: schema.Limits{MemoryMB: 32}, want: schema.StatusMemoryLimit},
		"memory held by small processes": {code: `echo 0 > /proc/self/oom_score_adj; for i in {1..60}; do (x=$(printf %1000000s); sleep 5; :) & done; wait; exit 1`,
			limits: schema.Limits{MemoryMB: 32, Processes: 256}, want: schema.StatusMemoryLimit},
	} {
		t.Run(name, func(t *testing.T) {
			result, err := e.Run(t.Context(), engine.Job{Request: schema.Request{Language: schema.Bash, Code: c.code, Limits: c.limits}})
			if err != nil || result.Status != c.want {
				t.Errorf("got %s, %.300q and error %v; want %s", result.Status, result.Stderr, err, c.want)
			}
		})
	}
}

// gVisor has a process on the host for each of a sandbox's, and they all end at once.
func TestACrowdedGVisorSandboxEndsWithoutHarm(t *testing.T) {
	opened := open(t, Options{Runtime: "gvisor"})
	spec := sandbox.Spec{Image: opened.image, Size: sandbox.Size{DiskMB: 16}}
	made, err := opened.Create(t.Context(), spec)
	check(t, err)
	defer func() { check(t, made.Destroy()) }()
	client, err := agentclient.Connect(t.Context(), made.Dial)
	check(t, err)
	process, err := client.Start(t.Context(), &pb.Program{Args: []string{"bash", "-c", "for i in {1..60}; do sleep 999 >/dev/null 2>&1 & done"}}, "", nil)
	check(t, err)
	_, err = process.Wait(t.Context(), &transcript{})
	check(t, err)
}
