package agentclient

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/sandfleet/sandfleet/internal/budget"
	"github.com/sandfleet/sandfleet/internal/bulk"
	"github.com/sandfleet/sandfleet/schema"
	pb "github.com/sandfleet/sandfleet/worker/internal/agentproto"
)

const (
	// inlineCode and inlineStdin are how much of each goes out with the call itself.
	inlineCode, inlineStdin = 1 << 20, 32 << 10
	// mostCommands is more than a sandbox can have.
	mostCommands = 1 << 16
	// mostReadBytes bounds the events of one read, with all that they hold beside output.
	mostReadBytes = pb.ReadBytes + 64*pb.MostEntries
)

// Sink receives what a program produces, in order. None of it can be trusted.
type Sink interface {
	Stdout(data []byte)
	Stderr(data []byte)
	// Output gets nil for a value that was too large to send.
	Output(bundle []byte, lastExpression bool)
	Exception(schema.Exception)
}

// Process is a started program.
type Process struct {
	// ID names it to the agent, and PID to the sandbox's other processes.
	ID  uint64
	PID int
	// Next is the number of the first event that Wait has not passed on.
	Next uint64
	// Missed, if set, is called where the agent's log has lost events. Without it that is an error.
	Missed func()

	client *Client
	x      *exchange
}

// Start gives the program its id, and returns once it runs. Unless it is a command,
// the caller must then call Wait. A failure with no answer from the agent leaves
// it unknown whether the program began.
func (c *Client) Start(ctx context.Context, program *pb.Program, code string, stdin []byte) (*Process, error) {
	if err := c.needs(interactive); err != nil && program.Terminal != nil {
		return nil, err
	}
	program.Id = c.lastID.Add(1)
	var frames []proto.Message
	longCode := len(code) > inlineCode
	if longCode {
		// The agent of a plain sandbox reads it in this process.
		if err := budget.Of(ctx).Take(ctx, 2*int64(len(code))); err != nil {
			return nil, err
		}
		defer budget.Of(ctx).Give(2 * int64(len(code)))
	} else if frames = pb.Blob(bulk.Bytes(code)); len(stdin) <= inlineStdin {
		frames = append(frames, pb.Blob(stdin)...)
	}
	x, err := c.begin(ctx, &pb.Call{Op: &pb.Call_Run{Run: program}}, frames...)
	if err != nil {
		return nil, err
	}
	if longCode {
		if err := x.SendBlob(bytes.NewReader(bulk.Bytes(code))); err != nil {
			x.end()
			return nil, x.explain(err)
		}
	}
	if longCode || len(stdin) > inlineStdin {
		go x.SendBlob(bytes.NewReader(stdin)) //nolint:errcheck // a program need not read it all
	}
	answer, err := x.next()
	if err == nil && answer.GetStarted() == 0 {
		err = answer.Unexpected()
	}
	if err != nil || program.Mode == pb.Program_COMMAND {
		x.end()
		x = nil
	}
	if err != nil {
		return nil, err
	}
	return &Process{ID: program.Id, PID: int(answer.GetStarted()), client: c, x: x}, nil
}

// Process returns a handle on a program that is in the agent's table.
func (c *Client) Process(id uint64) *Process { return &Process{ID: id, client: c} }

// Wait passes on each of the program's events once, from Next until it ends,
// however often the connection breaks meanwhile.
func (p *Process) Wait(ctx context.Context, sink Sink) (exit *pb.Exit, err error) {
	for {
		if p.x == nil {
			p.x, err = p.client.begin(ctx, &pb.Call{Op: &pb.Call_Follow{Follow: &pb.Follow{Id: p.ID, From: p.Next}}})
		}
		if err == nil {
			exit, err = p.read(sink)
			p.x.end()
		}
		if p.x = nil; !errors.Is(err, errBroken) {
			return exit, err
		}
	}
}

func (p *Process) read(sink Sink) (*pb.Exit, error) {
	for {
		frame, err := p.x.next()
		if err != nil {
			return nil, err
		}
		event := frame.GetEvent()
		switch {
		case event == nil:
			return nil, frame.Unexpected()
		case event.Number > p.Next && p.Missed == nil:
			return nil, errors.New("the agent has lost some of the program's output")
		case event.Number > p.Next:
			p.Missed()
		}
		if p.Next = event.Number + 1; event.Exit == nil {
			pass(event, sink)
		} else if event.Exit.Fault != "" {
			return nil, fmt.Errorf("agent: %.1000s", event.Exit.Fault)
		} else {
			return event.Exit, nil
		}
	}
}

func pass(event *pb.Event, sink Sink) {
	switch event.Kind {
	case pb.Event_STDOUT:
		sink.Stdout(event.Data)
	case pb.Event_STDERR:
		sink.Stderr(event.Data)
	case pb.Event_OUTPUT, pb.Event_VALUE:
		sink.Output(event.Data, event.Kind == pb.Event_VALUE)
	case pb.Event_OVERSIZED:
		sink.Output(nil, false)
	case pb.Event_EXCEPTION:
		if fields := strings.SplitN(strings.ToValidUTF8(string(event.Data), "\uFFFD"), "\x00", 3); len(fields) == 3 {
			sink.Exception(schema.Exception{Name: fields[0], Message: fields[1], Traceback: fields[2]})
		}
	}
}

// Stop kills a program and what it started. An interpreter that keeps
// variables is interrupted instead, and killed only if that does not work.
func (p *Process) Stop(ctx context.Context) error {
	_, err := p.client.repeat(ctx, &pb.Call{Op: &pb.Call_Stop{Stop: p.ID}})
	return err
}

// Postpone moves the program's deadline, which counts from its start. If that fails, its exit may say that it was overdue.
func (p *Process) Postpone(ctx context.Context, deadline time.Duration) {
	if p.client.KeepsDeadlines() {
		_, _ = p.client.repeat(ctx, &pb.Call{Op: &pb.Call_Postpone{Postpone: &pb.Postpone{Id: p.ID, DeadlineNanos: int64(deadline)}}})
	}
}

// Signal signals a command's process group.
func (c *Client) Signal(ctx context.Context, pid, signal int) error {
	return c.do(ctx, &pb.Call{Op: &pb.Call_Signal{Signal: &pb.Signal{Pid: int32(pid), Signal: int32(signal)}}})
}

// Input writes to the standard input of a command that keeps it open.
func (c *Client) Input(ctx context.Context, pid int, data []byte, last bool) error {
	return c.do(ctx, &pb.Call{Op: &pb.Call_Input{Input: &pb.Input{Pid: int32(pid), Last: last}}}, pb.Blob(data)...)
}

// Commands lists those that run or ended lately, oldest first.
func (c *Client) Commands(ctx context.Context) (list []*pb.Command, err error) {
	x, err := c.begin(ctx, &pb.Call{Op: &pb.Call_Commands{Commands: &pb.Empty{}}})
	if err != nil {
		return nil, err
	}
	defer x.end()
	room := schema.MaxBodyBytes
	err = x.each(mostCommands, func(frame *pb.Frame) error {
		if room -= weight(frame); room < 0 || frame.GetCommand().GetProgram() == nil {
			return frame.Unexpected()
		}
		list = append(list, frame.GetCommand())
		return nil
	})
	return list, err
}

// Resize changes the size of a command's terminal.
func (c *Client) Resize(ctx context.Context, pid int, size *pb.TerminalSize) error {
	_, err := c.askNew(ctx, interactive, &pb.Call{Op: &pb.Call_Resize{Resize: &pb.Resize{Pid: int32(pid), Size: size}}})
	return err
}

// Output returns the events that a command has from a number on, or some of them.
func (c *Client) Output(ctx context.Context, what *pb.Read) (events []*pb.Event, err error) {
	if err := c.needs(interactive); err != nil {
		return nil, err
	}
	x, err := c.begin(ctx, &pb.Call{Op: &pb.Call_Output{Output: what}})
	if err != nil {
		return nil, err
	}
	defer x.end()
	room, whole := pb.ReadBytes, mostReadBytes
	err = x.each(pb.MostEntries, func(frame *pb.Frame) error {
		if room, whole = room-len(frame.GetEvent().GetData()), whole-proto.Size(frame); room < 0 || whole < 0 || frame.GetEvent() == nil {
			return frame.Unexpected()
		}
		events = append(events, frame.GetEvent())
		return nil
	})
	return events, err
}
