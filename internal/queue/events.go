package queue

import (
	"bytes"
	"context"
	"encoding/json"
	"slices"

	"github.com/nats-io/nats.go"

	"github.com/sandfleet/sandfleet/internal/wire"
	"github.com/sandfleet/sandfleet/schema"
)

// Events carries a job's output to its caller while it runs. Nothing is stored.
type Events struct{ peers *peers }

// eventsHead precedes a slice of one attempt's events, which are lines of JSON.
type eventsHead struct {
	Attempt int `json:"attempt"`
}

// Send returns a feed that leads to whoever listens for the execution.
// Each slice is confirmed before the next is sent, so no program can flood
// NATS, and once the feed is closed a result cannot overtake its events.
func (e Events) Send(ctx context.Context, ref Ref, attempt int) *Feed {
	return NewFeed(ctx, func(events []schema.Event) error {
		var lines []byte
		for i, event := range events {
			event.ID, event.Attempt = ref.ID, attempt
			if line, err := wire.Marshal(event); err == nil {
				lines = append(lines, line...)
			}
			if len(lines) < e.peers.sliceBytes() && i < len(events)-1 {
				continue
			}
			for slice := range slices.Chunk(lines, e.peers.sliceBytes()) {
				data := pack(eventsHead{Attempt: attempt}, slice)
				if _, err := e.peers.request(context.WithoutCancel(ctx), ref.Tier, ref.subject("events"), data, requestTimeout); err != nil {
					return err
				}
			}
			lines = lines[:0]
		}
		return nil
	})
}

// Receive passes an execution's events to emit, numbered on through its
// attempts. stop returns once emit has had the last.
func (e Events) Receive(ctx context.Context, ref Ref, emit func(schema.Event)) (stop func(), err error) {
	r := &receiver{feed: NewFeed(ctx, func(events []schema.Event) error {
		for _, event := range events {
			emit(event)
		}
		return nil
	})}
	sub, err := e.peers.nc.Subscribe(ref.subject("events"), func(msg *nats.Msg) {
		var head eventsHead
		if slice, err := unpack(msg.Data, &head); err == nil && head.Attempt >= r.attempt {
			r.add(head.Attempt, slice)
			e.peers.answer(ref.Tier, msg, nil)
		}
	})
	if err != nil {
		r.feed.Close()
		return nil, err
	}
	return func() {
		_ = sub.Unsubscribe()
		r.feed.Close()
	}, nil
}

type receiver struct {
	feed       *Feed
	attempt    int
	base, last int64
	partial    []byte
}

func (r *receiver) add(attempt int, slice []byte) {
	if attempt > r.attempt {
		r.attempt, r.base, r.partial = attempt, r.last, nil
	}
	for piece := range bytes.Lines(slice) {
		r.partial = append(r.partial, piece...)
		if piece[len(piece)-1] != '\n' && len(r.partial) <= schema.MaxBodyBytes {
			return
		}
		// A listener that came late starts in the middle of a line.
		var event schema.Event
		if json.Unmarshal(r.partial, &event) == nil {
			event.Seq += r.base
			r.last = event.Seq
			r.feed.Push(event)
		}
		r.partial = nil
	}
}
