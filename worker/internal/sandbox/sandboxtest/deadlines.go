package sandboxtest

import (
	"fmt"
	"runtime"
	"slices"
	"testing"
	"time"

	"github.com/sandfleet/sandfleet/internal/hosttest"
	"github.com/sandfleet/sandfleet/internal/session"
	"github.com/sandfleet/sandfleet/schema"
	"github.com/sandfleet/sandfleet/worker/internal/agentclient"
	pb "github.com/sandfleet/sandfleet/worker/internal/agentproto"
	"github.com/sandfleet/sandfleet/worker/internal/forkserver"
	"github.com/sandfleet/sandfleet/worker/internal/sandbox"
)

func (r rig) deadlines(t *testing.T) {
	t.Run("OwnWaitBuysNoTime", r.ownWait)
	t.Run("OthersWaitIsGivenBack", r.othersWait)
	t.Run("AgentNeedsNoHost", r.agentDeadline)
	t.Run("Command", func(t *testing.T) {
		n := r.open(t, schema.SessionRequest{})
		pid, err := n.Start(t.Context(), session.Command{Argv: []string{"sleep", "60"}, TimeoutMS: 100})
		must(t, err)
		exit, err := n.Attach(t.Context(), pid, func(schema.Event) {})
		must(t, err)
		equal(t, "exit", exit, session.Exit{Signal: 9})
	})
}

// ownWait checks that all the work fits in the time that was not given back, which holds under any load.
func (r rig) ownWait(t *testing.T) {
	const timeoutMS, crowd = 300, "for _ in 1 2 3 4 5 6 7 8; do while :; do :; done & done; wait"
	for name, c := range map[string]struct {
		request schema.Request
		cpus    float64
		// gets is how many processors it can keep busy.
		gets float64
	}{
		"Throttled": {bash(crowd), 0.25, 0.25},
		"Pinned":    {python(fmt.Sprintf("import os\nos.sched_setaffinity(0, [min(os.sched_getaffinity(0))])\nos.system(%q)", crowd)), 2, 1},
	} {
		got := r.run(t, limited(c.request, schema.Limits{TimeoutMS: timeoutMS, CPUs: c.cpus}))
		if !r.can.CPUShare {
			c.gets = float64(runtime.NumCPU())
		} else if r.Isolation == "gvisor" { // whose affinity is not the host's
			c.gets = c.cpus
		}
		// A guest counts as work the time for which its processors were kept waiting.
		counted := slices.Contains([]string{"namespaces", "runc", "gvisor"}, r.Isolation)
		if most := c.gets*(got.Timing.RunMS-got.Timing.CPUWaitMS) + 250*float64(r.Slow); got.Status != schema.StatusTimeout || counted && got.Usage.CPUMS > most {
			t.Errorf("%s: %s after %+v, %+v", name, got.Status, got.Usage, got.Timing)
		}
	}
}

func (r rig) othersWait(t *testing.T) {
	hosttest.Long(t)
	n := r.open(t, schema.SessionRequest{})
	n.run(t, python("import time"))
	limits := schema.Limits{TimeoutMS: 600}
	work := fmt.Sprintf("import time\nend = time.process_time() + %g\nwhile time.process_time() < end: pass", 0.2*float64(r.Slow))
	r.run(t, python(""))
	defer hosttest.Spin(t, 5*runtime.NumCPU())()
	for name, got := range map[string]schema.Result{"job": r.run(t, limited(python(work), limits)), "cell": n.run(t, limited(python(work), limits))} {
		t.Logf("%s: %+v, %+v", name, got.Usage, got.Timing)
		if got.Status != schema.StatusOK || got.Timing.CPUWaitMS == 0 {
			t.Errorf("the %s ended %s %s", name, got.Status, got.Reason)
		}
	}
}

func (r rig) agentDeadline(t *testing.T) {
	spec := sandbox.Spec{Image: r.image, Template: forkserver.Plain}
	spec.Size = r.driver.Size(spec, schema.DefaultLimits())
	box, err := r.driver.Create(t.Context(), spec)
	must(t, err)
	defer func() { must(t, box.Destroy()) }()
	agent, err := agentclient.Connect(t.Context(), box.Dial)
	must(t, err)
	defer agent.Close()
	must(t, agent.Prepare(t.Context(), spec.Template))
	process, err := agent.Start(t.Context(), &pb.Program{Args: []string{"sleep", "60"}, DeadlineNanos: int64(time.Hour)}, "", nil)
	must(t, err)
	process.Postpone(t.Context(), 100*time.Millisecond)
	exit, err := process.Wait(t.Context(), discard{})
	must(t, err)
	equal(t, "stopped for its deadline", exit.Stopped && exit.Overdue, true)
}

type discard struct{}

func (discard) Stdout([]byte)              {}
func (discard) Stderr([]byte)              {}
func (discard) Output([]byte, bool)        {}
func (discard) Exception(schema.Exception) {}
