// Package container walls each sandbox in a container that containerd runs.
//
// A container's root is the image's unpacked folder, read-only, so there is no
// snapshot to make or remove. Its process 1 is this binary, which serves the
// guest protocol on standard input and output: every runtime can carry those.
package container

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync/atomic"
	"time"

	"github.com/containerd/containerd/v2/client"
	"github.com/containerd/containerd/v2/pkg/namespaces"
	"google.golang.org/grpc"

	"github.com/sandfleet/sandfleet/schema"
	"github.com/sandfleet/sandfleet/worker/internal/sandbox"
)

const (
	// namespace keeps our containers apart from Docker's and Kubernetes'.
	namespace = "sandfleet"
	// ownerLabel holds the name of the lair that a container belongs to.
	ownerLabel = "sandfleet.owner"
	imageLabel = "sandfleet.image"
	// patience bounds one exchange with containerd.
	patience = time.Minute
)

// Options say which containerd and runtime to use.
type Options struct {
	// Socket is the address of a running containerd. If it is empty, the tier
	// starts a private one and stops it on Close.
	Socket string
	// Runtime is runc (the default), gvisor, kata, or the name of a shim such
	// as io.containerd.kata-fc.v2.
	Runtime string
	// AllowOldRunc accepts a runc whose version lacks the escape fixes.
	AllowOldRunc bool
}

type tier struct {
	sandbox.Config
	runtime runtime
	lair    *lair
	client  *client.Client
	// blueprint is the part of a container's specification that all share.
	blueprint blueprint
	made      atomic.Uint64
	opened    sandbox.Undo
}

// Open connects to containerd, or starts one, and removes what dead workers left.
func Open(ctx context.Context, config sandbox.Config, options Options) (sandbox.Tier, error) {
	if config.Root == "" {
		return nil, errors.New("the container tier needs an image: run `sandfleet image build data`")
	}
	host, err := inspect(options)
	if err != nil {
		return nil, err
	}
	for _, warning := range host.warnings {
		config.Log.Warn(warning)
	}
	t := &tier{Config: config, runtime: host.runtime}
	if err := t.open(ctx, host, options.Socket); err != nil {
		return nil, errors.Join(err, t.Close())
	}
	return t, nil
}

func (t *tier) open(ctx context.Context, host host, socket string) error {
	if err := t.opened.Step("claim a folder under "+runDir, func() (err error) {
		t.lair, err = claimLair(ctx, t.Dir, t.Log)
		return err
	}, func() error { return t.lair.release() }); err != nil {
		return err
	}
	if err := t.opened.Step("install the runner", t.installRunner, t.clearDir); err != nil {
		return err
	}
	if socket == "" {
		var private *daemon
		if err := t.opened.Step("start containerd", func() (err error) {
			private, err = startDaemon(ctx, host.containerd, t.lair, t.Log)
			return err
		}, func() error { return private.stop() }); err != nil {
			return err
		}
		socket = private.socket
		// Tells an operator where to point ctr.
		if err := os.Symlink(socket, filepath.Join(t.Dir, socketName)); err != nil {
			return err
		}
	}
	if err := t.opened.Step("connect to containerd", func() (err error) {
		t.client, err = connect(ctx, socket)
		return err
	}, func() error { return errors.Join(t.sweep(), t.client.Close()) }); err != nil {
		return err
	}
	if err := t.sweep(); err != nil {
		return err
	}
	return t.runFirst(ctx)
}

// runFirst runs a container for the tier's own use. It ends at once but is
// deleted only on Close: the shared shim quits when it has no container left,
// and would take along one that was being created just then.
func (t *tier) runFirst(ctx context.Context) error {
	var first sandbox.Sandbox
	if err := t.opened.Step("start a first container", func() (err error) {
		first, err = t.create(ctx, nil)
		return err
	}, func() error { return first.Destroy() }); err != nil {
		return err
	}
	return t.opened.Step("compile the runner", func() error { return t.compileRunner(ctx, first.Conn) }, nil)
}

// connect returns a client whose calls wait out a restart of containerd.
func connect(ctx context.Context, socket string) (*client.Client, error) {
	c, err := client.New(socket, client.WithDefaultNamespace(namespace),
		client.WithCallOpts([]grpc.CallOption{grpc.WaitForReady(true)}))
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, patience/4)
	defer cancel()
	if _, err := c.Version(ctx); err != nil {
		return nil, errors.Join(fmt.Errorf("containerd does not answer at %s: %w", socket, err), c.Close())
	}
	return c, nil
}

// exchange returns the context for calls that change containerd's state. No
// caller can cancel it, because a call cut short may still take effect later.
func exchange() (context.Context, context.CancelFunc) {
	return context.WithTimeout(namespaces.WithNamespace(context.Background(), namespace), patience)
}

func (t *tier) Isolation() string { return t.runtime.isolation }

func (t *tier) Size(schema.Limits) sandbox.Size { return sandbox.Size{} }

func (t *tier) Close() error { return t.opened.Run() }
