package pid1

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strconv"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sandfleet/sandfleet/worker/internal/agent"
	"github.com/sandfleet/sandfleet/worker/internal/forkserver"
)

// welcomeTemplate lets a fork of a shared template move in. If it fails to, the
// agent loads its own.
func (w *wall) welcomeTemplate() error {
	if w.Template == 0 {
		return nil
	}
	channel, err := forkserver.OpenChannel(os.NewFile(uintptr(w.Template), "template"))
	if err != nil {
		return err
	}
	users := w.userNS
	if !w.Users.nested() {
		if users, err = unix.Open("/proc/self/ns/user", unix.O_RDONLY|unix.O_CLOEXEC, 0); err != nil {
			return err
		}
		defer unix.Close(users)
	}
	pid, err := answeredPID(channel.Call(context.Background(), "enter", users))
	if err != nil {
		channel.Close()
		return nil
	}
	w.template, w.loaded = channel, forkserver.Data
	w.templates.Store(pid, nil)
	return nil
}

func answeredPID(answer forkserver.Answer) (int, error) {
	forkserver.CloseAll(answer.FDs)
	if answer.Err != nil || len(answer.Words) != 1 {
		return 0, errors.Join(errors.New("the template gave no process"), answer.Err)
	}
	return strconv.Atoi(answer.Words[0])
}

// Fork implements agent.Wall, with the one template that runs.
func (w *wall) Fork(ctx context.Context, _ forkserver.Template, fds [4]int) (<-chan agent.Death, error) {
	w.mu.Lock()
	w.early = map[int]agent.Death{}
	w.mu.Unlock()
	pid, err := w.askTemplate(ctx, fds[:])
	if errors.Is(err, forkserver.ErrChannelClosed) {
		err = fmt.Errorf("%w: %w", agent.ErrNoTemplate, err)
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	defer func() { w.early = nil }()
	if err != nil {
		return nil, err
	}
	return w.expect(pid), nil
}

// Shed implements agent.Spawner.
func (w *wall) Shed(ctx context.Context) error {
	if w.template != nil {
		w.template.Close()
	}
	if w.Users == SharedIDs {
		// CRIU cannot inspect an agent that it restored, unless that is dumpable. Root still lacks the capabilities to.
		if err := unix.Prctl(unix.PR_SET_DUMPABLE, 1, 0, 0, 0); err != nil {
			return os.NewSyscallError("prctl", err)
		}
	}
	for {
		left := false
		w.templates.Range(func(pid, _ any) bool {
			left = syscall.Kill(pid.(int), syscall.SIGKILL) == nil || left
			return true
		})
		if !left {
			return nil
		}
		select {
		case <-time.After(time.Millisecond):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// Load implements agent.Spawner. One template runs at a time, and Data can stand in for Plain.
func (w *wall) Load(template forkserver.Template) error {
	switch {
	case w.template == nil:
	case !w.template.Alive():
		// A program killed it. The next is loaded at the programs' expense, so it is the small one.
		defer func() { w.loaded = forkserver.Data }()
		template = forkserver.Plain
	case template == forkserver.Data && w.loaded != forkserver.Data:
		w.template.Close()
	default:
		return nil
	}
	return w.startTemplate(template)
}

func (w *wall) askTemplate(ctx context.Context, fds []int) (pid int, err error) {
	if w.template == nil {
		return 0, agent.ErrNoTemplate
	}
	w.templates.Range(func(pid, _ any) bool { return syscall.Kill(pid.(int), syscall.SIGCONT) == nil })
	words := "fork"
	if w.Sample {
		words += " rlimit"
	}
	return answeredPID(w.template.Call(ctx, words, fds...))
}

func (w *wall) startTemplate(template forkserver.Template) error {
	rt := w.Runtime
	if template != forkserver.Data {
		rt.Preload = nil
	}
	channel, theirs, err := forkserver.NewChannel()
	if err != nil {
		return err
	}
	defer theirs.Close()
	// Python notes at start whether its streams can seek, and a program's are pipes.
	in, out, err := os.Pipe()
	if err != nil {
		channel.Close()
		return err
	}
	defer out.Close()
	go func() {
		defer in.Close()
		_, _ = io.CopyN(os.Stderr, in, mostComplaintBytes)
		_, _ = io.Copy(io.Discard, in)
	}()
	launch := agent.Launch{Argv: forkserver.Command(rt, "template"), Env: rt.Environ(false), Dir: "/", Control: true}
	pid, _, err := w.spawn(launch, [4]int{int(out.Fd()), int(out.Fd()), int(out.Fd()), int(theirs.Fd())})
	if err != nil {
		channel.Close()
		return err
	}
	w.template, w.loaded = channel, template
	w.templates.Store(pid, nil)
	return nil
}

// mostComplaintBytes bounds what a template can add to the agent's last words.
const mostComplaintBytes = 1 << 10
