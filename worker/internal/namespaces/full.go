package namespaces

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"

	"golang.org/x/sys/unix"

	"github.com/sandfleet/sandfleet/worker/internal/agentclient"
	pb "github.com/sandfleet/sandfleet/worker/internal/agentproto"
	"github.com/sandfleet/sandfleet/worker/internal/cgroup"
	"github.com/sandfleet/sandfleet/worker/internal/cpu"
	"github.com/sandfleet/sandfleet/worker/internal/disk"
	"github.com/sandfleet/sandfleet/worker/internal/ids"
	"github.com/sandfleet/sandfleet/worker/internal/layer"
	"github.com/sandfleet/sandfleet/worker/internal/meter"
	"github.com/sandfleet/sandfleet/worker/internal/platform"
	"github.com/sandfleet/sandfleet/worker/internal/proc"
	"github.com/sandfleet/sandfleet/worker/internal/sandbox"
	"github.com/sandfleet/sandfleet/worker/internal/sandbox/blank"
)

// Full is a sandbox whose process 1 is its agent.
type Full struct {
	sandbox.Line
	host *Host
	spec sandbox.Spec
	undo sandbox.Undo

	ids        ids.Claim
	group      *cgroup.Group
	controller meter.Controller
	// loop is nil unless the sandbox has a disk of the Host's Disks.
	loop *disk.Disk
	// platform is nil if the Host has no Platforms.
	platform *platform.Folder
	// agent is a pidfd, and reaped gets a value once that process has gone.
	agent  int
	reaped chan error
	stderr *os.File
	pipes  pb.Pipes
	// blank is set until a sandbox that started with no image has one.
	blank bool

	// files is the top folder of the volume, if that is writable.
	volume disk.Volume
	files  *os.File
	index  layer.Index
}

// newFull starts from the image alone if from is nil.
func (h *Host) newFull(ctx context.Context, spec sandbox.Spec, from io.Reader) (Sandbox, error) {
	f := &Full{host: h, spec: spec, undo: sandbox.Undo{Fault: h.Fault}}
	return f.create(ctx, sandbox.Step{Name: "start the agent", Do: func() error { return f.start(ctx, from) }, Undo: f.end})
}

// create takes the steps that start the agent, and those around them.
func (f *Full) create(ctx context.Context, start ...sandbox.Step) (Sandbox, error) {
	h, spec := f.host, f.spec
	var steps []sandbox.Step
	if h.privileged {
		steps = append(steps, sandbox.Step{Name: "claim ids", Do: f.claimIDs, Undo: func() error { return f.ids.Release() }})
	}
	if h.cgroups != nil {
		steps = append(steps, sandbox.Step{Name: "make the cgroup", Do: f.makeCgroup, Undo: func() error { return f.group.Remove() }})
	}
	if spec.Disk && h.Disks != nil && h.realDisk() {
		steps = append(steps, sandbox.Step{Name: "make the disk", Do: func() (err error) {
			f.loop, err = h.Disks.Attach(ctx, spec.Size.DiskMB)
			return err
		}, Undo: func() error { return f.loop.Close() }})
	}
	if h.Platforms != nil {
		steps = append(steps, sandbox.Step{Name: "write the agent's files", Do: func() (err error) {
			f.platform, err = h.platformOf(spec.Image)
			return err
		}})
	}
	steps = append(append(steps, start...), sandbox.Step{Name: "reach the agent", Do: func() error {
		if f.blank {
			return blank.Greet(ctx, f.pipes, f.stderr)
		}
		return f.Await(ctx, f.stderr)
	}})
	if h.cgroups == nil {
		var sampler *agentclient.Client
		steps = append(steps, sandbox.Step{Name: "reach the sampler", Do: func() (err error) {
			sampler, err = agentclient.Connect(ctx, f.Dial)
			f.controller = sampler
			return err
		}, Undo: func() error { sampler.Close(); return nil }})
	}
	if err := f.undo.Steps(ctx, steps...); err != nil {
		return nil, err
	}
	if f.loop != nil {
		f.controller = f.loop.Guard(f.controller)
	}
	return f, nil
}

func (f *Full) claimIDs() (err error) {
	f.ids, err = ids.Range()
	return err
}

func (f *Full) makeCgroup() (err error) {
	f.group, err = f.host.cgroups.NewForPrograms(f.host.groupName())
	f.controller = f.group
	return err
}

// sharedTemplate returns the fork server whose template can move in, or nil if there is none.
func (f *Full) sharedTemplate() (*server, error) {
	// An ordinary user's server has no rights in another user namespace.
	if !f.host.privileged || !f.spec.Runtime().Forks() {
		return nil, nil
	}
	return f.host.server(f.spec.Image)
}

// end kills the agent, and waits for the kernel to have killed the rest and freed the mounts.
func (f *Full) end() error {
	_ = unix.PidfdSendSignal(f.agent, unix.SIGKILL, nil, 0) // it may have ended
	if f.group != nil {
		_ = f.group.Freeze(context.Background(), false) // under cgroup v1, the frozen cannot die
	}
	if f.blank {
		_ = f.pipes.Close() // no line has taken them over
	}
	defer closeFiles(f.files)
	return errors.Join(f.Close(), awaitReaped(f.reaped), f.stderr.Close(), unix.Close(f.agent))
}

// Meter implements sandbox.Sandbox.
func (f *Full) Meter() meter.Meter { return f.controller }

// Place implements sandbox.Sandbox.
func (f *Full) Place() cpu.Place {
	return cpu.Place{Group: f.group, Proc: fmt.Sprintf("/proc/%d/root/proc", proc.PIDOf(f.agent))}
}

// Controller implements Sandbox.
func (f *Full) Controller() meter.Controller { return f.controller }

// Freeze implements sandbox.Sandbox.
func (f *Full) Freeze(ctx context.Context, frozen bool) error {
	return f.controller.Freeze(ctx, frozen)
}

// Destroy implements sandbox.Sandbox.
func (f *Full) Destroy() error { return f.undo.Run() }

// Serve implements Sandbox.
func (f *Full) Serve(outer io.ReadWriteCloser) {
	defer outer.Close()
	inner, err := f.Connect()
	if err != nil {
		return
	}
	defer inner.Close()
	ended := make(chan struct{}, 2)
	pass := func(to io.Writer, from io.Reader) {
		_, _ = io.CopyBuffer(to, from, make([]byte, 2*pb.ChunkBytes))
		ended <- struct{}{}
	}
	go pass(inner, outer)
	go pass(outer, inner)
	<-ended
}
