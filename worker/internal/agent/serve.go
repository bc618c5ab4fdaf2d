package agent

import (
	"context"
	"errors"
	"fmt"
	"io"
	"sync"
	"syscall"

	"github.com/sandfleet/sandfleet/schema"
	pb "github.com/sandfleet/sandfleet/worker/internal/agentproto"
	"github.com/sandfleet/sandfleet/worker/internal/forkserver"
	"github.com/sandfleet/sandfleet/worker/internal/meter"
	"github.com/sandfleet/sandfleet/worker/internal/thread"
)

var errNoRoot = schema.Errorf(schema.CodeForbidden, "root is not allowed in this sandbox; the operator decides that with allow_root")

// call is one call in progress. Its context ends with its connection.
type call struct {
	*pb.Call
	*pb.Stream
	ctx context.Context
	mux pb.Mux
}

// handler returns a call's last frame, or nil if it has said all.
type handler func(call) (*pb.Frame, error)

// Serve answers the calls of one connection until it ends. Programs run on.
func (a *Agent) Serve(conn io.ReadWriteCloser) { a.ServeMux(pb.AgentSession(conn)) }

// ServeMux is Serve for a connection that has its streams already.
func (a *Agent) ServeMux(mux pb.Mux) {
	a.mu.Lock()
	open := a.life.Err() == nil
	if open {
		a.work.Add(1)
		defer a.work.Done()
	}
	a.mu.Unlock()
	if !open {
		_ = mux.Close()
		return
	}
	serve(a.life, mux, &a.work, a.handle)
}

// handle does not let the remains of a sandbox that has ended answer for it.
func (a *Agent) handle(c call) (*pb.Frame, error) {
	last, err := a.dispatch(c)
	_, refused := errors.AsType[*schema.Error](err)
	if wall, ok := a.wall.(Outside); ok && (refused || c.GetFile() != nil) {
		if fallen := wall.Fallen(); fallen != nil {
			return nil, fallen
		}
	}
	return last, err
}

// ServeMeter is Serve for a meter alone.
func ServeMeter(conn io.ReadWriteCloser, m meter.Controller) {
	serve(context.Background(), pb.AgentSession(conn), &sync.WaitGroup{}, func(c call) (*pb.Frame, error) { return measure(c, m) })
}

func serve(ctx context.Context, mux pb.Mux, work *sync.WaitGroup, handle handler) {
	defer mux.Close()
	defer context.AfterFunc(ctx, func() { _ = mux.Close() })()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	for {
		stream, err := mux.Accept()
		if err != nil {
			return
		}
		work.Go(func() { answer(call{&pb.Call{}, pb.NewStream(stream), ctx, mux}, handle) })
	}
}

func answer(c call, handle handler) {
	thread.GrowStack()
	defer c.Close()
	if c.Receive(c.Call) != nil {
		return
	}
	if c.GetHello() != nil {
		handle = greet
	}
	last, err := handle(c)
	if err != nil {
		last = pb.Fail(err)
	}
	if last != nil {
		_ = c.Send(last)
	}
	// The host may still be sending, and hangs up once it has read the answer.
	c.awaitHangUp()
}

func (c call) awaitHangUp() {
	for scrap := make([]byte, 512); ; {
		if _, err := c.Read(scrap); err != nil {
			return
		}
	}
}

func greet(call) (*pb.Frame, error) {
	return &pb.Frame{Body: &pb.Frame_Hello{Hello: &pb.Hello{Version: pb.Version}}}, nil
}

func (a *Agent) dispatch(c call) (*pb.Frame, error) {
	switch op := c.Op.(type) {
	case *pb.Call_Prepare:
		return pb.Done(), a.Prepare(c.ctx, forkserver.Template(op.Prepare))
	case *pb.Call_Reset_:
		return pb.Done(), a.reset(c.ctx)
	case *pb.Call_Proxy:
		return a.proxy(c, op.Proxy.GetCa())
	case *pb.Call_Connect:
		return nil, a.connect(c, op.Connect)
	case *pb.Call_Run:
		return nil, a.run(c, op.Run)
	case *pb.Call_Follow:
		return nil, a.resume(c, op.Follow)
	case *pb.Call_Stop:
		a.stop(op.Stop)
		return pb.Done(), nil
	case *pb.Call_Postpone:
		a.postpone(op.Postpone)
		return pb.Done(), nil
	case *pb.Call_Signal:
		return pb.Done(), a.signal(int(op.Signal.Pid), syscall.Signal(op.Signal.Signal))
	case *pb.Call_Input:
		return pb.Done(), a.input(int(op.Input.Pid), c.ReadBlob(), op.Input.Last)
	case *pb.Call_Forget:
		a.forgetContext(op.Forget)
		return pb.Done(), nil
	case *pb.Call_Commands:
		return pb.Done(), a.listCommands(c)
	case *pb.Call_File:
		return a.serveFile(c, op.File)
	case *pb.Call_Unpack:
		return pb.Done(), a.unpack(op.Unpack, c.ReadBlob())
	case *pb.Call_Shed:
		return pb.Done(), a.shed(c.ctx)
	case *pb.Call_Reseed:
		a.reseed()
		return pb.Done(), nil
	case *pb.Call_Activity:
		return a.activity(), nil
	case *pb.Call_Resize:
		return pb.Done(), a.resize(int(op.Resize.Pid), op.Resize.Size)
	case *pb.Call_Output:
		return pb.Done(), a.output(c, op.Output)
	case *pb.Call_Tunnel:
		return nil, a.tunnel(c, uint16(op.Tunnel))
	case *pb.Call_Watch:
		return pb.Done(), a.watch(op.Watch)
	case *pb.Call_Changes:
		return a.changes(c.ctx, op.Changes)
	case *pb.Call_Unwatch:
		return pb.Done(), a.unwatch(op.Unwatch)
	case *pb.Call_SuspendWatches:
		a.suspendWatches(op.SuspendWatches)
		return pb.Done(), nil
	case *pb.Call_Usage:
		return a.usage(), nil
	}
	if m, ok := a.wall.(meter.Controller); ok {
		return measure(c, m)
	}
	return nil, errors.New("this agent is too old for that call, or does not meter its sandbox")
}

func measure(c call, m meter.Controller) (*pb.Frame, error) {
	switch op := c.Op.(type) {
	case *pb.Call_Limit:
		l := op.Limit
		return pb.Done(), m.Limit(c.ctx, schema.Limits{CPUs: l.Cpus, MemoryMB: l.MemoryMb, Processes: l.Processes, DiskMB: l.DiskMb})
	case *pb.Call_Count:
		n, err := m.Count(c.ctx)
		return &pb.Frame{Body: &pb.Frame_Counters{Counters: &pb.Counters{CpuNanos: n.CPUNanos, PeakBytes: n.PeakBytes, OomKills: n.OOMKills}}}, err
	case *pb.Call_Freeze:
		return pb.Done(), m.Freeze(c.ctx, op.Freeze)
	}
	return nil, fmt.Errorf("this agent does not know the call %T", c.Op)
}
