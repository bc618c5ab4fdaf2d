package queue

import (
	"context"

	"github.com/sandfleet/sandfleet/schema"

	"github.com/nats-io/nats.go"
)

// Pools remembers every pool that the fleet has served.
type Pools struct{ store *store }

// Served records that a worker once offered a pool. Jobs for it are accepted
// from then on, even while no worker is alive.
type Served struct {
	Pool
	// Default is set if the image was that worker's first.
	Default bool `json:"default,omitempty"`
	// Languages are those that its workers last had.
	Languages schema.LanguageSet `json:"languages,omitzero"`
}

// Oversized reports whether a record is longer than any that a sound worker leads to.
func (s Served) Oversized() bool { return len(pack(s, nil)) > 4<<10 }

// Add records a pool, after PrepareTier.
func (p Pools) Add(ctx context.Context, s Served) error {
	format := Format1
	if s.Image == AnyImage {
		format = Format4
	}
	_, err := p.store.publish(ctx, &nats.Msg{Subject: subject("pools", s.Tier, s.Token()), Data: format.pack(s, nil)})
	return err
}

// List returns the recorded pools, oldest record first.
func (p Pools) List(ctx context.Context) ([]Served, error) {
	var all []Served
	for seq := uint64(1); ; {
		msg, err := p.store.next(ctx, poolsStream, "sandfleet.pools.>", seq)
		if msg == nil {
			return all, err
		}
		var s Served
		if _, err := unpack(msg.Data, &s); err == nil {
			all = append(all, s)
		}
		seq = msg.Sequence + 1
	}
}
