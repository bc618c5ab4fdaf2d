package container

import (
	"context"
	"errors"
	"os"
	"sync/atomic"

	"github.com/sandfleet/sandfleet/schema"
	"github.com/sandfleet/sandfleet/worker/internal/agentclient"
	pb "github.com/sandfleet/sandfleet/worker/internal/agentproto"
	"github.com/sandfleet/sandfleet/worker/internal/forkserver"
	"github.com/sandfleet/sandfleet/worker/internal/platform"
	"github.com/sandfleet/sandfleet/worker/internal/sandbox"
)

const (
	// demandForCheckpoint is more containers than an idle pool starts with.
	demandForCheckpoint = 8
	// mostFailures in a row put a checkpoint out of use.
	mostFailures = 3
	// noTemplate stands for the containers in which Python starts with each job, or not at all.
	noTemplate forkserver.Template = "none"
)

// checkpoint is a container with no disk that was saved with its template loaded, before any job had reached it.
type checkpoint struct {
	// steps make a copy. The engine's first call then forks the interpreter for the job, which draws new seeds.
	steps    copySteps
	platform *platform.Folder
	failures atomic.Int64
}

type copySteps func(context.Context, *box) []sandbox.Step

// supply is how an image's containers with one template are made: by the runtime, until there is a checkpoint.
type supply struct {
	started    atomic.Int64
	checkpoint atomic.Pointer[checkpoint]
}

func newSupplies() map[forkserver.Template]*supply {
	return map[forkserver.Template]*supply{noTemplate: {}, forkserver.Plain: {}, forkserver.Data: {}}
}

// supplyFor returns nil for containers that are never copies.
func (d *driver) supplyFor(i *image, spec sandbox.Spec) *supply {
	switch {
	case spec.Disk || d.runtime.kind == virtualMachine || spec.Size != d.Size(spec, schema.DefaultLimits()):
		return nil
	case !spec.Runtime().Forks():
		return i.supplies[noTemplate]
	}
	return i.supplies[spec.Template]
}

// copyOf returns nil if there is no checkpoint, or it could not be restored.
func (d *driver) copyOf(ctx context.Context, i *image, spec sandbox.Spec) *box {
	s := d.supplyFor(i, spec)
	if s == nil {
		return nil
	}
	from := s.checkpoint.Load()
	if from == nil {
		return nil
	}
	restoring, cancel := context.WithTimeout(ctx, exchangeTimeout)
	defer cancel()
	b := d.newBox(i, spec, d.Fault)
	b.platform, b.copied = from.platform, true
	err := b.undo.Steps(restoring, from.steps(restoring, b)...)
	if err == nil {
		from.failures.Store(0)
		return b
	}
	if ctx.Err() == nil {
		last := from.failures.Add(1) >= mostFailures
		if last {
			s.checkpoint.Store(nil)
		}
		d.Log.Warn("cannot restore a container from its checkpoint, so it starts afresh", "image", i.Stored.Name, "from_now_on", last, "error", err)
	}
	return nil
}

// noteDemand counts a container that started afresh, and has a checkpoint taken once there have been enough.
func (d *driver) noteDemand(i *image, spec sandbox.Spec) {
	if s := d.supplyFor(i, spec); s == nil || s.started.Add(1) != d.demand {
		return
	}
	i.inBackground(func(ctx context.Context) {
		if err := d.takeCheckpoint(ctx, i, spec); err != nil && ctx.Err() == nil {
			d.Log.Info("there is no checkpoint, so each container starts afresh", "image", i.Stored.Name, "reason", err)
		}
	})
}

// takeCheckpoint starts a container for that purpose alone.
func (d *driver) takeCheckpoint(ctx context.Context, i *image, spec sandbox.Spec) (err error) {
	if _, err := d.runtime.memory(); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, 5*exchangeTimeout)
	defer cancel()
	original, err := d.create(ctx, i, spec, nil, nil)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, original.Destroy()) }()
	if err := original.loadTemplate(ctx); err != nil {
		return err
	}
	dir, err := os.MkdirTemp(i.dir, "checkpoint-")
	if err != nil {
		return err
	}
	save := original.checkpointWithCRIU
	if d.runtime.kind == gVisor {
		save = original.checkpointWithRunsc
	}
	steps, err := save(ctx, dir)
	if err != nil {
		return errors.Join(err, os.RemoveAll(dir))
	}
	d.supplyFor(i, spec).checkpoint.Store(&checkpoint{steps: steps, platform: original.platform})
	return nil
}

// loadTemplate leaves no fork waiting, which would be saved and restored as a second whole interpreter.
func (b *box) loadTemplate(ctx context.Context) error {
	if !b.spec.Runtime().Forks() {
		return nil
	}
	client, err := agentclient.Connect(ctx, b.Dial)
	if err != nil {
		return err
	}
	defer client.Close()
	if err := client.Prepare(ctx, b.spec.Template); err != nil {
		return err
	}
	process, err := client.Start(ctx, &pb.Program{Args: []string{"true"}}, "", nil) // it uses up the fork even if the image lacks it
	if err == nil {
		_, err = process.Wait(ctx, &transcript{})
	}
	return err
}
