package engine

import (
	"context"
	"slices"

	"github.com/sandfleet/sandfleet/internal/session"
	"github.com/sandfleet/sandfleet/schema"
	"github.com/sandfleet/sandfleet/worker/internal/guest"
)

// mostEnded is how many ended commands wait for someone to ask how they went.
const mostEnded = 32

// Start implements session.Commands.
func (s *Session) Start(ctx context.Context, c session.Command) (int, error) {
	if len(c.Argv) == 0 {
		return 0, schema.Errorf(schema.CodeInvalidRequest, "a command needs the name of an executable")
	}
	if err := (schema.Request{Args: c.Argv[:1], Env: c.Env}).Validate(); err != nil {
		return 0, err
	}
	process, err := s.box.guest.Start(context.WithoutCancel(ctx), guest.Program{
		Mode: guest.Command, Args: c.Argv, Env: merge(merge(s.box.env, s.env), c.Env), Dir: c.Dir,
		Processes: s.limits.Processes, KeepStdin: c.Stdin,
	}, "", nil)
	if err != nil {
		return 0, s.explain(err)
	}
	c.PID = process.PID
	started := newCommand(c, s.limits.OutputBytes)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.forgetEnded()
	s.commands[c.PID] = started
	go func() { started.finish(process.Wait(started)) }()
	return c.PID, nil
}

func (s *Session) forgetEnded() {
	var ended []int
	for pid, c := range s.commands {
		if c.hasEnded() {
			ended = append(ended, pid)
		}
	}
	slices.Sort(ended)
	for _, pid := range ended[:max(len(ended)-mostEnded, 0)] {
		delete(s.commands, pid)
	}
}

func (s *Session) command(pid int) (*command, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if c := s.commands[pid]; c != nil {
		return c, s.check()
	}
	return nil, s.explain(schema.Errorf(schema.CodeNotFound, "no command has process id %d", pid))
}

// Attach implements session.Commands.
func (s *Session) Attach(ctx context.Context, pid int, emit func(schema.Event)) (session.Exit, error) {
	c, err := s.command(pid)
	if err != nil {
		return session.Exit{}, err
	}
	exit, err := c.follow(ctx, emit)
	return session.Exit{Code: exit.Code, Signal: exit.Signal}, s.explain(err)
}

// Input implements session.Commands.
func (s *Session) Input(ctx context.Context, pid int, data []byte, last bool) error {
	if _, err := s.command(pid); err != nil {
		return err
	}
	return s.explain(s.box.guest.Input(ctx, pid, data, last))
}

// Signal implements session.Commands.
func (s *Session) Signal(ctx context.Context, pid, signal int) error {
	if _, err := s.command(pid); err != nil {
		return err
	}
	return s.explain(s.box.guest.Signal(ctx, pid, signal))
}

// Running implements session.Commands.
func (s *Session) Running(context.Context) (running []session.Command, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, c := range s.commands {
		if !c.hasEnded() {
			running = append(running, c.Command)
		}
	}
	slices.SortFunc(running, func(a, b session.Command) int { return a.PID - b.PID })
	return running, s.check()
}
