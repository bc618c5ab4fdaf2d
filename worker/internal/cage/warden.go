package cage

import (
	"bufio"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/hashicorp/go-hclog"
	"golang.org/x/sys/unix"

	"github.com/sandfleet/sandfleet/worker/internal/guest"
	"github.com/sandfleet/sandfleet/worker/internal/selfexe"
)

const (
	// Under root, a cage's uid is firstID plus the host's pid of its process 1,
	// which no other live cage on the machine can have. systemd leaves this range alone.
	firstID = 0x7000_0000
	// userID is the uid inside when the worker is an ordinary user.
	userID = 1000
)

// warden is the worker's handle on the process of warden.py.
type warden struct {
	process *exec.Cmd
	channel *guest.Channel
	// lastWords is the last line that it or a template printed.
	lastWords atomic.Value
	silent    chan struct{}

	mu        sync.Mutex
	templates map[guest.Template]*template
}

type template struct {
	*guest.Channel
	loaded chan struct{}
}

func startWarden(config Config, privileged bool) (*warden, error) {
	plan, err := json.Marshal(stagePlan{config.Root, config.Extra, config.Runtime, privileged})
	if err != nil {
		return nil, err
	}
	channel, theirs, err := guest.NewChannel()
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
	cmd.Env = []string{selfexe.RoleVariable + "=" + stageRole, planVariable + "=" + string(plan)}
	// Python notes at start whether its streams can seek, and a program's are pipes.
	cmd.Stdin, cmd.Stdout, cmd.Stderr = printed, printed, printed
	cmd.ExtraFiles = []*os.File{theirs}
	cmd.SysProcAttr = namespaces(privileged)
	if err := cmd.Start(); err != nil {
		channel.Close()
		output.Close()
		return nil, fmt.Errorf("make namespaces: %w", err)
	}
	w := &warden{process: cmd, channel: channel, silent: make(chan struct{}), templates: map[guest.Template]*template{}}
	go w.relay(output, config.Log)
	return w, nil
}

func namespaces(privileged bool) *syscall.SysProcAttr {
	attr := &syscall.SysProcAttr{
		Setsid:     true,
		Cloneflags: unix.CLONE_NEWPID | unix.CLONE_NEWNS | unix.CLONE_NEWNET | unix.CLONE_NEWIPC | unix.CLONE_NEWUTS,
	}
	if !privileged {
		attr.Cloneflags |= unix.CLONE_NEWUSER
		attr.UidMappings = []syscall.SysProcIDMap{{ContainerID: userID, HostID: os.Geteuid(), Size: 1}}
		attr.GidMappings = []syscall.SysProcIDMap{{ContainerID: userID, HostID: os.Getegid(), Size: 1}}
		attr.AmbientCaps = []uintptr{
			unix.CAP_SYS_ADMIN, unix.CAP_SYS_CHROOT, unix.CAP_NET_ADMIN, unix.CAP_SETPCAP, unix.CAP_SYS_PTRACE,
		}
	}
	return attr
}

func (w *warden) relay(output *os.File, log hclog.Logger) {
	defer close(w.silent)
	defer output.Close()
	for lines := bufio.NewScanner(output); lines.Scan(); {
		w.lastWords.Store(lines.Text())
		log.Warn("a template printed", "text", lines.Text())
	}
}

// explain adds to a failure what the dying process said.
func (w *warden) explain(err error) error {
	select {
	case <-w.silent:
	case <-time.After(200 * time.Millisecond):
	}
	if words := w.lastWords.Load(); words != nil {
		return fmt.Errorf("%w: %s", err, words)
	}
	return err
}

// template returns a loaded template, starting it if it is new or has died.
func (w *warden) template(ctx context.Context, name guest.Template) (*guest.Channel, error) {
	t, err := w.startTemplate(name)
	if err != nil {
		return nil, w.explain(err)
	}
	select {
	case <-t.loaded:
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	if !t.Alive() {
		return nil, w.explain(guest.ErrChannelClosed)
	}
	return t.Channel, nil
}

func (w *warden) startTemplate(name guest.Template) (*template, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if t := w.templates[name]; t != nil && t.Alive() {
		return t, nil
	}
	channel, theirs, err := guest.NewChannel()
	if err != nil {
		return nil, err
	}
	defer theirs.Close()
	t := &template{channel, make(chan struct{})}
	err = w.channel.Send("template "+string(name), []int{int(theirs.Fd())}, func(guest.Answer) {})
	if err == nil {
		err = t.Send("ping", nil, func(guest.Answer) { close(t.loaded) })
	}
	if err != nil {
		channel.Close()
		return nil, err
	}
	w.templates[name] = t
	return t, nil
}

func (w *warden) stop() {
	_ = w.process.Process.Kill()
	_ = w.process.Wait()
	<-w.silent
	w.channel.Close()
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, t := range w.templates {
		t.Close()
	}
}
