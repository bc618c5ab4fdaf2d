package natsapi

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"runtime/debug"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/micro"

	"github.com/sandfleet/sandfleet/dispatcher/internal/door"
	"github.com/sandfleet/sandfleet/internal/budget"
	"github.com/sandfleet/sandfleet/internal/wire"
	"github.com/sandfleet/sandfleet/schema"
)

// handler returns the answer to a call: a slice, or a value to send as JSON.
type handler func(c *call) (any, error)

// handlers serve the calls that carry their own body, as opposed to upload.
var handlers = map[wire.Op]handler{
	wire.OpExec:          execute,
	wire.OpSubmit:        submit,
	wire.OpBatch:         runBatch,
	wire.OpResult:        result,
	wire.OpCancel:        cancel,
	wire.OpRead:          readResult,
	wire.OpFleet:         fleet,
	wire.OpSessionCreate: createSession,
	wire.OpSessionExec:   executeCell,
	wire.OpSessionList:   listSessions,
	wire.OpSessionGet:    getSession,
	wire.OpSessionExtend: extendSession,
	wire.OpSessionDelete: deleteSession,
	wire.OpSessionWrite:  writeFile,
	wire.OpSessionRead:   readFile,
	wire.OpSessionRemove: removeFile,

	wire.OpSessionPause:    pauseSession,
	wire.OpSessionResume:   resumeSession,
	wire.OpSessionSnapshot: snapshotSession,
	wire.OpSessionFork:     forkSession,
	wire.OpSessionRollback: rollbackSession,
	wire.OpSnapshotList:    listSnapshots,
	wire.OpSnapshotGet:     getSnapshot,
	wire.OpSnapshotDelete:  deleteSnapshot,

	wire.OpSessionEgress: withBody(setEgress),
	wire.OpSessionUsage:  withBody(usage),
	wire.OpSessionPort:   withBody(port),
	wire.OpContextList:   withBody(listContexts),
	wire.OpContextDelete: withBody(deleteContext),

	wire.OpCommandStart:  withBody(startCommand),
	wire.OpCommandList:   withBody(listCommands),
	wire.OpCommandOutput: withBody(readOutput),
	wire.OpCommandInput:  withBody(sendInput),
	wire.OpCommandSignal: withBody(sendSignal),
	wire.OpCommandResize: withBody(resize),

	wire.OpWatchCreate:  withBody(createWatch),
	wire.OpWatchChanges: withBody(readChanges),
	wire.OpWatchDelete:  withBody(deleteWatch),

	wire.OpConnectionOpen:    withBody(connect),
	wire.OpConnectionSend:    withBody(send),
	wire.OpConnectionReceive: withBody(receive),
	wire.OpConnectionClose:   withBody(disconnect),

	wire.OpImageCreate: createImage,
	wire.OpImageList:   listImages,
	wire.OpImageGet:    getImage,
	wire.OpImageDelete: deleteImage,
	wire.OpImageExport: exportImage,
	wire.OpLayerGet:    getLayer,
	wire.OpLayerPut:    putLayer,
	wire.OpImageLog:    buildLog,

	wire.OpExecutionList:  withBody(listExecutions),
	wire.OpExecutionGet:   withBody(executionDetails),
	wire.OpCaller:         withBody(describeCaller),
	wire.OpUsage:          withBody(usageReport),
	wire.OpActivity:       withBody(activity),
	wire.OpWorkerCordon:   onWorker(door.Tenant.CordonWorker),
	wire.OpWorkerUncordon: onWorker(door.Tenant.UncordonWorker),
	wire.OpWorkerDrain:    onWorker(door.Tenant.DrainWorker),
}

// call is one request on its way through a handler.
type call struct {
	*server
	ctx    context.Context
	cancel context.CancelFunc
	name   string
	tenant door.Tenant
	body   []byte
	// reply and stream are where the answer and the events go. Either may be empty.
	reply, stream string
	events        wire.Sequence
}

// slice is an answer of raw bytes.
type slice struct {
	data   []byte
	header nats.Header
}

func (c *call) serve(op wire.Op, header nats.Header) {
	defer func() {
		if fault := recover(); fault != nil {
			c.log.Error("a NATS call panicked", "fault", fault, "stack", string(debug.Stack()))
			c.finish(nil, errors.New("an internal fault"))
		}
	}()
	c.finish(c.handle(op, header))
}

func (c *call) handle(op wire.Op, header nats.Header) (answer any, err error) {
	if c.stream, err = c.inboxIn(header, wire.HeaderStream); err != nil {
		return nil, err
	}
	pulse, err := c.inboxIn(header, wire.HeaderHeartbeat)
	if err != nil {
		return nil, err
	}
	if c.tenant, err = c.gate.ByName(c.name); err != nil {
		return nil, err
	}
	if !c.calls.take(c.name, maxCalls) {
		return nil, schema.Errorf(schema.CodeQueueFull, "%d calls of this tenant are open; wait for some to end", maxCalls)
	}
	defer c.calls.release(c.name)
	if !budget.Of(c.ctx).Try(int64(len(c.body))) { // It has arrived, so it cannot wait.
		return nil, budget.ErrSpent
	}
	if pulse != "" {
		go c.beat(pulse)
	}
	if op == wire.OpUpload {
		return upload(c)
	}
	if handle, ok := handlers[op]; ok {
		return handle(c)
	}
	return nil, schema.Errorf(schema.CodeNotFound, "there is no call %.100q; use upload or one of %v", op, slices.Sorted(maps.Keys(handlers)))
}

// inboxIn returns the inbox that a header names, if it names one.
func (c *call) inboxIn(header nats.Header, name string) (string, error) {
	inbox := wire.Header(header, name)
	if inbox != "" && !c.mayAnswer(c.name, inbox) {
		return "", schema.Errorf(schema.CodeForbidden, "the header %s is %.100q; use a subject under %s.", name, inbox, wire.InboxPrefix(c.name))
	}
	return inbox, nil
}

func (c *call) beat(inbox string) {
	ticker := time.NewTicker(wire.HeartbeatInterval)
	defer ticker.Stop()
	for {
		select {
		case <-ticker.C:
			_ = c.nc.Publish(inbox, nil)
		case <-c.ctx.Done():
			return
		}
	}
}

// emitter returns what publishes the call's events, or nil if it wants none.
func (c *call) emitter() func(schema.Event) {
	if c.stream == "" {
		return nil
	}
	// An event too large for a message shows as a gap; the result holds its output.
	return func(e schema.Event) { c.publishEvent(c.events.Next(e)) }
}

func (c *call) publishEvent(e any) {
	if data, err := wire.Marshal(e); err == nil {
		_ = c.nc.Publish(c.stream, data)
	}
}

// finish ends the call's stream, if it has one, and sends its answer or refusal.
func (c *call) finish(answer any, err error) {
	var msg *nats.Msg
	if cell, ok := answer.(schema.Result); ok {
		answer = door.Result{Result: cell}
	}
	if err == nil {
		msg, err = c.encode(answer)
	}
	if errors.Is(err, context.Canceled) && c.ctx.Err() != nil {
		err = context.Cause(c.ctx)
	}
	if err != nil {
		msg = refusalMsg(wire.Refusal(err))
	}
	if res, ok := answer.(door.Result); c.stream != "" && (ok || err != nil) {
		c.endStream(res.Result, msg.Data, err)
	}
	if msg.Subject = c.reply; c.reply != "" {
		if err := c.nc.PublishMsg(msg); err != nil {
			c.log.Warn("could not answer a NATS call", "error", err)
		}
	}
}

func (c *call) encode(answer any) (*nats.Msg, error) {
	if raw, ok := answer.(slice); ok {
		return &nats.Msg{Data: raw.data, Header: raw.header}, nil
	}
	// A result is still sent to a caller who has hung up.
	ctx, msg := context.WithoutCancel(c.ctx), &nats.Msg{}
	size, content, err := door.JSON(ctx, answer, 0)
	switch res, isResult := answer.(door.Result); {
	case err != nil:
	case size <= int64(c.room()):
		msg.Data = make([]byte, size)
		_, err = io.ReadFull(content, msg.Data)
	case isResult:
		msg.Data, err = c.summarize(res)
	default:
		err = schema.Errorf(schema.CodeTooLarge, "the answer is %d bytes, more than a NATS message holds; ask over HTTP", size)
	}
	return msg, err
}

// room is how many bytes fit in a message beside its headers or its event.
func (s *server) room() int {
	most := int(min(s.nc.MaxPayload(), 8<<20))
	return most - min(4096, most/2)
}

func refusalMsg(refusal *schema.Error) *nats.Msg {
	msg := &nats.Msg{Header: nats.Header{}}
	msg.Data, _ = wire.Marshal(wire.Refused{Error: refusal})
	msg.Header.Set(micro.ErrorHeader, fmt.Sprintf("%.1000s", strings.Join(strings.Fields(refusal.Message), " ")))
	msg.Header.Set(micro.ErrorCodeHeader, strconv.Itoa(refusal.Code.HTTPStatus()))
	if after := wire.RetryAfter(refusal); after != "" {
		msg.Header.Set(wire.HeaderRetryAfter, after)
	}
	return msg
}

// decode parses the call's body.
func decode[T any](c *call) (body T, err error) {
	err = schema.UnmarshalInPlace(c.body, &body)
	c.body = nil
	return body, err
}

func withBody[T any](handle func(*call, T) (any, error)) handler {
	return func(c *call) (any, error) {
		body, err := decode[T](c)
		if err != nil {
			return nil, err
		}
		return handle(c, body)
	}
}
