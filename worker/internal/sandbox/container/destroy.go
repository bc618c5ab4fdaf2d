package container

import (
	"context"
	"errors"
	"fmt"
	"os"
	"syscall"
	"time"

	"github.com/containerd/containerd/api/services/tasks/v1"
	"github.com/containerd/containerd/v2/core/events"
	"github.com/containerd/errdefs"
	"github.com/containerd/errdefs/pkg/errgrpc"
)

// disown undoes adopt. Under runc's shim it also ends the container, since a signal
// from here is cheaper than one through containerd and needs no daemon.
func (b *box) disown() error {
	b.group.Release()
	if b.driver.runtime.kind != virtualMachine {
		err := b.first.Kill()
		b.killed = err == nil || errors.Is(err, os.ErrProcessDone)
	}
	return nil
}

func (b *box) remove() error {
	if b.first != nil {
		defer func() { _ = b.first.Release() }()
	}
	return b.driver.removeContainer(b.id, b.killed)
}

// removeContainer deletes a container in any state. killed says that its first
// process has already been sent SIGKILL.
func (d *driver) removeContainer(id string, killed bool) error {
	ctx, cancel := exchange()
	defer cancel()
	err := d.removeTask(ctx, id, killed)
	if err == nil || errdefs.IsNotFound(err) {
		err = d.client.ContainerService().Delete(ctx, id)
	}
	if err != nil && !errdefs.IsNotFound(err) {
		return fmt.Errorf("remove container %s: %w", id, err)
	}
	return nil
}

func (d *driver) removeTask(ctx context.Context, id string, killed bool) error {
	service := d.client.TaskService()
	if !killed {
		// This fails if the task has ended, or under runsc if it never started. Either can be deleted.
		_, err := service.Kill(ctx, &tasks.KillRequest{ContainerID: id, Signal: uint32(syscall.SIGKILL), All: true})
		killed = err == nil
	}
	if killed {
		d.awaitExit(ctx, id) // Delete says so if the task lives
	}
	_, err := service.Delete(ctx, &tasks.DeleteTaskRequest{ContainerID: id})
	return errgrpc.ToNative(err)
}

// awaitExit also lets the shim finish with a gVisor sandbox's exit, which it then announces. A call
// before that can stall the shim, by a second for each of the sandbox's processes on the host.
func (d *driver) awaitExit(ctx context.Context, id string) {
	const longestAnnouncing = 2 * time.Second
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	var announced <-chan *events.Envelope
	if d.runtime.kind == gVisor {
		announced, _ = d.client.Subscribe(ctx, fmt.Sprintf(`topic=="/tasks/exit",event.container_id==%q`, id))
	}
	exit, err := d.client.TaskService().Wait(ctx, &tasks.WaitRequest{ContainerID: id})
	if err == nil && announced != nil {
		select {
		case <-announced:
		case <-time.After(longestAnnouncing - time.Since(exit.ExitedAt.AsTime())): // it may have come before the subscription
		}
	}
}

// sweep removes this driver's containers, and those of any worker that has died.
func (d *driver) sweep() error {
	ctx, cancel := exchange()
	defer cancel()
	all, err := d.client.ContainerService().List(ctx, fmt.Sprintf("labels.%q", ownerLabel))
	for _, found := range all {
		if owner := found.Labels[ownerLabel]; owner == d.run.name {
			err = errors.Join(err, d.removeContainer(found.ID, false))
		} else if !ownerLives(owner) {
			if err := d.removeContainer(found.ID, false); err != nil {
				d.Log.Warn("cannot remove what a dead worker left", "error", err)
			}
		}
	}
	return err
}
