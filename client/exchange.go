package client

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/micro"

	"github.com/sandfleet/sandfleet/internal/wire"
	"github.com/sandfleet/sandfleet/schema"
)

// silence is how long without a heartbeat it takes to give a dispatcher up.
const silence = 5 * wire.HeartbeatInterval

// exchange is the NATS messages of one call. Replies, events and heartbeats
// share one subscription, which keeps them in order.
type exchange struct {
	*natsTransport
	ctx   context.Context
	inbox string
	sub   *nats.Subscription
	emit  func(schema.Event)
	// pending is true while a dispatcher may be at work on the call.
	pending bool
}

const replyToken, eventToken, pulseToken = ".reply", ".event", ".pulse"

func (t *natsTransport) begin(ctx context.Context, emit func(schema.Event)) (*exchange, error) {
	inbox := t.nc.NewInbox()
	sub, err := t.nc.SubscribeSync(inbox + ".*")
	if err != nil {
		return nil, err
	}
	_ = sub.SetPendingLimits(-1, -1) // A slow emit must not cost the reply.
	return &exchange{natsTransport: t, ctx: ctx, inbox: inbox, sub: sub, emit: emit}, nil
}

// end is to NATS what hanging up is to HTTP.
func (x *exchange) end() {
	_ = x.sub.Unsubscribe()
	if x.pending {
		_ = x.nc.PublishRequest(wire.OpAbandon.Subject(x.tenant), x.inbox+replyToken, nil)
	}
}

// call sends a request to any one dispatcher.
func (x *exchange) call(op wire.Op, body []byte) (*nats.Msg, error) {
	header := nats.Header{wire.HeaderHeartbeat: {x.inbox + pulseToken}}
	if x.emit != nil {
		header.Set(wire.HeaderStream, x.inbox+eventToken)
	}
	for name, value := range wire.TraceHeaders(x.ctx) {
		header.Set(name, value)
	}
	return x.request(&nats.Msg{Subject: op.Subject(x.tenant), Header: header, Data: body})
}

func (x *exchange) request(msg *nats.Msg) (*nats.Msg, error) {
	if err := x.ctx.Err(); err != nil {
		return nil, err
	}
	msg.Reply = x.inbox + replyToken
	if err := x.nc.PublishMsg(msg); err != nil {
		return nil, &linkError{fmt.Errorf("send to NATS: %w", err), true}
	}
	x.pending = true
	for {
		got, err := x.next()
		if err != nil {
			return nil, err
		}
		switch got.Subject[len(x.inbox):] {
		case eventToken:
			var e schema.Event
			if json.Unmarshal(got.Data, &e) == nil && (e.Index != nil || e.Result == nil && e.Error == nil) && x.emit != nil {
				x.emit(e)
			}
		case replyToken:
			x.pending = false
			return got, refusalIn(got)
		}
	}
}

func (x *exchange) next() (*nats.Msg, error) {
	ctx, cancel := context.WithTimeout(x.ctx, silence)
	defer cancel()
	msg, err := x.sub.NextMsgWithContext(ctx)
	switch {
	case err == nil:
		return msg, nil
	case x.ctx.Err() != nil:
		return nil, x.ctx.Err()
	case errors.Is(err, nats.ErrNoResponders):
		return nil, &linkError{fmt.Errorf("no dispatcher is connected to this NATS server; start one: %w", err), true}
	case errors.Is(err, nats.ErrPermissionViolation):
		return nil, schema.Errorf(schema.CodeForbidden, "these NATS credentials may not act as the tenant %q: %v", x.tenant, err)
	case ctx.Err() != nil:
		err = fmt.Errorf("the dispatcher was silent for %v, so it or NATS may be down", silence)
	}
	return nil, &linkError{err: err}
}

func refusalIn(reply *nats.Msg) error {
	if reply.Header.Get(micro.ErrorCodeHeader) == "" {
		return nil
	}
	if refusal := parseRefusal(reply.Data, reply.Header); refusal != nil {
		return refusal
	}
	return fmt.Errorf("a service other than Sandfleet answered: %q", reply.Header.Get(micro.ErrorHeader))
}
