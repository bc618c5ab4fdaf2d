package queue

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/sandfleet/sandfleet/schema"
)

// Storage says how the streams keep their messages.
type Storage struct {
	// Replicas of zero means three on a cluster, and otherwise one.
	Replicas  int
	ResultTTL time.Duration
}

func (q *Queue) replicas(s Storage) int {
	if s.Replicas > 0 {
		return s.Replicas
	}
	if q.nc.ConnectedClusterName() != "" {
		return 3
	}
	return 1
}

// Prepare creates the streams that all tiers share.
func (q *Queue) Prepare(ctx context.Context, s Storage) error {
	return q.ensure(ctx, s,
		jetstream.StreamConfig{Name: poolsStream, Subjects: []string{"sandfleet.pools.>"}, MaxMsgsPerSubject: 1},
		jetstream.StreamConfig{
			Name: seatsStream, Subjects: []string{"sandfleet.seats.>"},
			Storage: jetstream.MemoryStorage, MaxMsgsPerSubject: 1, MaxAge: Lease,
		})
}

// PrepareTier creates a tier's streams, or brings them in line with s.
func (q *Queue) PrepareTier(ctx context.Context, tier schema.Tier, s Storage) error {
	return q.ensure(ctx, s,
		jetstream.StreamConfig{
			Name: resultsStream(tier), Subjects: []string{subject("results", tier, ">"), subject("outputs", tier, ">")},
			MaxMsgsPerSubject: 1, MaxAge: s.ResultTTL, AllowMsgTTL: true,
			// The server itself wakes whoever waits, and only after the write.
			RePublish: &jetstream.RePublish{Source: subject("results", tier, ">"), Destination: subject("stored", tier, ">")},
		},
		jetstream.StreamConfig{Name: inputsStream(tier), Subjects: []string{subject("inputs", tier, ">")}, AllowMsgTTL: true},
		jetstream.StreamConfig{Name: jobsStream(tier), Subjects: []string{subject("jobs", tier, ">")}})
}

// ensure tries each stream repeatedly, since NATS drops questions about one that
// another dispatcher is just creating.
func (q *Queue) ensure(ctx context.Context, s Storage, configs ...jetstream.StreamConfig) error {
	for _, want := range configs {
		stream, err := Persist(ctx, func() (jetstream.Stream, error) { return q.ensureStream(ctx, s, want) })
		if err != nil {
			return err
		}
		q.streams.Store(want.Name, stream)
	}
	return nil
}

// ensureStream changes only retention and replicas in a stream that exists, so
// that what an operator or a later release has set stays.
func (q *Queue) ensureStream(ctx context.Context, s Storage, want jetstream.StreamConfig) (jetstream.Stream, error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	stream, err := q.js.Stream(ctx, want.Name)
	if errors.Is(err, jetstream.ErrStreamNotFound) {
		want.Replicas, want.Discard = q.replicas(s), jetstream.DiscardNew
		want.Metadata = map[string]string{"sandfleet.format": strconv.Itoa(format)}
		stream, err = q.js.CreateStream(ctx, want)
	}
	if err != nil {
		return nil, fmt.Errorf("create stream %s: %w", want.Name, err)
	}
	have := stream.CachedInfo().Config
	if have.MaxAge != want.MaxAge || s.Replicas > 0 && have.Replicas != s.Replicas {
		have.MaxAge, have.Duplicates = want.MaxAge, 0
		if s.Replicas > 0 {
			have.Replicas = s.Replicas
		}
		if _, err := q.js.UpdateStream(ctx, have); err != nil {
			return nil, fmt.Errorf("update stream %s: %w", want.Name, err)
		}
	}
	return stream, nil
}

// Served records that a worker once offered a pool. Jobs for it are accepted
// from then on, even while no worker is alive.
type Served struct {
	Pool
	// Default is set if the image was that worker's first.
	Default bool `json:"default,omitempty"`
}

// AddServed records a pool, after PrepareTier.
func (q *Queue) AddServed(ctx context.Context, s Served) error {
	_, err := q.publish(ctx, &nats.Msg{Subject: subject("pools", s.Tier, s.Token()), Data: pack(s, nil)})
	return err
}

// Served lists the recorded pools, oldest record first.
func (q *Queue) Served(ctx context.Context) ([]Served, error) {
	var all []Served
	for seq := uint64(1); ; {
		msg, err := q.next(ctx, poolsStream, "sandfleet.pools.>", seq)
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

// Usage returns the bytes that one replica of the tiers' streams takes, and the
// account's limit on that, which is zero if it has none.
func (q *Queue) Usage(ctx context.Context, s Storage, tiers []schema.Tier) (used, limit int64, err error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	for _, tier := range tiers {
		for _, name := range []string{jobsStream(tier), inputsStream(tier), resultsStream(tier)} {
			stream, err := q.js.Stream(ctx, name)
			if err != nil {
				return 0, 0, err
			}
			used += int64(stream.CachedInfo().State.Bytes)
		}
	}
	// The account's total also has others' streams. On a cluster it is too low by
	// itself: it lags by seconds, and leaves out a server that is down.
	account, err := q.js.AccountInfo(ctx)
	if err != nil {
		return 0, 0, err
	}
	copies := int64(q.replicas(s))
	return max(used, int64(account.Store)/copies), max(account.Limits.MaxStore, 0) / copies, nil
}
