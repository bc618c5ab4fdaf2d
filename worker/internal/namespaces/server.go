package namespaces

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/hashicorp/go-hclog"
	"golang.org/x/sys/unix"

	"github.com/sandfleet/sandfleet/worker/internal/forkserver"
	"github.com/sandfleet/sandfleet/worker/internal/ids"
	"github.com/sandfleet/sandfleet/worker/internal/sandbox"
	"github.com/sandfleet/sandfleet/worker/internal/selfexe"
)

// Under root, a Plain sandbox's uid is firstID plus the host's pid of its process 1,
// which no other live one on the machine can have. systemd leaves this range alone.
const firstID = 0x7000_0000

// server is the worker's handle on an image's fork server, the process of server.py.
type server struct {
	process *exec.Cmd
	channel *forkserver.Channel
	// pids is its pid namespace. It is nil for an ordinary user.
	pids *os.File
	// lastWords is the last line that it or a template printed.
	lastWords atomic.Value
	silent    chan struct{}

	mu        sync.Mutex
	templates map[forkserver.Template]*template
}

type template struct {
	*forkserver.Channel
	loaded chan struct{}
	// ahead counts its waiting forks that have fetched their pages.
	ahead atomic.Int32
}

func startServer(image *sandbox.Image, privileged bool, log hclog.Logger) (*server, error) {
	plan, err := json.Marshal(serverPlan{*image, privileged})
	if err != nil {
		return nil, err
	}
	channel, theirs, err := forkserver.NewChannel()
	if err != nil {
		return nil, err
	}
	defer theirs.Close()
	output, printed, err := os.Pipe()
	if err != nil {
		channel.Close()
		return nil, err
	}
	defer printed.Close()

	argv := selfexe.Again()
	cmd := exec.Command(argv[0], argv[1:]...)
	cmd.Env = roleEnv(serverRole, string(plan))
	// Python notes at start whether its streams can seek, and a program's are pipes.
	cmd.Stdin, cmd.Stdout, cmd.Stderr = printed, printed, printed
	cmd.ExtraFiles = []*os.File{theirs}
	cmd.SysProcAttr = serverAttributes(privileged)
	if err := cmd.Start(); err != nil {
		channel.Close()
		output.Close()
		return nil, fmt.Errorf("make namespaces: %w", err)
	}
	s := &server{process: cmd, channel: channel, silent: make(chan struct{}), templates: map[forkserver.Template]*template{}}
	go s.relay(output, log)
	if privileged {
		if s.pids, err = os.Open(fmt.Sprintf("/proc/%d/ns/pid", cmd.Process.Pid)); err != nil {
			return nil, errors.Join(s.explain(err), s.stop())
		}
	}
	return s, nil
}

func serverAttributes(privileged bool) *syscall.SysProcAttr {
	attr := &syscall.SysProcAttr{}
	if !privileged {
		attr = oneID(ids.User)
		attr.Cloneflags = unix.CLONE_NEWUSER
		attr.AmbientCaps = []uintptr{
			unix.CAP_SYS_ADMIN, unix.CAP_SYS_CHROOT, unix.CAP_NET_ADMIN, unix.CAP_SETPCAP, unix.CAP_SYS_PTRACE,
		}
	}
	attr.Setsid, attr.Cloneflags = true, attr.Cloneflags|allNamespaces
	return attr
}

func (s *server) relay(output *os.File, log hclog.Logger) {
	defer close(s.silent)
	defer output.Close()
	for lines := bufio.NewScanner(output); lines.Scan(); {
		s.lastWords.Store(lines.Text())
		log.Warn("a template printed", "text", lines.Text())
	}
}

// explain adds to a failure what the dying process said.
func (s *server) explain(err error) error {
	select {
	case <-s.silent:
	case <-time.After(200 * time.Millisecond):
	}
	if words := s.lastWords.Load(); words != nil {
		return fmt.Errorf("%w: %s", err, words)
	}
	return err
}

// template returns a loaded template, starting it if it is new or has died.
func (s *server) template(ctx context.Context, name forkserver.Template) (*template, error) {
	t, err := s.startTemplate(name)
	if err != nil {
		return nil, s.explain(err)
	}
	select {
	case <-t.loaded:
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	if !t.Alive() {
		return nil, s.explain(forkserver.ErrChannelClosed)
	}
	return t, nil
}

func (s *server) startTemplate(name forkserver.Template) (*template, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if t := s.templates[name]; t != nil && t.Alive() {
		return t, nil
	}
	channel, theirs, err := forkserver.NewChannel()
	if err != nil {
		return nil, err
	}
	defer theirs.Close()
	t := &template{Channel: channel, loaded: make(chan struct{})}
	err = s.channel.Send("template "+string(name), []int{int(theirs.Fd())}, func(forkserver.Answer) {})
	if err == nil {
		err = t.Send("ping", nil, func(forkserver.Answer) { close(t.loaded) })
	}
	if err != nil {
		channel.Close()
		return nil, err
	}
	s.templates[name] = t
	return t, nil
}

func (s *server) stop() error {
	_ = s.process.Process.Kill()
	reaped := make(chan error, 1)
	go func() {
		_ = s.process.Wait()
		<-s.silent
		reaped <- nil
	}()
	err := awaitReaped(reaped)
	_ = s.pids.Close()
	s.channel.Close()
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, t := range s.templates {
		t.Close()
	}
	if err != nil {
		return fmt.Errorf("end the fork server: %w", err)
	}
	return nil
}
