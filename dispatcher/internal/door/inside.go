package door

import (
	"cmp"
	"context"

	"github.com/sandfleet/sandfleet/internal/session"
	"github.com/sandfleet/sandfleet/internal/wire"
	"github.com/sandfleet/sandfleet/schema"
)

// These are the calls into a session that HTTP and NATS shape alike.

// StartCommand returns the description of a new command.
func StartCommand(ctx context.Context, in session.Commands, req schema.CommandRequest) (schema.Command, error) {
	if err := req.Validate(); err != nil {
		return schema.Command{}, err
	}
	pid, err := in.Start(ctx, session.CommandOf(req))
	return schema.Command{PID: pid, CommandRequest: req}, err
}

// ListCommands returns the answer that lists them.
func ListCommands(ctx context.Context, in session.Commands) (wire.CommandList, error) {
	all, err := in.ListCommands(ctx)
	return wire.CommandList{Commands: append([]schema.Command{}, all...)}, err
}

// SendInput writes to a command's standard input.
func SendInput(ctx context.Context, in session.Commands, pid int, input schema.Input) error {
	if err := input.Validate(); err != nil {
		return err
	}
	return in.Input(ctx, pid, input.Data(), input.Close)
}

// SendSignal signals a command.
func SendSignal(ctx context.Context, in session.Commands, pid int, req schema.SignalRequest) error {
	if err := req.Validate(); err != nil {
		return err
	}
	return in.Signal(ctx, pid, schema.SignalNumber(req.Signal))
}

// ListContexts returns the answer that lists them.
func ListContexts(ctx context.Context, in session.Cells) (wire.ContextList, error) {
	all, err := in.Contexts(ctx)
	list := wire.ContextList{Contexts: []schema.Context{}}
	for _, c := range all {
		list.Contexts = append(list.Contexts, schema.Context{Name: cmp.Or(c.Name, schema.DefaultContext), Language: c.Language, Cwd: c.Dir})
	}
	return list, err
}

// DeleteContext takes a name as ListContexts gives it.
func DeleteContext(ctx context.Context, in session.Cells, name string) error {
	switch name {
	case "":
		return wire.Invalid("context", "context is missing; give its name, or %q for that of cells which name none", schema.DefaultContext)
	case schema.DefaultContext:
		name = ""
	}
	return in.DeleteContext(ctx, name)
}
