package namespaces

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sandfleet/sandfleet/schema"
	"github.com/sandfleet/sandfleet/worker/internal/agent"
	"github.com/sandfleet/sandfleet/worker/internal/forkserver"
	"github.com/sandfleet/sandfleet/worker/internal/ids"
	"github.com/sandfleet/sandfleet/worker/internal/languages"
	"github.com/sandfleet/sandfleet/worker/internal/meter"
	"github.com/sandfleet/sandfleet/worker/internal/proc"
	"github.com/sandfleet/sandfleet/worker/internal/sandbox"
)

// NewPlain makes an empty sandbox with the default limits, from an image that has templates.
func (h *Host) NewPlain(ctx context.Context, image *sandbox.Image) (*Plain, error) {
	s, err := h.server(image)
	if err != nil {
		return nil, err
	}
	p := &Plain{host: h, server: s, undo: sandbox.Undo{Fault: h.Fault}, diskMB: schema.DefaultLimits().DiskMB}
	var steps []sandbox.Step
	// The cgroup comes first so that it goes last, once it is empty.
	if h.cgroups != nil {
		steps = append(steps, sandbox.Step{
			Name: "make the cgroup", Do: func() error { return p.makeCgroup(ctx) }, Undo: func() error { return p.group.Remove() },
		})
	}
	err = p.undo.Steps(ctx, append(steps,
		sandbox.Step{Name: "make the alarm", Do: p.alarm.open, Undo: p.alarm.close},
		sandbox.Step{Name: "make namespaces", Do: func() error { return p.makeNamespaces(ctx) }, Undo: p.endNamespaces},
		sandbox.Step{Name: "make the user", Do: p.makeUser},
		sandbox.Step{Name: "start the agent", Do: func() error { p.startAgent(image); return nil }, Undo: p.stopAgent})...)
	if err != nil {
		return nil, err
	}
	return p, nil
}

func (p *Plain) startAgent(image *sandbox.Image) {
	p.Agent = agent.New(p, agent.Config{Runtime: image.Runtime})
	if p.group == nil {
		p.sampler = &meter.Sampler{Root: p.Root(), Signal: p.Signal, FilesInMemory: true}
		p.meter = p.sampler
	}
}

func (p *Plain) stopAgent() error {
	_ = unix.PidfdSendSignal(p.init, unix.SIGKILL, nil, 0) // the agent may be waiting for a program's end
	p.Close()
	if p.sampler != nil {
		p.sampler.Stop()
	}
	return nil
}

func (p *Plain) makeCgroup(ctx context.Context) (err error) {
	if p.group, err = p.host.cgroups.New(p.host.groupName()); err != nil {
		return err
	}
	p.meter = p.group
	// Most jobs keep the defaults, and then need no write while they wait.
	if err := p.group.Limit(ctx, schema.DefaultLimits()); err != nil {
		return errors.Join(err, p.group.Remove())
	}
	return nil
}

func (p *Plain) makeNamespaces(ctx context.Context) error {
	// Abandoning this call would leave a process 1 that nobody kills.
	answer := p.server.channel.Call(context.WithoutCancel(ctx), fmt.Sprintf("sandbox %dm", p.diskMB))
	if answer.Err != nil {
		return answer.Err
	}
	if len(answer.FDs) != 3 {
		forkserver.CloseAll(answer.FDs)
		return errors.New("the worker has too many open files")
	}
	p.init, p.root, p.disk = answer.FDs[0], answer.FDs[1], answer.FDs[2]
	return nil
}

func (p *Plain) makeUser() error {
	p.uid = ids.User
	if p.host.privileged {
		pid := proc.PIDOf(p.init)
		if pid < 1 {
			return errInitDied
		}
		p.uid = firstID + pid
	}
	uid, gid := p.Owner(false)
	inside := ids.User
	if p.host.privileged {
		inside = gid
	}
	passwd := fmt.Sprintf("root:x:0:0:root:/root:/usr/sbin/nologin\nuser:x:%d:%d:user:%s:/bin/bash\n", p.uid, inside, languages.Home)
	return cmp.Or(os.WriteFile(p.Root()+"/etc/passwd", []byte(passwd), 0o644), os.Chown(p.Root()+languages.Home, uid, gid))
}

// endNamespaces kills process 1, and waits for the kernel to have killed the rest.
func (p *Plain) endNamespaces() error {
	p.leaveLine()
	p.mu.Lock()
	p.destroyed = true
	p.mu.Unlock()
	defer forkserver.CloseAll([]int{p.disk, p.root})
	if err := unix.PidfdSendSignal(p.init, unix.SIGKILL, nil, 0); err != nil && err != unix.ESRCH {
		unix.Close(p.init)
		return fmt.Errorf("kill the sandbox: %w", err)
	}
	return awaitExit(p.init, time.Now().Add(dying), nil)
}
