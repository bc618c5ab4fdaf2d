package natsapi

import (
	"context"
	"crypto/rand"

	"github.com/nats-io/nats.go"

	"github.com/sandfleet/sandfleet/internal/wire"
	"github.com/sandfleet/sandfleet/schema"
)

// openSlices subscribes to a new subject for the slices of one transfer.
func (c *call) openSlices(op wire.Op) (*nats.Subscription, error) {
	if !c.transfers.take(c.name, maxTransfers) {
		return nil, schema.Errorf(schema.CodeQueueFull, "%d uploads and downloads of this tenant are open; wait for some to end", maxTransfers)
	}
	sub, err := c.nc.SubscribeSync(op.Subject(c.name) + ".slice." + rand.Text())
	if err != nil {
		c.transfers.release(c.name)
		return nil, err
	}
	_ = sub.SetPendingLimits(2, -1)
	return sub, nil
}

func (c *call) closeSlices(sub *nats.Subscription) {
	_ = sub.Unsubscribe()
	c.transfers.release(c.name)
}

// nextRequest waits for a transfer's next message, which then is the one to answer.
func (c *call) nextRequest(sub *nats.Subscription, transfer string) (*nats.Msg, error) {
	c.reply = ""
	ctx, cancel := context.WithTimeout(c.ctx, c.maxStall)
	defer cancel()
	msg, err := sub.NextMsgWithContext(ctx)
	if err != nil {
		return nil, schema.Errorf(schema.CodeUnavailable, "the %s broke off (%v); start it again", transfer, err)
	}
	if !c.mayAnswer(c.name, msg.Reply) {
		return nil, schema.Errorf(schema.CodeForbidden, "send each slice as a request with a reply subject under %s.", wire.InboxPrefix(c.name))
	}
	c.reply = msg.Reply
	return msg, nil
}
