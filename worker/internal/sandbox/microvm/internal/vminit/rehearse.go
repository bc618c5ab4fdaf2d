package vminit

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"

	"github.com/sandfleet/sandfleet/schema"
	"github.com/sandfleet/sandfleet/worker/internal/agent"
	"github.com/sandfleet/sandfleet/worker/internal/agentclient"
	pb "github.com/sandfleet/sandfleet/worker/internal/agentproto"
	"github.com/sandfleet/sandfleet/worker/internal/forkserver"
)

// rehearse runs a job in a sandbox of its own. What init and the kernel build
// or read on first use is then in the snapshot, and no copy has to.
func (g *guest) rehearse(ctx context.Context) (err error) {
	box, err := g.host.NewPlain(ctx, g.image)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, box.Destroy()) }()
	meter, err := reach(ctx, func(conn io.ReadWriteCloser) { agent.ServeMeter(conn, box) })
	if err != nil {
		return err
	}
	defer meter.Close()
	client, err := reach(ctx, box.Serve)
	if err != nil {
		return err
	}
	defer client.Close()
	if err := errors.Join(client.Prepare(ctx, forkserver.Plain), meter.Limit(ctx, schema.DefaultLimits())); err != nil {
		return err
	}
	process, err := client.Start(ctx, &pb.Program{Mode: pb.Program_SCRIPT, Language: string(schema.Python)}, "print(1)", nil)
	if err == nil {
		_, err = process.Wait(ctx, unheard{})
	}
	if err != nil {
		return fmt.Errorf("rehearse a job: %w", err)
	}
	_, err = meter.Count(ctx)
	return err
}

func reach(ctx context.Context, serve func(io.ReadWriteCloser)) (*agentclient.Client, error) {
	return agentclient.Connect(ctx, func(context.Context) (pb.Mux, error) {
		ours, theirs := net.Pipe()
		go serve(theirs)
		return pb.HostSession(ours), nil
	})
}

type unheard struct{}

func (unheard) Stdout([]byte)              {}
func (unheard) Stderr([]byte)              {}
func (unheard) Output([]byte, bool)        {}
func (unheard) Exception(schema.Exception) {}
