package agentclient

import (
	"context"
	"net"

	"github.com/sandfleet/sandfleet/schema"
	pb "github.com/sandfleet/sandfleet/worker/internal/agentproto"
	"github.com/sandfleet/sandfleet/worker/internal/forkserver"
	"github.com/sandfleet/sandfleet/worker/internal/meter"
)

// Prepare has a fork of the template wait, with fresh random seeds, for the next program.
func (c *Client) Prepare(ctx context.Context, template forkserver.Template) error {
	_, err := c.repeat(ctx, &pb.Call{Op: &pb.Call_Prepare{Prepare: string(template)}})
	return err
}

// Reset kills every program, deletes every file and prepares the template again.
// It is for a sandbox without a disk.
func (c *Client) Reset(ctx context.Context) error {
	return c.do(ctx, &pb.Call{Op: &pb.Call_Reset_{Reset_: &pb.Empty{}}})
}

// Forget ends the interpreters of a context, if it has any.
func (c *Client) Forget(ctx context.Context, name string) error {
	return c.do(ctx, &pb.Call{Op: &pb.Call_Forget{Forget: name}})
}

// Shed ends the sandbox's templates, to keep them out of a snapshot.
func (c *Client) Shed(ctx context.Context) error {
	_, err := c.repeat(ctx, &pb.Call{Op: &pb.Call_Shed{Shed: &pb.Empty{}}})
	return err
}

// Reseed has every interpreter draw new seeds before its next cell.
func (c *Client) Reseed(ctx context.Context) error {
	_, err := c.repeat(ctx, &pb.Call{Op: &pb.Call_Reseed{Reseed: &pb.Empty{}}})
	return err
}

// Activity returns what stays the same for as long as no program does anything.
func (c *Client) Activity(ctx context.Context) (*pb.Activity, error) {
	answer, err := c.repeat(ctx, &pb.Call{Op: &pb.Call_Activity{Activity: &pb.Empty{}}})
	return answer.GetActivity(), err
}

// Limit implements meter.Meter, for a sandbox that is metered from within.
func (c *Client) Limit(ctx context.Context, l schema.Limits) error {
	_, err := c.repeat(ctx, &pb.Call{Op: &pb.Call_Limit{Limit: &pb.Limits{Cpus: l.CPUs, MemoryMb: l.MemoryMB, Processes: l.Processes, DiskMb: l.DiskMB}}})
	return err
}

// Count implements meter.Meter likewise.
func (c *Client) Count(ctx context.Context) (meter.Counters, error) {
	answer, err := c.repeat(ctx, &pb.Call{Op: &pb.Call_Count{Count: &pb.Empty{}}})
	n := answer.GetCounters()
	return meter.Counters{CPUNanos: n.GetCpuNanos(), PeakBytes: n.GetPeakBytes(), OOMKills: n.GetOomKills()}, err
}

// Freeze implements meter.Freezer likewise.
func (c *Client) Freeze(ctx context.Context, frozen bool) error {
	_, err := c.repeat(ctx, &pb.Call{Op: &pb.Call_Freeze{Freeze: frozen}})
	return err
}

// Proxy opens a proxy port in the sandbox, and passes each connection to serve
// until the client closes. It returns the variables that point programs there.
func (c *Client) Proxy(ctx context.Context, ca []byte, serve func(net.Conn)) (env map[string]string, err error) {
	p := &proxy{ca, serve}
	c.mu.Lock()
	c.proxy = p
	c.mu.Unlock()
	return c.current().openProxy(ctx, p)
}

func (l *link) openProxy(ctx context.Context, p *proxy) (env map[string]string, err error) {
	go func() {
		for {
			stream, err := l.Accept()
			if err != nil {
				return
			}
			go p.serve(stream)
		}
	}()
	answer, err := l.ask(ctx, &pb.Call{Op: &pb.Call_Proxy{Proxy: &pb.Proxy{Ca: p.ca}}})
	return answer.GetProxy().GetEnv(), err
}

// Usage returns what the sandbox's programs hold now.
func (c *Client) Usage(ctx context.Context) (*pb.Usage, error) {
	answer, err := c.askNew(ctx, interactive, &pb.Call{Op: &pb.Call_Usage{Usage: &pb.Empty{}}})
	return answer.GetUsage(), err
}
