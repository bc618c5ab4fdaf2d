package relay

import (
	"context"
	"io"

	"github.com/sandfleet/sandfleet/internal/session"
	"github.com/sandfleet/sandfleet/schema"
)

func (c Client) do(ctx context.Context, a args) error {
	_, err := call[none](ctx, c, a, streams{})
	return err
}

// Open asks the worker to create the session.
func (c Client) Open(ctx context.Context, o Opening) (schema.Session, error) {
	return call[schema.Session](ctx, c, args{Op: "open", Opening: o}, streams{})
}

// Resume asks the worker to become the owner of a paused session. If the opening
// names a snapshot, that takes the place of the session's own.
func (c Client) Resume(ctx context.Context, o Opening) (schema.Session, error) {
	return call[schema.Session](ctx, c, args{Op: "resume", Opening: o}, streams{})
}

// Rollback replaces a running session's sandbox with one from the opening's snapshot.
func (c Client) Rollback(ctx context.Context, o Opening) (schema.Session, error) {
	return call[schema.Session](ctx, c, args{Op: "rollback", Opening: o}, streams{})
}

// Pause saves the session and frees its sandbox.
func (c Client) Pause(ctx context.Context, s Saving) (schema.Session, error) {
	return call[schema.Session](ctx, c, args{Op: "pause", Saving: s}, streams{})
}

// Snapshot stores a snapshot, and returns its id.
func (c Client) Snapshot(ctx context.Context, s Saving) (string, error) {
	return call[string](ctx, c, args{Op: "snapshot", Saving: s}, streams{})
}

// Sessions lists the tenant's sessions on the worker's tier. It needs no session id.
func (c Client) Sessions(ctx context.Context) ([]schema.Session, error) {
	return call[[]schema.Session](ctx, c, args{Op: "sessions"}, streams{})
}

// Get describes the session, without counting as use of it.
func (c Client) Get(ctx context.Context) (schema.Session, error) {
	return call[schema.Session](ctx, c, args{Op: "get"}, streams{})
}

// Extend sets the session's lifetimes anew. The quota is as in Saving, and goes with PauseAfterMS.
// MostMS is as MostLifetimeMS in Opening.
func (c Client) Extend(ctx context.Context, to schema.Lifetimes, quota, mostMS int64) (schema.Session, error) {
	return call[schema.Session](ctx, c, args{Op: "extend", Lifetimes: to, Saving: Saving{Quota: quota}, Opening: Opening{MostLifetimeMS: mostMS}}, streams{})
}

// Delete ends the session.
func (c Client) Delete(ctx context.Context) error { return c.do(ctx, args{Op: "delete"}) }

// SetEgress replaces what narrows the session's network.
func (c Client) SetEgress(ctx context.Context, to schema.Egress) (schema.Session, error) {
	return call[schema.Session](ctx, c, args{Op: "egress", Egress: to}, streams{})
}

// Usage takes a sample, and returns it after the earlier ones. It does not count as use of the session.
func (c Client) Usage(ctx context.Context) ([]schema.Sample, error) {
	return call[[]schema.Sample](ctx, c, args{Op: "usage"}, streams{})
}

// RunCell is session.Cells.Exec for an admitted request.
func (c Client) RunCell(ctx context.Context, cell Cell, emit func(schema.Event)) (schema.Result, error) {
	return call[schema.Result](ctx, c, args{Op: "exec", Cell: cell}, streams{emit: emit})
}

// Delivered says that a cell's result, which had Restored, has reached its caller.
func (c Client) Delivered(ctx context.Context, cell string) error {
	return c.do(ctx, args{Op: "delivered", Cell: Cell{ID: cell}})
}

// The other methods are those of session.Session.

func (c Client) PutContext(ctx context.Context, context session.Context) error {
	return c.do(ctx, args{Op: "put_context", Context: context})
}

func (c Client) DeleteContext(ctx context.Context, name string) error {
	return c.do(ctx, args{Op: "delete_context", Context: session.Context{Name: name}})
}

func (c Client) Contexts(ctx context.Context) ([]session.Context, error) {
	return call[[]session.Context](ctx, c, args{Op: "contexts"}, streams{})
}

func (c Client) As(user schema.User) session.Files {
	c.user = user
	return c
}

func (c Client) Write(ctx context.Context, path string, content io.Reader) (schema.FileInfo, error) {
	return call[schema.FileInfo](ctx, c, args{Op: "write", Path: []byte(path)}, streams{content: content})
}

func (c Client) WriteWith(ctx context.Context, path string, with schema.FileOptions, content io.Reader) (schema.FileInfo, error) {
	if with.Mode == "" && len(with.Metadata) == 0 {
		return c.Write(ctx, path, content)
	}
	return call[schema.FileInfo](ctx, c, args{Op: "write", Path: []byte(path), File: &with}, streams{content: content})
}

func (c Client) Read(ctx context.Context, path string, offset, length int64, w io.Writer) error {
	_, err := call[none](ctx, c, args{Op: "read", Path: []byte(path), Offset: offset, Length: length}, streams{data: w})
	return err
}

func (c Client) Stat(ctx context.Context, path string) (schema.FileInfo, error) {
	return call[schema.FileInfo](ctx, c, args{Op: "stat", Path: []byte(path)}, streams{})
}

func (c Client) List(ctx context.Context, path string) ([]schema.FileInfo, error) {
	return call[[]schema.FileInfo](ctx, c, args{Op: "list", Path: []byte(path)}, streams{})
}

func (c Client) Mkdir(ctx context.Context, path string) error {
	return c.do(ctx, args{Op: "mkdir", Path: []byte(path)})
}

func (c Client) Rename(ctx context.Context, from, to string) error {
	return c.do(ctx, args{Op: "rename", Path: []byte(from), To: []byte(to)})
}

func (c Client) Remove(ctx context.Context, path string) error {
	return c.do(ctx, args{Op: "remove", Path: []byte(path)})
}

func (c Client) Start(ctx context.Context, command session.Command) (int, error) {
	return call[int](ctx, c, args{Op: "start", Command: command}, streams{})
}

func (c Client) Attach(ctx context.Context, pid int, emit func(schema.Event)) (session.Exit, error) {
	return call[session.Exit](ctx, c, args{Op: "attach", PID: pid}, streams{emit: emit})
}

func (c Client) Input(ctx context.Context, pid int, data []byte, last bool) error {
	return c.do(ctx, args{Op: "input", PID: pid, Data: data, Last: last})
}

func (c Client) Signal(ctx context.Context, pid, signal int) error {
	return c.do(ctx, args{Op: "signal", PID: pid, Signal: signal})
}

func (c Client) Running(ctx context.Context) ([]session.Command, error) {
	return call[[]session.Command](ctx, c, args{Op: "running"}, streams{})
}

func (c Client) ListCommands(ctx context.Context) ([]schema.Command, error) {
	return call[[]schema.Command](ctx, c, args{Op: "commands"}, streams{})
}

func (c Client) Output(ctx context.Context, pid int, from schema.Reading) (schema.CommandOutput, error) {
	return call[schema.CommandOutput](ctx, c, args{Op: "output", PID: pid, Reading: from}, streams{})
}

func (c Client) Resize(ctx context.Context, pid int, size schema.TerminalSize) error {
	return c.do(ctx, args{Op: "resize", PID: pid, Size: size})
}

func (c Client) Watch(ctx context.Context, req schema.WatchRequest) (schema.Watch, error) {
	return call[schema.Watch](ctx, c, args{Op: "watch", Watch: req}, streams{})
}

func (c Client) Changes(ctx context.Context, id string, from schema.Reading) (schema.Changes, error) {
	return call[schema.Changes](ctx, c, args{Op: "changes", Item: id, Reading: from}, streams{})
}

func (c Client) Unwatch(ctx context.Context, id string) error {
	return c.do(ctx, args{Op: "unwatch", Item: id})
}

func (c Client) Connect(ctx context.Context, port int) (schema.Connection, error) {
	return call[schema.Connection](ctx, c, args{Op: "connect", Port: port}, streams{})
}

func (c Client) Send(ctx context.Context, id string, part schema.Sending) error {
	return c.do(ctx, args{Op: "send", Item: id, Data: part.Data(), Offset: part.Offset, Last: part.Close})
}

func (c Client) Receive(ctx context.Context, id string, from schema.Reading) (schema.Received, error) {
	return call[schema.Received](ctx, c, args{Op: "receive", Item: id, Reading: from}, streams{})
}

func (c Client) Disconnect(ctx context.Context, id string) error {
	return c.do(ctx, args{Op: "disconnect", Item: id})
}

// These two are those of session.Builder.

func (c Client) RunStep(ctx context.Context, step session.Step, emit func(schema.Event)) (schema.Outcome, error) {
	return call[schema.Outcome](ctx, c, args{Op: "step", Step: step}, streams{emit: emit})
}

func (c Client) Unpack(ctx context.Context, to session.Destination, tar io.Reader) error {
	_, err := call[none](ctx, c, args{Op: "unpack", Destination: to}, streams{content: tar})
	return err
}
