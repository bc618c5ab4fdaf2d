package main

import (
	"context"
	"crypto/rand"
	"errors"
	"io"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/spf13/cobra"

	"github.com/sandfleet/sandfleet/client"
	"github.com/sandfleet/sandfleet/internal/mcptools"
	"github.com/sandfleet/sandfleet/schema"
)

const mcpCleanupTimeout = 5 * time.Second

func mcpCommand() *cobra.Command {
	var sandbox schema.SessionRequest
	cmd := &cobra.Command{
		Use:   "mcp",
		Short: "Give an MCP client a sandbox, over stdin and stdout",
		Long: `Give an MCP client a sandbox, over stdin and stdout.

The sandbox runs on the fleet at SANDFLEET_URL, with the key in SANDFLEET_API_KEY.
With no address set, it runs on a throwaway fleet inside this process.
It is destroyed when the client leaves, along with the snapshots that the client took.`,
		Example: `  {"mcpServers": {"sandfleet": {"command": "sandfleet", "args": ["mcp"]}}}`,
		Args:    cobra.NoArgs,
		RunE:    func(cmd *cobra.Command, _ []string) error { return serveMCP(cmd.Context(), sandbox) },
	}
	flags := cmd.Flags()
	flags.StringVar((*string)(&sandbox.Tier), "tier", "", "isolation: process, container or microvm (default: the fleet's)")
	flags.StringVar(&sandbox.Image, "image", "", "image to run in (default: the fleet's)")
	flags.StringVar(&sandbox.Network, "network", "", "network profile that the operator granted (default: no network)")
	flags.Int64Var(&sandbox.Limits.MemoryMB, "memory-mb", 0, "memory of the sandbox in MiB (default: the fleet's)")
	flags.Int64Var(&sandbox.Limits.DiskMB, "disk-mb", 0, "space for its files in MiB (default: the fleet's)")
	return cmd
}

func serveMCP(ctx context.Context, sandbox schema.SessionRequest) error {
	if err := sandbox.Validate(); err != nil {
		return err
	}
	fleet, release, err := connect(ctx, sandbox.Tier, sandbox.Image)
	if err != nil {
		return err
	}
	defer release()

	connection := &mcptools.Connection{Fleet: mcpFleet{fleet}, ID: rand.Text(), Sandbox: sandbox}
	server := mcptools.NewServer(connection)
	server.AddReceivingMiddleware(mcptools.EndWith(ctx))
	if err = server.Run(ctx, &mcp.StdioTransport{}); ctx.Err() != nil || errors.Is(err, io.EOF) {
		err = nil
	}
	cleanup, cancel := context.WithTimeout(context.WithoutCancel(ctx), mcpCleanupTimeout)
	defer cancel()
	return errors.Join(err, connection.Close(cleanup))
}

// mcpFleet is a client in the form that the tools take.
type mcpFleet struct{ client *client.Client }

func (f mcpFleet) CreateSession(ctx context.Context, req schema.SessionRequest) (schema.Session, error) {
	session, err := f.client.CreateSession(ctx, req)
	if err != nil {
		return schema.Session{}, err
	}
	return schema.Session{ID: session.ID()}, nil
}

func (f mcpFleet) GetSession(ctx context.Context, id string) (schema.Session, error) {
	return f.client.Session(id).Info(ctx)
}

func (f mcpFleet) ListSessions(ctx context.Context) ([]schema.Session, error) {
	return f.client.Sessions(ctx)
}

func (f mcpFleet) DeleteSession(ctx context.Context, id string) error {
	return f.client.Session(id).Delete(ctx)
}

func (f mcpFleet) SnapshotSession(ctx context.Context, id string, req schema.SnapshotRequest) (schema.Snapshot, error) {
	return f.client.Session(id).Snapshot(ctx, req)
}

func (f mcpFleet) RollbackSession(ctx context.Context, id string, req schema.RollbackRequest) (schema.Session, error) {
	return f.client.Session(id).Rollback(ctx, req.Snapshot)
}

func (f mcpFleet) ListSnapshots(ctx context.Context) ([]schema.Snapshot, error) {
	return f.client.Snapshots(ctx)
}

func (f mcpFleet) DeleteSnapshot(ctx context.Context, id string) error {
	return f.client.DeleteSnapshot(ctx, id)
}

func (f mcpFleet) Exec(ctx context.Context, id string, cell schema.Request) (schema.Result, error) {
	return f.client.Session(id).Run(ctx, cell)
}

func (f mcpFleet) Write(ctx context.Context, id string, user schema.User, path string, content io.Reader) (schema.FileInfo, error) {
	return f.client.Session(id).As(user).Upload(ctx, path, content)
}

func (f mcpFleet) Read(ctx context.Context, id string, user schema.User, path string, w io.Writer) error {
	return f.client.Session(id).As(user).Download(ctx, path, w)
}
