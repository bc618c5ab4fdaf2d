package agent

import (
	"context"
	"maps"
	"slices"
	"time"

	pb "github.com/sandfleet/sandfleet/worker/internal/agentproto"
	"github.com/sandfleet/sandfleet/worker/internal/proc"
)

func (a *Agent) shed(ctx context.Context) error {
	a.forking.Lock()
	defer a.forking.Unlock()
	if spawner, ok := a.wall.(Spawner); ok {
		return spawner.Shed(ctx)
	}
	return nil
}

// reseed makes the interpreters of a copy unlike those of its siblings. It waits for
// none of them: each hears this before its next cell.
func (a *Agent) reseed() {
	a.mu.Lock()
	kernels := slices.Collect(maps.Values(a.kernels))
	a.mu.Unlock()
	for _, kernel := range kernels {
		_ = kernel.control.SetWriteDeadline(time.Now().Add(time.Second)) // a program may have filled the socket
		_ = kernel.tell(controlReseed, nil)
		_ = kernel.control.SetWriteDeadline(time.Time{})
	}
	a.markChanged() // a fork that waits is then reseeded before its use
}

func (a *Agent) activity() *pb.Frame {
	io, runs := proc.Activity(a.wall.Root())
	return &pb.Frame{Body: &pb.Frame_Activity{Activity: &pb.Activity{Io: io, Runs: runs}}}
}
