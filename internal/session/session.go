// Package session says what can be done inside a live session. A worker does
// it in a sandbox; a dispatcher relays each call to that worker.
//
// A failure that is the caller's to understand is a *schema.Error. Once the
// sandbox is gone, every call fails with schema.CodeSessionLost.
package session

import (
	"context"
	"io"

	"github.com/sandfleet/sandfleet/schema"
)

// Session is the inside of one live session. It is safe for concurrent use.
type Session interface {
	Cells
	Files
	Commands
	Watches
	Connections
	// As gives the file calls the rights of a user. The session's own have
	// those of schema.Unprivileged.
	As(user schema.User) Files
}

// Cells runs code. Python cells of one context run one after another; any
// other cell is a process of its own and starts at once.
type Cells interface {
	// Exec runs one cell, passing its output to emit, which may be nil. If ctx
	// ends first the cell is interrupted, and its result says "canceled".
	Exec(ctx context.Context, req schema.Request, emit func(schema.Event)) (schema.Result, error)
	// PutContext creates a context, or restarts it with no variables.
	PutContext(ctx context.Context, c Context) error
	DeleteContext(ctx context.Context, name string) error
	Contexts(ctx context.Context) ([]Context, error)
}

// Context is an interpreter with variables of its own. A cell that names an
// unknown context creates it.
type Context struct {
	Name     string          `json:"name"`
	Language schema.Language `json:"language,omitempty"`
	Dir      string          `json:"dir,omitempty"`
}

// Files reaches the session's files. A relative path starts at the home
// folder. Neither a path nor a link can lead out of the sandbox.
type Files interface {
	// Write creates missing folders, and replaces the file only once all of
	// content has arrived.
	Write(ctx context.Context, path string, content io.Reader) (schema.FileInfo, error)
	WriteWith(ctx context.Context, path string, with schema.FileOptions, content io.Reader) (schema.FileInfo, error)
	// Read copies a regular file to w from offset: length bytes at most, or
	// all the rest if length is negative.
	Read(ctx context.Context, path string, offset, length int64, w io.Writer) error
	// Stat follows links. If the path itself is one, the answer has a Target.
	Stat(ctx context.Context, path string) (schema.FileInfo, error)
	List(ctx context.Context, path string) ([]schema.FileInfo, error)
	// Mkdir creates missing parents too. An existing path is a conflict.
	Mkdir(ctx context.Context, path string) error
	Rename(ctx context.Context, from, to string) error
	// Remove deletes a file, or a folder with all that it holds.
	Remove(ctx context.Context, path string) error
}

// Commands manages processes that outlive the call that started them.
type Commands interface {
	// Start returns the process id of the new command.
	Start(ctx context.Context, c Command) (int, error)
	// Attach passes a command's output to emit, beginning with the recent
	// output that nobody has seen, and returns once the command has ended.
	// If ctx ends first the command goes on.
	Attach(ctx context.Context, pid int, emit func(schema.Event)) (Exit, error)
	// Input writes to a command's stdin, and closes it if last is set.
	Input(ctx context.Context, pid int, data []byte, last bool) error
	// Signal sends a Linux signal to a command's process group.
	Signal(ctx context.Context, pid, signal int) error
	Running(ctx context.Context) ([]Command, error)
	// ListCommands also has those that ended lately, oldest first.
	ListCommands(ctx context.Context) ([]schema.Command, error)
	// Output is Attach for a reader that keeps its own place.
	Output(ctx context.Context, pid int, from schema.Reading) (schema.CommandOutput, error)
	Resize(ctx context.Context, pid int, size schema.TerminalSize) error
}

// Watches notes the changes in folders. A watch lasts as long as the session's memory.
type Watches interface {
	Watch(ctx context.Context, req schema.WatchRequest) (schema.Watch, error)
	Changes(ctx context.Context, id string, from schema.Reading) (schema.Changes, error)
	Unwatch(ctx context.Context, id string) error
}

// Connections carries TCP to the session's servers. A connection ends with its
// sandbox, or once no call has named it for a while.
type Connections interface {
	Connect(ctx context.Context, port int) (schema.Connection, error)
	// Send returns once the sandbox has room for the data.
	Send(ctx context.Context, id string, part schema.Sending) error
	// Receive can give the latest part again, but no earlier one.
	Receive(ctx context.Context, id string, from schema.Reading) (schema.Received, error)
	Disconnect(ctx context.Context, id string) error
}

// Command is a process in a session.
type Command struct {
	// PID is set by the session.
	PID  int               `json:"pid,omitempty"`
	Argv []string          `json:"argv"`
	Env  map[string]string `json:"env,omitempty"`
	Dir  string            `json:"dir,omitempty"`
	User schema.User       `json:"user,omitempty"`
	// Stdin keeps the command's input open for Input.
	Stdin bool `json:"stdin,omitempty"`
	// Tag is the caller's own label.
	Tag      string               `json:"tag,omitempty"`
	Terminal *schema.TerminalSize `json:"terminal,omitempty"`
	// TimeoutMS, if set, is how long it may run before its process group is killed.
	TimeoutMS int64 `json:"timeout_ms,omitempty"`
}

// CommandOf returns the command that a request asks for.
func CommandOf(req schema.CommandRequest) Command {
	return Command{Argv: req.Command, Env: req.Env, Dir: req.Cwd, User: req.User, Stdin: req.OpenStdin, Tag: req.Tag, Terminal: req.Terminal}
}

// Exit is how a command ended: by a signal if Signal is not zero.
type Exit struct {
	Code   int `json:"code"`
	Signal int `json:"signal,omitempty"`
}
