package engine

import (
	"context"
	"maps"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/sandfleet/sandfleet/internal/session"
	"github.com/sandfleet/sandfleet/schema"
	pb "github.com/sandfleet/sandfleet/worker/internal/agentproto"
)

// Start implements session.Commands.
func (s *Session) Start(ctx context.Context, c session.Command) (int, error) {
	if len(c.Argv) == 0 {
		return 0, schema.Errorf(schema.CodeInvalidRequest, "a command needs the name of an executable")
	}
	if err := (schema.Request{Args: c.Argv[:1], Env: c.Env, User: c.User}).Validate(); err != nil {
		return 0, err
	}
	if slices.ContainsFunc(append([]string{c.Dir}, c.Argv...), func(text string) bool { return strings.Contains(text, "\x00") }) {
		return 0, schema.Errorf(schema.CodeInvalidRequest, "a command's arguments and folder cannot hold a NUL")
	}
	s.box.changes.touch()
	s.box.share.Load().Wake()
	timeout := time.Duration(c.TimeoutMS) * time.Millisecond
	program := &pb.Program{
		Mode: pb.Program_COMMAND, Args: c.Argv, Env: merge(s.commandEnv(), c.Env), Dir: c.Dir, Root: c.User == schema.Root,
		Processes: s.limits.Processes, KeepStdin: c.Stdin, LogBytes: s.limits.OutputBytes, Tag: c.Tag, DeadlineNanos: int64(timeout),
	}
	if c.Terminal != nil {
		program.Terminal, program.KeepStdin = terminalSize(*c.Terminal), true
		program.Env = merge(map[string]string{"TERM": "xterm-256color"}, program.Env)
	}
	process, err := s.box.agent.Start(context.WithoutCancel(ctx), program, "", nil)
	if err != nil {
		return 0, s.explain(err)
	}
	if timeout > 0 && !s.box.agent.KeepsDeadlines() {
		time.AfterFunc(timeout, func() { _ = process.Stop(context.WithoutCancel(ctx)) }) // The sandbox may have gone.
	}
	return process.PID, nil
}

func (s *Session) commandEnv() map[string]string { return merge(s.box.env, s.env) }

// Input implements session.Commands.
func (s *Session) Input(ctx context.Context, pid int, data []byte, last bool) error {
	s.box.changes.touch()
	return s.explain(s.box.agent.Input(ctx, pid, data, last))
}

// Signal implements session.Commands.
func (s *Session) Signal(ctx context.Context, pid, signal int) error {
	s.box.changes.touch()
	return s.explain(s.box.agent.Signal(ctx, pid, signal))
}

// Resize implements session.Commands.
func (s *Session) Resize(ctx context.Context, pid int, size schema.TerminalSize) error {
	s.box.changes.touch()
	return s.explain(s.box.agent.Resize(ctx, pid, terminalSize(size)))
}

func terminalSize(size schema.TerminalSize) *pb.TerminalSize {
	return &pb.TerminalSize{Rows: uint32(size.Rows), Cols: uint32(size.Cols)}
}

// Running implements session.Commands.
func (s *Session) Running(ctx context.Context) (running []session.Command, err error) {
	all, err := s.ListCommands(ctx)
	for _, c := range all {
		if c.Exit == nil {
			command := session.CommandOf(c.CommandRequest)
			command.PID = c.PID
			running = append(running, command)
		}
	}
	slices.SortFunc(running, func(a, b session.Command) int { return a.PID - b.PID })
	return running, err
}

// ListCommands implements session.Commands.
func (s *Session) ListCommands(ctx context.Context) (list []schema.Command, err error) {
	commands, err := s.box.agent.Commands(ctx)
	shared := s.commandEnv()
	for _, c := range commands {
		p := c.Program
		command := schema.Command{PID: int(c.Pid), CommandRequest: schema.CommandRequest{Command: p.Args, Env: p.Env, Cwd: p.Dir, OpenStdin: p.KeepStdin, Tag: p.Tag}}
		maps.DeleteFunc(command.Env, func(name, value string) bool { got, has := shared[name]; return has && got == value })
		if p.Root {
			command.User = schema.Root
		}
		if p.Terminal != nil {
			command.Terminal = &schema.TerminalSize{Rows: int(p.Terminal.Rows), Cols: int(p.Terminal.Cols)}
		}
		if c.Ended {
			command.Exit = describeExit(c.Exit)
		}
		list = append(list, command)
	}
	return list, s.explain(err)
}

// describeExit leaves both fields empty where the agent does not know.
func describeExit(exit *pb.Exit) *schema.Exit {
	switch {
	case exit == nil || exit.Fault != "":
		return &schema.Exit{}
	case exit.Signal != 0:
		return &schema.Exit{Signal: signalName(syscall.Signal(exit.Signal))}
	}
	return &schema.Exit{ExitCode: new(int(exit.Code))}
}
