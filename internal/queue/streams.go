package queue

import (
	"cmp"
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
	Replicas int
	// Partitions is how many a tier is to have, if that is more than one.
	Partitions int
	ResultTTL  time.Duration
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

// PrepareTier creates a tier's streams, or brings them in line with storage. A tier that exists keeps its partitions.
func (s Streams) PrepareTier(ctx context.Context, tier schema.Tier, storage Storage) error {
	if s.store.hasAccounts() {
		if err := (Streams{s.store.account(tier)}).ensure(ctx, storage, seatsConfig()); err != nil {
			return err
		}
	}
	first, sessions := firstPartition(tier), jetstream.StreamConfig{
		Name: sessionsStream(tier), Subjects: []string{subject("sessions", tier, ">")},
		MaxMsgsPerSubject: 1, AllowMsgTTL: true,
	}
	jobs := first.jobsConfig()
	if storage.Partitions > 1 {
		jobs.Metadata = Partitioning{{Count: storage.Partitions}}.label(nil)
	}
	if err := s.ensure(ctx, storage, snapshotsConfig(tier, storage), first.resultsConfig(storage), sessions, first.inputsConfig(), jobs); err != nil {
		return err
	}
	have, err := Retry(ctx, func() (Partitioning, error) {
		_, have, err := s.store.readFirstJobs(ctx, tier)
		return have, err
	})
	if err != nil {
		return err
	}
	return s.ensurePartitions(ctx, storage, partitionsOf(tier, have.Count())[1:])
}

func (s Streams) ensurePartitions(ctx context.Context, storage Storage, partitions []partition) error {
	for _, p := range partitions {
		if err := s.ensure(ctx, storage, p.resultsConfig(storage), p.inputsConfig(), p.jobsConfig()); err != nil {
			return fmt.Errorf("%w; if NATS has users, they need `sandfleet nats-permissions --partitions %d`", err, len(partitions)+1)
		}
	}
	return nil
}

func (p partition) resultsConfig(storage Storage) jetstream.StreamConfig {
	return jetstream.StreamConfig{
		Name: p.results(), Subjects: []string{p.subject("results", ">"), p.subject("outputs", ">")},
		MaxMsgsPerSubject: 1, MaxAge: storage.ResultTTL, AllowMsgTTL: true, AllowAtomicPublish: true,
		// The server itself wakes whoever waits, and only after the write.
		RePublish: &jetstream.RePublish{Source: p.subject("results", ">"), Destination: subject("stored", p.tier, ">")},
	}
}

func (p partition) inputsConfig() jetstream.StreamConfig {
	return jetstream.StreamConfig{Name: p.inputs(), Subjects: []string{p.subject("inputs", ">")}, AllowMsgTTL: true}
}

func (p partition) jobsConfig() jetstream.StreamConfig {
	return jetstream.StreamConfig{Name: p.jobs(), Subjects: []string{p.subject("jobs", ">")}, MaxConsumers: maxLanes, AllowAtomicPublish: true}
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
		s.store.noteGroups(stream.CachedInfo().Config)
	}
	return nil
}

// groupsWrites is false with accounts, since what NATS stages of a batch counts towards no account's limit.
func (s Streams) groupsWrites(want jetstream.StreamConfig, replicas int) bool {
	return want.AllowAtomicPublish && replicas == 1 && !s.store.hasAccounts()
}

// ensureStream changes only retention, replicas, batches and a missing limit on lanes in a
// stream that exists, so that what an operator or a later release has set stays.
func (s Streams) ensureStream(ctx context.Context, storage Storage, want jetstream.StreamConfig) (jetstream.Stream, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	stream, err := s.store.js.Stream(ctx, want.Name)
	if errors.Is(err, jetstream.ErrStreamNotFound) {
		want.Replicas, want.Discard = s.replicas(storage), jetstream.DiscardNew
		want.AllowAtomicPublish = s.groupsWrites(want, want.Replicas)
		want.Metadata = withEntry(want.Metadata, "sandfleet.format", strconv.Itoa(int(Format1)))
		stream, err = s.store.js.CreateStream(ctx, want)
	}
	if err != nil {
		return nil, fmt.Errorf("create stream %s: %w", want.Name, err)
	}
	have := stream.CachedInfo().Config
	replicas := cmp.Or(storage.Replicas, have.Replicas)
	if groups := s.groupsWrites(want, replicas); have.MaxAge != want.MaxAge || have.Replicas != replicas || have.AllowAtomicPublish != groups {
		have.MaxAge, have.Duplicates, have.Replicas, have.AllowAtomicPublish = want.MaxAge, 0, replicas, groups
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
