package agentclient

import (
	"context"

	"google.golang.org/protobuf/proto"

	pb "github.com/sandfleet/sandfleet/worker/internal/agentproto"
)

// Watch gives a watch its id, and starts it.
func (c *Client) Watch(ctx context.Context, watch *pb.Watch) error {
	watch.Id = c.lastID.Add(1)
	_, err := c.askNew(ctx, interactive, &pb.Call{Op: &pb.Call_Watch{Watch: watch}})
	return err
}

// Changes returns those that a watch has from a number on, or some of them.
func (c *Client) Changes(ctx context.Context, what *pb.Read) (*pb.Changes, error) {
	answer, err := c.askNew(ctx, interactive, &pb.Call{Op: &pb.Call_Changes{Changes: what}})
	found := answer.GetChanges()
	// Each change is to have the folder's path in its own.
	if err == nil && (found == nil || proto.Size(found)+len(found.Changes)*(len(found.Folder)+1) > pb.ReadBytes) {
		return nil, answer.Unexpected()
	}
	return found, err
}

// Unwatch ends a watch.
func (c *Client) Unwatch(ctx context.Context, id uint64) error {
	_, err := c.askNew(ctx, interactive, &pb.Call{Op: &pb.Call_Unwatch{Unwatch: id}})
	return err
}

// SuspendWatches has the watches let go of the kernel, or take it up again, while programs are frozen.
func (c *Client) SuspendWatches(ctx context.Context, suspended bool) (err error) {
	if c.needs(interactive) == nil {
		_, err = c.repeat(ctx, &pb.Call{Op: &pb.Call_SuspendWatches{SuspendWatches: suspended}})
	}
	return err
}
