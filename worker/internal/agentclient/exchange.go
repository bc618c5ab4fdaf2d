package agentclient

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"google.golang.org/protobuf/proto"

	pb "github.com/sandfleet/sandfleet/worker/internal/agentproto"
)

// errBroken is wrapped by the error of a call whose connection broke, with the agent still there.
var errBroken = errors.New("the connection to the agent broke")

// exchange is one call in progress.
type exchange struct {
	*pb.Stream
	ctx     context.Context
	link    *link
	unwatch func() bool
	// client is nil while it is not yet the link's.
	client *Client
}

// begin sends a call, and with it any frames that are small or that the agent reads at once.
func (c *Client) begin(ctx context.Context, call *pb.Call, more ...proto.Message) (*exchange, error) {
	l := c.current()
	if l.IsClosed() {
		if err := c.awaitNext(ctx, l); err != nil {
			return nil, err
		}
		l = c.current()
	}
	return l.begin(ctx, c, call, more...)
}

func (l *link) begin(ctx context.Context, c *Client, call *pb.Call, more ...proto.Message) (*exchange, error) {
	x := &exchange{ctx: ctx, link: l, client: c}
	stream, err := l.Open()
	if err != nil {
		return nil, x.explain(err)
	}
	x.Stream = pb.NewStream(stream)
	x.unwatch = context.AfterFunc(ctx, func() { _ = stream.SetDeadline(pb.LongAgo) })
	if err := x.Send(append([]proto.Message{call}, more...)...); err != nil {
		x.end()
		return nil, x.explain(err)
	}
	return x, nil
}

func (x *exchange) end() {
	x.unwatch()
	_ = x.Close()
}

// explain waits to learn whether a broken connection was the agent's end, so that Done is up to date.
func (x *exchange) explain(err error) error {
	if x.ctx.Err() == nil && x.client != nil && x.link.IsClosed() && x.client.awaitNext(x.ctx, x.link) == nil {
		return fmt.Errorf("%w: %w", errBroken, err)
	}
	return cmp.Or(x.ctx.Err(), fmt.Errorf("lost the agent: %w", err))
}

// next returns the next frame, unless it is a failure.
func (x *exchange) next() (*pb.Frame, error) {
	var frame pb.Frame
	if err := x.Receive(&frame); err != nil {
		return nil, x.explain(err)
	}
	if frame.GetFailure() != nil {
		return nil, frame.Unexpected()
	}
	return &frame, nil
}

// each passes on frames until the one that says done. It fails past a count.
func (x *exchange) each(most int, take func(*pb.Frame) error) error {
	for range most + 1 {
		frame, err := x.next()
		if err != nil || frame.GetDone() != nil {
			return err
		}
		if err := take(frame); err != nil {
			return err
		}
	}
	return errors.New("the agent sent more than was asked for")
}

// weight is about the memory that it takes to keep a frame. An empty item takes two bytes to send.
func weight(frame *pb.Frame) int {
	program := frame.GetCommand().GetProgram()
	return proto.Size(frame) + 64*(len(program.GetArgs())+len(program.GetEnv())+len(frame.GetFile().GetMetadata()))
}

func only(x *exchange, err error) (*pb.Frame, error) {
	if err != nil {
		return nil, err
	}
	defer x.end()
	return x.next()
}

// ask makes a call that has one frame for an answer.
func (l *link) ask(ctx context.Context, call *pb.Call) (*pb.Frame, error) {
	return only(l.begin(ctx, nil, call))
}

// do makes a call that has nothing to say.
func (c *Client) do(ctx context.Context, call *pb.Call, more ...proto.Message) error {
	_, err := only(c.begin(ctx, call, more...))
	return err
}

// repeat is for a call that does no harm if it arrives twice.
func (c *Client) repeat(ctx context.Context, call *pb.Call) (*pb.Frame, error) {
	frame, err := only(c.begin(ctx, call))
	if errors.Is(err, errBroken) {
		return only(c.begin(ctx, call))
	}
	return frame, err
}
