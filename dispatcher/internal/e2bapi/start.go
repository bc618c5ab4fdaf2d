package e2bapi

import (
	"context"
	"fmt"
	"syscall"
	"time"

	"connectrpc.com/connect"

	"github.com/sandfleet/sandfleet/internal/session"
	"github.com/sandfleet/sandfleet/internal/wire"
	"github.com/sandfleet/sandfleet/schema"
)

const killTimeout = 10 * time.Second

type startRequest struct {
	Process processConfig `json:"process"`
	PTY     *terminal     `json:"pty"`
	Tag     string        `json:"tag"`
	Stdin   bool          `json:"stdin"`
}

type terminal struct {
	Size schema.TerminalSize `json:"size"`
}

type processStream = connect.ServerStream[processResponse]

// processResponse holds one event, keyed by its kind.
type processResponse struct {
	Event map[string]any `json:"event"`
}

type endEvent struct {
	ExitCode int    `json:"exitCode"`
	Exited   bool   `json:"exited"`
	Status   string `json:"status"`
	Error    string `json:"error,omitempty"`
}

func (s *server) startProcess(ctx context.Context, box sandbox, req startRequest, stream *processStream) error {
	command := session.Command{Argv: append([]string{req.Process.Cmd}, req.Process.Args...), Env: req.Process.Env, User: box.user, Stdin: req.Stdin, Tag: req.Tag}
	if req.Process.Dir != "" {
		command.Dir = resolve(req.Process.Dir)
	}
	if req.PTY != nil {
		if err := req.PTY.Size.Validate(); err != nil {
			return err
		}
		command.Terminal = &req.PTY.Size
	}
	if deadline, ok := ctx.Deadline(); ok {
		// The sandbox ends it a little later by itself, should this dispatcher or the worker be away by then.
		command.TimeoutMS = (max(time.Until(deadline), 0) + time.Second).Milliseconds()
	}
	began := time.Now()
	pid, err := box.Start(ctx, command)
	if err != nil {
		return err
	}
	err = follow(ctx, box, pid, req.PTY != nil, began, stream)
	// The call's timeout is the command's too, whether or not anyone still listens.
	if deadline, ok := ctx.Deadline(); ok && err != nil {
		time.AfterFunc(time.Until(deadline), func() { s.kill(box, pid) })
	}
	return err
}

func (s *server) kill(box sandbox, pid int) {
	ctx, cancel := context.WithTimeout(context.Background(), killTimeout)
	defer cancel()
	if err := box.ifRunning.Signal(ctx, pid, sigKill); wire.HasCode(err, schema.CodeUnavailable) {
		s.log.Warn("could not end a command at its timeout", "session", box.id, "pid", pid, "error", err)
	}
}

// follow streams a command's output until it ends. It is known to have run since began.
func follow(ctx context.Context, box sandbox, pid int, inTerminal bool, began time.Time, stream *processStream) error {
	// A send fails only when the caller has gone, which also ends ctx.
	send := func(kind string, event any) { _ = stream.Send(&processResponse{Event: map[string]any{kind: event}}) }
	send("start", map[string]int{"pid": pid})
	exit, err := relay(
		func(emit func(schema.Event)) (session.Exit, error) { return box.Attach(ctx, pid, emit) },
		func(event schema.Event) {
			data := event.Bytes
			if data == nil {
				data = []byte(event.Text)
			}
			if inTerminal {
				send("data", map[string][]byte{"pty": data})
			} else if event.Type == schema.EventStdout || event.Type == schema.EventStderr {
				send("data", map[schema.EventType][]byte{event.Type: data})
			}
		},
		keepAliveEvery, func() { send("keepalive", empty{}) },
	)
	if err == nil && exit.Signal == sigKill && box.longest > 0 && time.Since(began) >= box.longest {
		return connect.NewError(connect.CodeDeadlineExceeded, fmt.Errorf("the command was ended after %d ms, the tenant's max_limits.timeout_ms", box.longest.Milliseconds()))
	}
	if err == nil {
		send("end", newEndEvent(exit))
	}
	return err
}

func newEndEvent(exit session.Exit) endEvent {
	end := endEvent{ExitCode: exit.Code, Exited: true, Status: fmt.Sprintf("exit status %d", exit.Code)}
	if exit.Signal != 0 {
		end = endEvent{ExitCode: -1, Status: "signal: " + syscall.Signal(exit.Signal).String()}
	}
	if end.ExitCode != 0 {
		end.Error = end.Status
	}
	return end
}
