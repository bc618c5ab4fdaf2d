package sandboxtest

import (
	"context"
	"fmt"
	"io"
	"strings"
	"sync"
	"testing"

	"github.com/sandfleet/sandfleet/internal/session"
	"github.com/sandfleet/sandfleet/schema"
	pb "github.com/sandfleet/sandfleet/worker/internal/agentproto"
	"github.com/sandfleet/sandfleet/worker/internal/engine"
	"github.com/sandfleet/sandfleet/worker/internal/sandbox"
)

// tapped is a driver that remembers its sandboxes and the engine's connections to them.
type tapped struct {
	sandbox.Driver
	mu    sync.Mutex
	boxes map[*tappedSandbox]bool
}

type tappedSandbox struct {
	sandbox.Sandbox
	driver *tapped
	disk   bool
	conn   io.Closer
}

func (d *tapped) Create(ctx context.Context, spec sandbox.Spec) (sandbox.Sandbox, error) {
	made, err := d.Driver.Create(ctx, spec)
	if err != nil {
		return nil, err
	}
	return &tappedSandbox{Sandbox: made, driver: d, disk: spec.Disk}, nil
}

func (s *tappedSandbox) Dial(ctx context.Context) (pb.Mux, error) {
	conn, err := s.Sandbox.Dial(ctx)
	s.driver.mu.Lock()
	defer s.driver.mu.Unlock()
	if err == nil {
		s.conn, s.driver.boxes[s] = conn, true
	}
	return conn, err
}

func (s *tappedSandbox) Destroy() error {
	s.driver.mu.Lock()
	delete(s.driver.boxes, s)
	s.driver.mu.Unlock()
	return s.Sandbox.Destroy()
}

func (d *tapped) each(do func(*tappedSandbox)) {
	d.mu.Lock()
	defer d.mu.Unlock()
	for s := range d.boxes {
		do(s)
	}
}

// alone returns a rig whose engine has made nothing yet, so that all that is tapped is the test's.
func (r rig) alone(t *testing.T) (rig, *tapped) {
	taps := &tapped{Driver: r.driver, boxes: map[*tappedSandbox]bool{}}
	r.engine = engine.New(taps, r.image, 1, r.log)
	t.Cleanup(r.engine.Close)
	return r, taps
}

func (r rig) connections(t *testing.T) {
	const lines = 200_000
	var want strings.Builder
	for n := range lines {
		fmt.Fprintln(&want, n+1)
	}
	r, taps := r.alone(t)
	// dropping breaks the connection three times, each with output on its way.
	dropping := func(got *strings.Builder) (emit func(schema.Event), drops *int) {
		drops = new(0)
		return func(event schema.Event) {
			if got.WriteString(event.Text); got.Len() > *drops*want.Len()/4 && *drops < 3 {
				*drops++
				taps.each(func(s *tappedSandbox) { _ = s.conn.Close() })
			}
		}, drops
	}
	t.Run("AJobsOutputSurvivesBreaks", func(t *testing.T) {
		var streamed strings.Builder
		emit, drops := dropping(&streamed)
		req := limited(command("seq", fmt.Sprint(lines)), schema.Limits{OutputBytes: 2 << 20})
		check{stdout: want.String()}.verify(t, r.runJob(t.Context(), t, engine.Job{Request: req, Emit: emit}))
		equal(t, "drops", *drops, 3)
	})

	n, ctx := r.open(t, schema.SessionRequest{}), t.Context()
	t.Run("ACommandsOutputIsReadOnce", func(t *testing.T) {
		check{}.verify(t, n.run(t, python("kept = 7")))
		pid, err := n.Start(ctx, session.Command{Argv: []string{"sh", "-c", fmt.Sprint("seq ", lines, "; exit 3")}})
		must(t, err)
		var got strings.Builder
		emit, drops := dropping(&got)
		exit, err := n.Attach(ctx, pid, emit)
		must(t, err)
		equal(t, "output", got.String(), want.String())
		equal(t, "exit and drops", fmt.Sprint(exit, *drops), "{3 0} 3")
		check{stdout: "7\n"}.verify(t, n.run(t, python("print(kept)")))
	})
	t.Run("AFrozenProgramStandsStill", func(t *testing.T) {
		_, err := n.Start(ctx, session.Command{Argv: []string{"sh", "-c", "while :; do echo >>ticks; done"}})
		must(t, err)
		ticks := func() int64 {
			info, _ := n.Stat(ctx, "ticks")
			return info.SizeBytes
		}
		grows := func(from int64) {
			eventually(t, func() string { return map[bool]string{true: "", false: "it does not run"}[ticks() > from] })
		}
		freeze := func(frozen bool) {
			taps.each(func(s *tappedSandbox) {
				if s.disk {
					must(t, s.Freeze(ctx, frozen))
				}
			})
		}
		grows(0)
		freeze(true)
		stopped := ticks()
		for range 20 {
			equal(t, "ticks", ticks(), stopped)
		}
		freeze(false)
		grows(stopped)
	})
}
