package mcptools

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/sandfleet/sandfleet/internal/wire"
	"github.com/sandfleet/sandfleet/schema"
)

// snapshotName marks the connection's snapshots, so that any dispatcher can find them when it closes.
func (c *Connection) snapshotName() string {
	return fmt.Sprintf("mcp-%.12x", sha256.Sum256([]byte(c.ID)))
}

func (c *Connection) snapshot(ctx context.Context, fleet Fleet, id string, _ target) (*mcp.CallToolResult, error) {
	taken, err := fleet.SnapshotSession(ctx, id, schema.SnapshotRequest{Name: c.snapshotName()})
	if err != nil {
		return nil, err
	}
	kept := "files, variables and processes"
	if !taken.MemoryKept {
		kept = "files, but not its variables or processes"
	}
	return textResult(fmt.Sprintf("Saved the sandbox's %s. The snapshot_id is %s.", kept, taken.ID)), nil
}

type rollbackArguments struct {
	SnapshotID string `json:"snapshot_id" jsonschema:"The id that snapshot_sandbox gave."`
	target
}

func rollback(ctx context.Context, fleet Fleet, id string, in rollbackArguments) (*mcp.CallToolResult, error) {
	session, err := fleet.RollbackSession(ctx, id, schema.RollbackRequest{Snapshot: in.SnapshotID})
	if err != nil {
		return nil, err
	}
	if session.MemoryKept != nil && *session.MemoryKept {
		return textResult("Files, variables and processes are as they were at the snapshot."), nil
	}
	return textResult("Files are as they were at the snapshot. All variables and processes were lost."), nil
}

func (c *Connection) deleteSnapshots(ctx context.Context) error {
	all, err := c.Fleet.ListSnapshots(ctx)
	if wire.HasCode(err, schema.CodeNotFound) { // The fleet's release has no snapshots.
		return nil
	}
	own := c.snapshotName()
	for _, s := range all {
		if s.Name == own {
			err = errors.Join(err, c.Fleet.DeleteSnapshot(ctx, s.ID))
		}
	}
	return err
}
