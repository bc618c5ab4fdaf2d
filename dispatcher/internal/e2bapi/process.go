package e2bapi

import (
	"context"
	"net/http"
	"slices"
	"time"

	"connectrpc.com/connect"

	"github.com/sandfleet/sandfleet/internal/budget"
	"github.com/sandfleet/sandfleet/internal/session"
	"github.com/sandfleet/sandfleet/schema"
)

const (
	sigKill = 9
	sigTerm = 15
)

var signals = map[string]int{"SIGNAL_SIGKILL": sigKill, "SIGNAL_SIGTERM": sigTerm}

type processConfig struct {
	Cmd  string            `json:"cmd"`
	Args []string          `json:"args,omitempty"`
	Env  map[string]string `json:"envs,omitempty"`
	Dir  string            `json:"cwd,omitempty"`
}

type processInfo struct {
	Config processConfig `json:"config"`
	PID    int           `json:"pid"`
	Tag    string        `json:"tag,omitempty"`
}

type processList struct {
	Processes []processInfo `json:"processes,omitempty"`
}

// processRequest has the fields of every call about one running command.
type processRequest struct {
	Process struct {
		PID int `json:"pid"`
	} `json:"process"`
	Signal string   `json:"signal"`
	PTY    terminal `json:"pty"`
	Input  struct {
		Stdin []byte `json:"stdin"`
		PTY   []byte `json:"pty"`
	} `json:"input"`
}

// inputEvent is an item of StreamInput: first the command, then its input.
type inputEvent struct {
	Start *processRequest `json:"start"`
	Data  *processRequest `json:"data"`
}

func (s *server) processMethods() map[string]http.Handler {
	return map[string]http.Handler{
		"Start": serverStream(s.startProcess), "Connect": serverStream(connectProcess), "List": unary(listProcesses), "Update": unary(resize),
		"SendSignal": unary(sendSignal), "SendInput": unary(sendInput), "StreamInput": clientStream(streamInput), "CloseStdin": unary(closeStdin),
	}
}

func connectProcess(ctx context.Context, box sandbox, req processRequest, stream *processStream) error {
	running, err := box.Running(ctx)
	if err != nil {
		return err
	}
	i := slices.IndexFunc(running, func(c session.Command) bool { return c.PID == req.Process.PID })
	if i < 0 {
		return schema.Errorf(schema.CodeNotFound, "no command with pid %d is running", req.Process.PID)
	}
	return follow(ctx, box, req.Process.PID, running[i].Terminal != nil, time.Now(), stream)
}

func listProcesses(ctx context.Context, box sandbox, _ empty) (processList, error) {
	running, err := box.Running(ctx)
	var list processList
	for _, command := range running {
		if len(command.Argv) == 0 {
			continue
		}
		config := processConfig{Cmd: command.Argv[0], Args: command.Argv[1:], Env: command.Env, Dir: command.Dir}
		list.Processes = append(list.Processes, processInfo{Config: config, PID: command.PID, Tag: command.Tag})
	}
	return list, err
}

func sendSignal(ctx context.Context, box sandbox, req processRequest) (empty, error) {
	signal, ok := signals[req.Signal]
	if !ok {
		return empty{}, unsupported("a signal other than SIGTERM and SIGKILL")
	}
	return empty{}, box.Signal(ctx, req.Process.PID, signal)
}

func sendInput(ctx context.Context, box sandbox, req processRequest) (empty, error) {
	return empty{}, box.Input(ctx, req.Process.PID, append(req.Input.Stdin, req.Input.PTY...), false)
}

func resize(ctx context.Context, box sandbox, req processRequest) (empty, error) {
	return empty{}, box.Resize(ctx, req.Process.PID, req.PTY.Size)
}

func closeStdin(ctx context.Context, box sandbox, req processRequest) (empty, error) {
	return empty{}, box.Input(ctx, req.Process.PID, nil, true)
}

func streamInput(ctx context.Context, box sandbox, stream *connect.ClientStream[inputEvent]) error {
	var req processRequest
	for stream.Receive() {
		switch event := stream.Msg(); {
		case event.Start != nil:
			req.Process = event.Start.Process
		case event.Data != nil:
			req.Input = event.Data.Input
			if _, err := sendInput(ctx, box, req); err != nil {
				return err
			}
		}
		budget.Of(ctx).Empty()
	}
	return stream.Err()
}
