// Package container walls each sandbox in a container that containerd runs.
//
// A container's process 1 is this binary as the agent, which speaks on standard
// input and output: every runtime can carry those. There are two kinds:
//
//   - A plain one shares the image's read-only root. Its agent and its programs
//     have one uid and no capabilities.
//   - A full one has a root and a user namespace of its own.
//     It is for a disk, and for a runtime that brings its own kernel.
//
// Once a kind of container with no disk is in demand, further ones are copies of a checkpoint.
package container

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	"github.com/containerd/containerd/v2/client"
	"github.com/containerd/containerd/v2/pkg/namespaces"
	"google.golang.org/grpc"

	"github.com/sandfleet/sandfleet/schema"
	"github.com/sandfleet/sandfleet/worker/internal/cgroup"
	"github.com/sandfleet/sandfleet/worker/internal/disk"
	"github.com/sandfleet/sandfleet/worker/internal/platform"
	"github.com/sandfleet/sandfleet/worker/internal/sandbox"
	"github.com/sandfleet/sandfleet/worker/internal/sandbox/blank"
)

const (
	// namespace keeps our containers apart from Docker's and Kubernetes'.
	namespace = "sandfleet"
	// ownerLabel holds the name of the run folder that a container belongs to.
	ownerLabel = "sandfleet.owner"
	imageLabel = "sandfleet.image"
	// exchangeTimeout bounds one exchange with containerd.
	exchangeTimeout = time.Minute
)

// Options say which containerd and runtime to use.
type Options struct {
	// Socket is the address of a running containerd. If it is empty, the driver
	// starts a private one and stops it on Close.
	Socket string
	// Runtime is runc (the default), gvisor, kata, or the name of a shim such
	// as io.containerd.kata-fc.v2.
	Runtime string
	// AllowOldRunc accepts a runc whose version lacks the escape fixes.
	AllowOldRunc bool
}

type driver struct {
	sandbox.Config
	runtime runtime
	run     *runFolder
	client  *client.Client
	disks   *disk.Folder
	// platforms has a folder for each release of Python that has compiled the fork server, and uncompiled.
	platforms  *platform.Store
	uncompiled *platform.Folder
	// cgroups holds those of a private containerd, and of full containers' programs.
	cgroups *cgroup.Tree
	// demand is how many containers of a kind start afresh before it gets a checkpoint. With 0, all do.
	demand int64
	// devices is runc's rule for every container, unless noDevices says why it is unknown.
	devices   *cgroup.Devices
	noDevices error
	made      atomic.Uint64
	opened    sandbox.Undo
	// images has an *image for each *sandbox.Image that is loaded.
	images sync.Map
	// blank is the image of containers that have none yet.
	blank *sandbox.Image
	spare *blank.Spare[*box]
}

// Open connects to containerd, or starts one, and removes what dead workers left.
func Open(ctx context.Context, config sandbox.Config, options Options) (sandbox.Driver, error) {
	host, err := inspect(options)
	if err != nil {
		return nil, err
	}
	for _, warning := range host.warnings {
		config.Log.Warn(warning)
	}
	d := &driver{Config: config, runtime: host.runtime, demand: demandForCheckpoint}
	if d.Dir, err = filepath.Abs(d.Dir); err != nil {
		return nil, err
	}
	if err := d.open(ctx, host, options.Socket); err != nil {
		return nil, err
	}
	return d, nil
}

func (d *driver) open(ctx context.Context, host host, socket string) error {
	steps := []sandbox.Step{
		{Name: "claim a folder under " + runDir, Do: func() (err error) {
			d.run, err = claimRunFolder(ctx, d.Dir, d.Log)
			return err
		}, Undo: func() error { return d.run.release() }},
		{Name: "install the agent", Do: d.install, Undo: d.clearDir},
		{Name: "make cgroups", Do: func() (err error) {
			d.cgroups, err = cgroup.Open(d.run.name)
			return err
		}, Undo: func() error { return d.cgroups.Close() }},
	}
	if socket == "" {
		var private *daemon
		steps = append(steps, sandbox.Step{Name: "start containerd", Do: func() (err error) {
			if private, err = startDaemon(ctx, host.containerd, d.run, d.cgroups, d.Log); err == nil {
				socket = private.socket
			}
			return err
		}, Undo: func() error { private.stop(); return nil }},
			// Tells an operator where to point ctr.
			sandbox.Step{Name: "link its socket", Do: func() error { return os.Symlink(socket, filepath.Join(d.Dir, socketName)) }})
	}
	return d.opened.Steps(ctx, append(steps,
		sandbox.Step{Name: "connect to containerd", Do: func() (err error) {
			d.client, err = connect(ctx, socket)
			return err
		}, Undo: func() error { return errors.Join(d.sweep(), d.client.Close()) }},
		sandbox.Step{Name: "remove what dead workers left", Do: d.sweep, Undo: d.unloadAll},
		sandbox.Step{Name: "mount a blank image", Do: func() error { return d.loadBlank(ctx) }},
		d.keepShim(ctx),
		sandbox.Step{Name: "plan a spare container", Do: func() error {
			d.spare = blank.NewSpare(d.newBlank, d.Log)
			return nil
		}, Undo: func() error { return d.spare.Close() }})...)
}

// connect returns a client whose calls wait out a restart of containerd.
func connect(ctx context.Context, socket string) (*client.Client, error) {
	c, err := client.New(socket, client.WithDefaultNamespace(namespace),
		client.WithCallOpts([]grpc.CallOption{grpc.WaitForReady(true)}))
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, exchangeTimeout/4)
	defer cancel()
	if _, err := c.Version(ctx); err != nil {
		return nil, errors.Join(fmt.Errorf("containerd does not answer at %s: %w", socket, err), c.Close())
	}
	return c, nil
}

// exchange returns the context for calls that change containerd's state. No
// caller can cancel it, because a call cut short may still take effect later.
func exchange() (context.Context, context.CancelFunc) {
	return context.WithTimeout(namespaces.WithNamespace(context.Background(), namespace), exchangeTimeout)
}

func (d *driver) Isolation() string { return d.runtime.isolation }

func (d *driver) Capabilities() sandbox.Capabilities {
	can := sandbox.Capabilities{RealDisk: d.disks.NoLoop() == nil, Owners: true, CPUShare: true, CopiesForks: d.runtime.kind == runc}
	if d.runtime.kind == gVisor {
		can.MostStackBytes = 128 << 20
	}
	return can
}

func (d *driver) isFull(spec sandbox.Spec) bool { return spec.Disk || d.runtime.kind != runc }

func (d *driver) Size(spec sandbox.Spec, limits schema.Limits) sandbox.Size {
	if d.isFull(spec) {
		return sandbox.Size{DiskMB: limits.DiskMB}
	}
	return sandbox.Size{}
}

func (d *driver) Close() error { return d.opened.Run() }
