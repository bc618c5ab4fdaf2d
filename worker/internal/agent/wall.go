package agent

import (
	"context"
	"errors"
	"syscall"
	"time"

	pb "github.com/sandfleet/sandfleet/worker/internal/agentproto"
	"github.com/sandfleet/sandfleet/worker/internal/forkserver"
)

// Wall is the inside of one sandbox, as the agent needs it. If it is also a
// meter.Controller, the agent serves that too.
type Wall interface {
	// Fork starts a fork of a template as the sandbox's user. The descriptors, which
	// stay the caller's, become its standard input, output and error and its
	// control socket. The channel gets one value, when the process has ended.
	Fork(ctx context.Context, template forkserver.Template, fds [4]int) (<-chan Death, error)
	// Root is a path through which the sandbox's own root can be reached.
	Root() string
	// Owner returns the ids that the sandbox's user, or its root, has in the agent's eyes.
	Owner(root bool) (uid, gid int)
	// Signal signals a process, by the id that it has inside. It fails for the
	// platform's own processes.
	Signal(pid int, signal syscall.Signal) error
	// Socket returns a new TCP socket on the sandbox's network.
	Socket(ctx context.Context, family int) (int, error)
}

// Spawner is a Wall that starts any executable without the help of Python.
type Spawner interface {
	// Spawn takes descriptors as Fork does. An executable that cannot be run is
	// no error: the process says why on its standard error, and exits as a shell would.
	Spawn(launch Launch, fds [4]int) (pid int, deaths <-chan Death, err error)
	// Load starts a template, unless one runs. No limit holds a template, so the
	// files that Python reads as it starts must be the image's own.
	Load(template forkserver.Template) error
	// Shed returns once its templates have ended.
	Shed(ctx context.Context) error
}

// ErrNoTemplate is wrapped by the error of a Spawner's Fork if its template has ended, or never began.
var ErrNoTemplate = errors.New("the sandbox has no template")

// Outside is a Wall whose agent outlives the sandbox.
type Outside interface {
	// Fallen says so if the sandbox has ended, or is ending.
	Fallen() error
	// SetAlarm has the whole sandbox end at that time, even if the agent stands still. The zero time is never.
	SetAlarm(due time.Time)
}

// Launch is an executable to start.
type Launch struct {
	Argv []string
	// Env is the whole environment.
	Env  map[string]string
	Dir  string
	Root bool
	// Account, if set, has the ids to use in place of those of root or the user.
	Account *Account
	// Control has the process keep its control socket.
	Control bool
	// Processes is the limit to use where no cgroup holds it.
	Processes int64
	// StackBytes, if set, is the limit on its stack.
	StackBytes int64
	// Terminal, if set, says that its streams are a terminal, which is to control it.
	Terminal *pb.TerminalSize
}

// Account holds ids as programs see them.
type Account struct {
	UID, GID int
	Groups   []int
}

// Death is the wait status of a process, or why the platform cannot know it.
type Death struct {
	Status syscall.WaitStatus
	// At is when it ended, if the agent may hear of that late.
	At time.Time
	// Overdue is set if the alarm killed it.
	Overdue bool
	Err     error
}
