package queue

import (
	"context"
	"errors"
	"strconv"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/sandfleet/sandfleet/schema"
)

// tierOfSubject returns the tier in whose account a subject lies, or "" for the fleet's.
func tierOfSubject(subject string) schema.Tier {
	if api, ok := strings.CutPrefix(subject, "$JS.API."); ok {
		for token := range strings.SplitSeq(api, ".") {
			if strings.HasPrefix(token, streamPrefix) {
				return tierOfStream(token)
			}
		}
		return ""
	}
	kind, rest := kindOf(subject)
	switch kind {
	case "pools", "images", "notes", "seats", "vacated":
		return ""
	}
	tier, _, _ := strings.Cut(rest, ".")
	return schema.Tier(tier)
}

// kindOf returns the token that follows "sandfleet" in a subject, less any partition's number, and the rest.
func kindOf(subject string) (kind, rest string) {
	kind, rest, _ = strings.Cut(strings.TrimPrefix(subject, "sandfleet."), ".")
	kind, _, _ = strings.Cut(kind, "-")
	return kind, rest
}

func partitionOfSubject(subject string) partition {
	kind, _, _ := strings.Cut(strings.TrimPrefix(subject, "sandfleet."), ".")
	p := firstPartition(tierOfSubject(subject))
	if _, number, numbered := strings.Cut(kind, "-"); numbered {
		p.number, _ = strconv.Atoi(number)
	}
	return p
}

func tierOfStream(name string) schema.Tier {
	_, tier, _ := strings.Cut(strings.TrimPrefix(name, streamPrefix), "_")
	return schema.Tier(tier)
}

// links is a connection that sends each subject to its account. Only a dispatcher of a
// fleet with accounts has any but the embedded one.
type links struct {
	*nats.Conn
	tiers map[schema.Tier]*nats.Conn
}

func (l links) to(subject string) *nats.Conn {
	if len(l.tiers) > 0 {
		if nc := l.tiers[tierOfSubject(subject)]; nc != nil {
			return nc
		}
	}
	return l.Conn
}

func (l links) all(yield func(*nats.Conn) bool) {
	for _, nc := range l.tiers {
		if !yield(nc) {
			return
		}
	}
	yield(l.Conn)
}

func (l links) Publish(subject string, data []byte) error {
	return l.to(subject).Publish(subject, data)
}

func (l links) PublishMsg(msg *nats.Msg) error { return l.to(msg.Subject).PublishMsg(msg) }

func (l links) PublishRequest(subject, reply string, data []byte) error {
	return l.to(subject).PublishRequest(subject, reply, data)
}

func (l links) RequestWithContext(ctx context.Context, subject string, data []byte) (*nats.Msg, error) {
	return l.to(subject).RequestWithContext(ctx, subject, data)
}

func (l links) Subscribe(subject string, handle nats.MsgHandler) (*nats.Subscription, error) {
	return l.to(subject).Subscribe(subject, handle)
}

func (l links) QueueSubscribe(subject, group string, handle nats.MsgHandler) (*nats.Subscription, error) {
	return l.to(subject).QueueSubscribe(subject, group, handle)
}

func (l links) ChanSubscribe(subject string, into chan *nats.Msg) (*nats.Subscription, error) {
	return l.to(subject).ChanSubscribe(subject, into)
}

func (l links) IsConnected() bool {
	for nc := range l.all {
		if !nc.IsConnected() {
			return false
		}
	}
	return true
}

func (l links) FlushTimeout(limit time.Duration) (err error) {
	for nc := range l.all {
		err = errors.Join(err, nc.FlushTimeout(limit))
	}
	return err
}

func (l links) Close() {
	for nc := range l.all {
		nc.Close()
	}
}

// jetStreams is to JetStream what links is to a connection.
type jetStreams struct {
	jetstream.JetStream
	tiers map[schema.Tier]*store
}

func (j jetStreams) of(tier schema.Tier) jetstream.JetStream {
	if account := j.tiers[tier]; account != nil {
		return account.js.JetStream
	}
	return j.JetStream
}

func (j jetStreams) Stream(ctx context.Context, name string) (jetstream.Stream, error) {
	return j.of(tierOfStream(name)).Stream(ctx, name)
}

func (j jetStreams) CreateStream(ctx context.Context, config jetstream.StreamConfig) (jetstream.Stream, error) {
	return j.of(tierOfStream(config.Name)).CreateStream(ctx, config)
}

func (j jetStreams) UpdateStream(ctx context.Context, config jetstream.StreamConfig) (jetstream.Stream, error) {
	return j.of(tierOfStream(config.Name)).UpdateStream(ctx, config)
}

func (j jetStreams) PublishMsg(ctx context.Context, msg *nats.Msg, options ...jetstream.PublishOpt) (*jetstream.PubAck, error) {
	return j.of(tierOfSubject(msg.Subject)).PublishMsg(ctx, msg, options...)
}
