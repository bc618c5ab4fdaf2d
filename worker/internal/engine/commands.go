package engine

import (
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/sandfleet/sandfleet/internal/session"
	"github.com/sandfleet/sandfleet/schema"
	pb "github.com/sandfleet/sandfleet/worker/internal/agentproto"
)

const overtakenNotice = "\n[sandfleet] Output is missing here, because it was not read in time.\n"

// bookmark is how far a command's output has been passed on. The output itself is the agent's.
type bookmark struct {
	next           uint64
	stdout, stderr splitter
}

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
	process, err := s.box.agent.Start(context.WithoutCancel(ctx), &pb.Program{
		Mode: pb.Program_COMMAND, Args: c.Argv, Env: merge(s.commandEnv(), c.Env), Dir: c.Dir, Root: c.User == schema.Root,
		Processes: s.limits.Processes, KeepStdin: c.Stdin, LogBytes: s.limits.OutputBytes, Tag: c.Tag,
	}, "", nil)
	if err != nil {
		return 0, s.explain(err)
	}
	return process.PID, nil
}

func (s *Session) commandEnv() map[string]string { return merge(s.box.env, s.env) }

// Attach implements session.Commands.
func (s *Session) Attach(ctx context.Context, pid int, emit func(schema.Event)) (session.Exit, error) {
	id, at, err := s.findCommand(ctx, pid)
	if err != nil {
		return session.Exit{}, s.explain(err)
	}
	f := &follower{bookmark: at, emit: emit}
	process := s.box.agent.Process(id)
	process.Next, process.Missed = at.next, func() { f.pass(schema.EventStderr, []byte(overtakenNotice)) }
	exit, err := process.Wait(ctx, f)
	if f.next = process.Next; err == nil {
		f.flush()
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if f.next > s.bookmarks[id].next {
		s.bookmarks[id] = f.bookmark
	}
	return session.Exit{Code: int(exit.GetCode()), Signal: int(exit.GetSignal())}, s.explain(err)
}

// findCommand returns the latest command with a process id, and its bookmark.
func (s *Session) findCommand(ctx context.Context, pid int) (id uint64, at bookmark, err error) {
	commands, err := s.box.agent.Commands(ctx)
	if err != nil {
		return 0, at, err
	}
	known := map[uint64]bool{}
	for _, c := range commands {
		if known[c.Program.Id] = true; int(c.Pid) == pid {
			id = c.Program.Id
		}
	}
	if id == 0 {
		return 0, at, schema.Errorf(schema.CodeNotFound, "no command has process id %d", pid)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	maps.DeleteFunc(s.bookmarks, func(other uint64, _ bookmark) bool { return !known[other] && other < id })
	return id, s.bookmarks[id], nil
}

// follower is the agentclient.Sink of one Attach.
type follower struct {
	bookmark
	emit func(schema.Event)
}

func (f *follower) Stdout(data []byte)         { f.pass(schema.EventStdout, f.stdout.whole(data)) }
func (f *follower) Stderr(data []byte)         { f.pass(schema.EventStderr, f.stderr.whole(data)) }
func (f *follower) Output([]byte, bool)        {}
func (f *follower) Exception(schema.Exception) {}

func (f *follower) pass(stream schema.EventType, data []byte) {
	if len(data) > 0 && f.emit != nil {
		f.emit(textEvent(stream, data, nil))
	}
}

// flush passes on the start of a character whose rest never came.
func (f *follower) flush() {
	f.pass(schema.EventStdout, f.stdout.held)
	f.pass(schema.EventStderr, f.stderr.held)
	f.stdout, f.stderr = splitter{}, splitter{}
}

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

// Running implements session.Commands.
func (s *Session) Running(ctx context.Context) (running []session.Command, err error) {
	commands, err := s.box.agent.Commands(ctx)
	shared := s.commandEnv()
	for _, c := range commands {
		if c.Ended {
			continue
		}
		p := c.Program
		command := session.Command{PID: int(c.Pid), Argv: p.Args, Env: p.Env, Dir: p.Dir, Stdin: p.KeepStdin, Tag: p.Tag}
		maps.DeleteFunc(command.Env, func(name, value string) bool { got, has := shared[name]; return has && got == value })
		if p.Root {
			command.User = schema.Root
		}
		running = append(running, command)
	}
	slices.SortFunc(running, func(a, b session.Command) int { return a.PID - b.PID })
	return running, s.explain(err)
}
