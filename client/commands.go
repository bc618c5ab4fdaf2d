package client

import (
	"cmp"
	"context"

	"github.com/sandfleet/sandfleet/internal/wire"
	"github.com/sandfleet/sandfleet/schema"
)

// Command is a process in a session. It outlives this client, and any other can take it up by its PID.
type Command struct {
	PID     int
	session *Session
}

// Start starts a command, and returns at once.
func (s *Session) Start(ctx context.Context, req schema.CommandRequest) (*Command, error) {
	req.User = cmp.Or(req.User, s.user)
	if err := req.Validate(); err != nil {
		return nil, err
	}
	started, err := askWith[schema.Command](ctx, s.client, call{op: wire.OpCommandStart, id: s.id}, req)
	if err != nil {
		return nil, err
	}
	return s.Command(started.PID), nil
}

// Command returns an existing command, without asking the fleet about it.
func (s *Session) Command(pid int) *Command { return &Command{PID: pid, session: s} }

// Commands lists those that run or ended lately, oldest first.
func (s *Session) Commands(ctx context.Context) ([]schema.Command, error) {
	list, err := ask[wire.CommandList](ctx, s.client, call{op: wire.OpCommandList, id: s.id, repeatable: true})
	return list.Commands, err
}

func (c *Command) call(op wire.Op, repeatable bool) call {
	return call{op: op, id: c.session.id, item: item{PID: c.PID}, repeatable: repeatable}
}

// Output returns the next part of what the command has printed.
func (c *Command) Output(ctx context.Context, from schema.Reading) (schema.CommandOutput, error) {
	call := c.call(wire.OpCommandOutput, true)
	call.reading = from
	return ask[schema.CommandOutput](ctx, c.session.client, call)
}

// Follow passes on each part of the output, from its start, until the command has ended.
// If ctx ends first, the command goes on. each may be nil.
func (c *Command) Follow(ctx context.Context, each func(schema.CommandOutput)) (schema.Exit, error) {
	for place := (schema.Reading{WaitMS: schema.MaxWaitMS}); ; {
		part, err := c.Output(ctx, place)
		if err != nil {
			return schema.Exit{}, err
		}
		if place.From = part.Next; each != nil {
			each(part)
		}
		if part.Exit != nil {
			return *part.Exit, nil
		}
	}
}

// Input writes to a command that has a terminal, or was started with OpenStdin.
func (c *Command) Input(ctx context.Context, input schema.Input) error {
	return c.session.client.tell(ctx, c.call(wire.OpCommandInput, false), input)
}

// Signal sends a signal, such as "SIGTERM", to the command's process group.
func (c *Command) Signal(ctx context.Context, name string) error {
	return c.session.client.tell(ctx, c.call(wire.OpCommandSignal, false), schema.SignalRequest{Signal: name})
}

// Resize changes the size of the command's terminal.
func (c *Command) Resize(ctx context.Context, size schema.TerminalSize) error {
	return c.session.client.tell(ctx, c.call(wire.OpCommandResize, true), size)
}
