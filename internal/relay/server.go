package relay

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"io"
	"slices"
	"time"

	"github.com/sandfleet/sandfleet/internal/budget"
	"github.com/sandfleet/sandfleet/internal/bulk"
	"github.com/sandfleet/sandfleet/internal/queue"
	"github.com/sandfleet/sandfleet/internal/session"
	"github.com/sandfleet/sandfleet/internal/telemetry"
	"github.com/sandfleet/sandfleet/internal/wire"
	"github.com/sandfleet/sandfleet/schema"
)

const (
	dataFrameBytes = 256 << 10
	// roomWait is less than a caller waits for the answer to a turn.
	roomWait = 15 * time.Second
)

// Host is a worker's side of its sessions.
type Host interface {
	Worker
	Open(ctx context.Context, ref queue.SessionRef, o Opening) (schema.Session, error)
	Resume(ctx context.Context, ref queue.SessionRef, o Opening) (schema.Session, error)
	List(tier schema.Tier, tenant string) []schema.Session
	ShareImage(ctx context.Context, tier schema.Tier, name string) (digest string, err error)
	// Find returns an *Absent unless the session is the worker's own.
	Find(ctx context.Context, ref queue.SessionRef) (Hosted, error)
}

// Hosted is one live session.
type Hosted interface {
	// RunStep's emit does not block.
	session.Builder
	Info() schema.Session
	Extend(ctx context.Context, to schema.Lifetimes, quota, mostMS int64) (schema.Session, error)
	Delete(ctx context.Context) error
	Pause(ctx context.Context, s Saving) (schema.Session, error)
	Snapshot(ctx context.Context, s Saving) (id string, err error)
	Rollback(ctx context.Context, o Opening) (schema.Session, error)
	// RunCell's emit, which may be nil, does not block.
	RunCell(ctx context.Context, cell Cell, emit func(schema.Event)) (schema.Result, error)
	Delivered(cell string) error
	// Use makes a call to the inside, which no snapshot overlaps.
	Use(ctx context.Context, call func(inside session.Session) error) error
	// Follow is Use for a call that waits, and so may last through snapshots. A pause or a move ends its context.
	Follow(ctx context.Context, call func(ctx context.Context, inside session.Session) error) error
	SetEgress(ctx context.Context, to schema.Egress) (schema.Session, error)
	Usage(ctx context.Context) ([]schema.Sample, error)
}

// Serve returns the handler of calls to one of a host's tiers.
func Serve(host Host, tier schema.Tier, memory *budget.Budget) queue.CallHandler {
	return func(ctx context.Context, preface queue.Preface, input io.Reader, output io.Writer) []byte {
		ctx, claim := memory.Open(ctx, preface.Tenant)
		defer claim.Close()
		c := &incoming{content: bufio.NewReader(input), output: output}
		value, err := c.serve(ctx, host, tier, preface.Bytes)
		end := frame[any]{End: true, Value: value}
		if err != nil {
			refusal, ok := errors.AsType[*schema.Error](err)
			if !ok {
				refusal = schema.Errorf(schema.CodeUnavailable, "the session's worker could not finish the call (%v); try again", err)
			}
			end = frame[any]{End: true, Error: refusal, RetryAfter: refusal.RetryAfter}
			if absent, ok := errors.AsType[*Absent](err); ok {
				end.Absent, end.Begun = true, absent.Begun
			}
		}
		return c.end(end)
	}
}

// end returns the last line, unless it is long enough to be announced and written.
// Should any of that fail, the caller reports an output with no end.
func (c *incoming) end(last frame[any]) []byte {
	encoded, _ := bulk.Encode(last)
	size := encoded.Size()
	if size <= budget.Free {
		var line bytes.Buffer
		_, _ = encoded.WriteTo(&line)
		return line.Bytes()
	}
	notice, _ := wire.Marshal(frame[none]{Next: size})
	_, _ = io.Copy(c.output, io.MultiReader(bytes.NewReader(notice), encoded.Reader()))
	return nil
}

type incoming struct {
	args
	content *bufio.Reader
	output  io.Writer
}

func (c *incoming) serve(ctx context.Context, host Host, tier schema.Tier, length int64) (any, error) {
	line, err := readLine(c.content, length, func(bytes int64) error {
		waiting, cancel := context.WithTimeout(ctx, roomWait)
		defer cancel()
		if budget.Of(ctx).Await(waiting, bytes) != nil {
			return budget.ErrSpent
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	if err := c.decode(line); err != nil {
		return nil, err
	}
	budget.Of(ctx).For(c.Tenant)
	ctx = telemetry.Continue(ctx, c.Trace)
	switch c.Op {
	case "sessions":
		return host.List(tier, c.Tenant), nil
	case "share_image":
		return host.ShareImage(ctx, tier, c.Opening.Request.Image)
	case "started":
		return host.Started(tier, c.Tenant, c.Item), nil
	case "bills":
		return host.Bills(ctx, tier), nil
	case "order":
		return nil, host.Obey(Order(c.Item))
	}
	ref, ok := queue.ParseSession(c.Tenant, c.Session)
	if !ok || ref.Tier != tier {
		return nil, NoSession(c.Session)
	}
	switch c.Op {
	case "open":
		return host.Open(ctx, ref, c.Opening)
	case "resume":
		return host.Resume(ctx, ref, c.Opening)
	}
	hosted, err := host.Find(ctx, ref)
	if err != nil {
		return nil, err
	}
	return c.session(ctx, hosted)
}

func (c *incoming) session(ctx context.Context, hosted Hosted) (value any, err error) {
	switch c.Op {
	case "get":
		return hosted.Info(), nil
	case "extend":
		return hosted.Extend(ctx, c.Lifetimes, c.Saving.Quota, c.Opening.MostLifetimeMS)
	case "delete":
		return nil, hosted.Delete(ctx)
	case "pause":
		return hosted.Pause(ctx, c.Saving)
	case "snapshot":
		return hosted.Snapshot(ctx, c.Saving)
	case "rollback":
		return hosted.Rollback(ctx, c.Opening)
	case "egress":
		return hosted.SetEgress(ctx, c.Egress)
	case "usage":
		return hosted.Usage(ctx)
	case "attach", "output", "changes", "send", "receive", "input":
		return c.follow(ctx, hosted)
	case "delivered":
		return nil, hosted.Delivered(c.Cell.ID)
	case "exec":
		return c.exec(ctx, hosted)
	case "step":
		feed := c.feed(ctx)
		defer feed.Close()
		return hosted.RunStep(ctx, c.Step, feed.Push)
	case "unpack":
		return nil, hosted.Unpack(ctx, c.Destination, c.content)
	}
	err = hosted.Use(ctx, func(inside session.Session) (err error) {
		value, err = c.inside(ctx, inside)
		return err
	})
	return value, err
}

func (c *incoming) follow(ctx context.Context, hosted Hosted) (value any, err error) {
	var cutShort bool
	err = hosted.Follow(ctx, func(ctx context.Context, inside session.Session) (err error) {
		value, err = c.inside(ctx, inside)
		cutShort = err != nil && ctx.Err() != nil
		return err
	})
	if cutShort && c.Op == "input" {
		return nil, schema.Errorf(schema.CodeConflict, "the session was paused, moved or rolled back while the command had yet to read this input, of which it may get a part")
	}
	return value, err
}

func (c *incoming) exec(ctx context.Context, hosted Hosted) (any, error) {
	if !c.Stream {
		return hosted.RunCell(ctx, c.Cell, nil)
	}
	feed := c.feed(ctx)
	defer feed.Close()
	return hosted.RunCell(ctx, c.Cell, feed.Push)
}

// feed keeps a slow caller from holding up a program.
func (c *incoming) feed(ctx context.Context) *queue.Feed {
	return queue.NewFeed(ctx, func(events []schema.Event) error {
		for _, e := range events {
			e.ID, e.Attempt = c.Cell.ID, 1
			c.emit(e)
		}
		return nil
	})
}

func (c *incoming) inside(ctx context.Context, s session.Session) (any, error) {
	path, files := string(c.Path), s.As(c.User)
	switch c.Op {
	case "put_context":
		return nil, s.PutContext(ctx, c.Context)
	case "delete_context":
		return nil, s.DeleteContext(ctx, c.Context.Name)
	case "contexts":
		return s.Contexts(ctx)
	case "write":
		if c.File != nil {
			return files.WriteWith(ctx, path, *c.File, c.content)
		}
		return files.Write(ctx, path, c.content)
	case "read":
		return nil, files.Read(ctx, path, c.Offset, c.Length, c)
	case "stat":
		return files.Stat(ctx, path)
	case "list":
		return files.List(ctx, path)
	case "mkdir":
		return nil, files.Mkdir(ctx, path)
	case "rename":
		return nil, files.Rename(ctx, path, string(c.To))
	case "remove":
		return nil, files.Remove(ctx, path)
	case "start":
		return s.Start(ctx, c.Command)
	case "input":
		return nil, s.Input(ctx, c.PID, c.Data, c.Last)
	case "signal":
		return nil, s.Signal(ctx, c.PID, c.Signal)
	case "running":
		return s.Running(ctx)
	case "attach":
		return s.Attach(ctx, c.PID, c.emit)
	case "commands":
		return s.ListCommands(ctx)
	case "output":
		return s.Output(ctx, c.PID, c.Reading)
	case "resize":
		return nil, s.Resize(ctx, c.PID, c.Size)
	case "watch":
		return s.Watch(ctx, c.Watch)
	case "changes":
		return s.Changes(ctx, c.Item, c.Reading)
	case "unwatch":
		return nil, s.Unwatch(ctx, c.Item)
	case "connect":
		return s.Connect(ctx, c.Port)
	case "send":
		return nil, s.Send(ctx, c.Item, schema.Sending{Input: schema.Input{Bytes: c.Data, Close: c.Last}, Offset: c.Offset})
	case "receive":
		return s.Receive(ctx, c.Item, c.Reading)
	case "disconnect":
		return nil, s.Disconnect(ctx, c.Item)
	}
	return nil, schema.Errorf(schema.CodeUnavailable, "the session's worker does not know the call %q; upgrade it", c.Op)
}

// emit waits for a slow caller. One that has left ends the call's context.
func (c *incoming) emit(e schema.Event) {
	if line, err := wire.Marshal(frame[none]{Event: &e}); err == nil {
		_, _ = c.output.Write(line)
	}
}

// Write sends a file's bytes.
func (c *incoming) Write(p []byte) (int, error) {
	for data := range slices.Chunk(p, dataFrameBytes) {
		line, _ := wire.Marshal(frame[none]{Bytes: len(data)})
		if _, err := c.output.Write(line); err != nil {
			return 0, err
		}
		if _, err := c.output.Write(data); err != nil {
			return 0, err
		}
	}
	return len(p), nil
}
