package queue

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/sandfleet/sandfleet/schema"
)

// maxLanes takes the place of the 1,000 that NATS allows a stream with no limit of its own.
const maxLanes = 100_000

// Streams creates the streams and measures them.
type Streams struct{ store *store }

// Storage says how the streams keep their messages.
type Storage struct {
	// Replicas of zero means three on a cluster, and otherwise one.
	Replicas  int
	ResultTTL time.Duration
	// MaxBytes is what NATS can store, or zero if that is unknown.
	MaxBytes int64
}

func (s Streams) replicas(storage Storage) int {
	if storage.Replicas > 0 {
		return storage.Replicas
	}
	if s.store.nc.ConnectedClusterName() != "" {
		return 3
	}
	return 1
}

// Prepare creates the streams that all tiers share.
func (s Streams) Prepare(ctx context.Context, storage Storage) error {
	defer s.store.capacity.expire() // It cannot be sought without them.
	return s.ensure(ctx, storage,
		jetstream.StreamConfig{Name: poolsStream, Subjects: []string{"sandfleet.pools.>"}, MaxMsgsPerSubject: 1},
		jetstream.StreamConfig{Name: imagesStream, Subjects: []string{"sandfleet.images.>"}, AllowRollup: true, AllowMsgTTL: true},
		jetstream.StreamConfig{Name: notesStream, Subjects: []string{notesSubjects}, MaxMsgsPerSubject: 1, MaxAge: notesFor},
		seatsConfig())
}

func seatsConfig() jetstream.StreamConfig {
	return jetstream.StreamConfig{
		Name: seatsStream, Subjects: []string{"sandfleet.seats.>"},
		Storage: jetstream.MemoryStorage, MaxMsgsPerSubject: 1, MaxAge: Lease,
	}
}

// PrepareTier creates a tier's streams, or brings them in line with storage.
func (s Streams) PrepareTier(ctx context.Context, tier schema.Tier, storage Storage) error {
	if s.store.hasAccounts() {
		if err := (Streams{s.store.account(tier)}).ensure(ctx, storage, seatsConfig()); err != nil {
			return err
		}
	}
	return s.ensure(ctx, storage,
		snapshotsConfig(tier, storage),
		jetstream.StreamConfig{
			Name: resultsStream(tier), Subjects: []string{subject("results", tier, ">"), subject("outputs", tier, ">")},
			MaxMsgsPerSubject: 1, MaxAge: storage.ResultTTL, AllowMsgTTL: true,
			// The server itself wakes whoever waits, and only after the write.
			RePublish: &jetstream.RePublish{Source: subject("results", tier, ">"), Destination: subject("stored", tier, ">")},
		},
		jetstream.StreamConfig{
			Name: sessionsStream(tier), Subjects: []string{subject("sessions", tier, ">")},
			MaxMsgsPerSubject: 1, AllowMsgTTL: true,
		},
		jetstream.StreamConfig{Name: inputsStream(tier), Subjects: []string{subject("inputs", tier, ">")}, AllowMsgTTL: true},
		jetstream.StreamConfig{Name: jobsStream(tier), Subjects: []string{subject("jobs", tier, ">")}, MaxConsumers: maxLanes})
}

// ensure tries each stream repeatedly, since NATS drops questions about one that
// another dispatcher is just creating.
func (s Streams) ensure(ctx context.Context, storage Storage, configs ...jetstream.StreamConfig) error {
	for _, want := range configs {
		stream, err := Retry(ctx, func() (jetstream.Stream, error) { return s.ensureStream(ctx, storage, want) })
		if err != nil {
			return err
		}
		s.store.handles.Store(want.Name, stream)
	}
	return nil
}

// ensureStream changes only retention, replicas and a missing limit on lanes in a
// stream that exists, so that what an operator or a later release has set stays.
func (s Streams) ensureStream(ctx context.Context, storage Storage, want jetstream.StreamConfig) (jetstream.Stream, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	stream, err := s.store.js.Stream(ctx, want.Name)
	if errors.Is(err, jetstream.ErrStreamNotFound) {
		want.Replicas, want.Discard = s.replicas(storage), jetstream.DiscardNew
		want.Metadata = withEntry(want.Metadata, "sandfleet.format", strconv.Itoa(int(Format1)))
		stream, err = s.store.js.CreateStream(ctx, want)
	}
	if err != nil {
		return nil, fmt.Errorf("create stream %s: %w", want.Name, err)
	}
	have := stream.CachedInfo().Config
	if have.MaxAge != want.MaxAge || storage.Replicas > 0 && have.Replicas != storage.Replicas {
		have.MaxAge, have.Duplicates = want.MaxAge, 0
		if storage.Replicas > 0 {
			have.Replicas = storage.Replicas
		}
		if _, err := s.store.js.UpdateStream(ctx, have); err != nil {
			return nil, fmt.Errorf("update stream %s: %w", want.Name, err)
		}
	}
	if have.MaxConsumers <= 0 && want.MaxConsumers > 0 {
		have.MaxConsumers = want.MaxConsumers
		_, _ = s.store.js.UpdateStream(ctx, have) // Not every release of NATS lets this change.
	}
	return stream, nil
}
