package queue

import (
	"context"
	"errors"
	"fmt"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/sandfleet/sandfleet/schema"
)

// usage is one measurement of the store, in bytes of one replica.
type usage struct {
	// work holds what each tier's jobs and results take.
	work map[schema.Tier]int64
	// accounts holds each tier's, if it has one.
	accounts map[schema.Tier]extent
}

// extent has a limit of zero if none is known.
type extent struct{ used, limit int64 }

// Usage returns the bytes that one replica of the tiers' streams takes, and NATS's
// limit on that, which is zero if it is unknown.
func (s Streams) Usage(ctx context.Context, storage Storage, tiers []schema.Tier) (used, limit int64, err error) {
	now, copies := usage{work: map[schema.Tier]int64{}, accounts: map[schema.Tier]extent{}}, int64(s.replicas(storage))
	var unreserved int64
	if !s.store.hasAccounts() {
		unreserved = s.store.capacity.unreserved(ctx, s.store)
	}
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	for _, tier := range tiers {
		work, rest, err := s.measure(ctx, tier)
		if err != nil {
			return 0, 0, err
		}
		own := extent{used: work + rest}
		if s.store.hasAccounts() {
			if own, err = s.store.account(tier).extent(ctx, own.used, copies, 0); err != nil {
				return 0, 0, err
			}
			now.accounts[tier] = own
		}
		// What one account holds beyond the point of refusal is not to count against the others.
		now.work[tier], used, limit = work, used+own.used, limit+max(own.limit, own.used/3*4)
	}
	if !s.store.hasAccounts() {
		whole, err := s.store.extent(ctx, used, copies, unreserved)
		if err != nil {
			return 0, 0, err
		}
		used, limit = whole.used, whole.limit
	}
	s.store.usage.Store(&now)
	return used, limit, nil
}

func (s Streams) measure(ctx context.Context, tier schema.Tier) (work, rest int64, err error) {
	if work, _, err = s.store.measureWork(ctx, tier); err != nil {
		return 0, 0, err
	}
	// A dispatcher of an earlier release makes a tier without these streams.
	for _, name := range []string{snapshotsStream(tier), sessionsStream(tier)} {
		stream, err := s.store.js.Stream(ctx, name)
		if err == nil {
			rest += int64(stream.CachedInfo().State.Bytes)
		} else if !errors.Is(err, jetstream.ErrStreamNotFound) {
			return 0, 0, err
		}
	}
	return work, rest, nil
}

// measureWork returns what a tier's jobs and results take, and the metadata of its first results.
func (s *store) measureWork(ctx context.Context, tier schema.Tier) (bytes int64, labels map[string]string, err error) {
	partitions, err := s.partitions(ctx, tier)
	if err != nil {
		return 0, nil, err
	}
	sizes, err := onEach(partitions, func(p partition) (size int64, _ error) {
		for _, name := range p.streams() {
			stream, err := s.js.Stream(ctx, name)
			if s.lostInAccount(err) {
				continue
			} else if err != nil {
				return 0, err
			}
			s.noteGroups(stream.CachedInfo().Config)
			if size += int64(stream.CachedInfo().State.Bytes); name == firstPartition(tier).results() {
				labels = stream.CachedInfo().Config.Metadata
			}
		}
		return size, nil
	})
	for _, size := range sizes {
		bytes += size
	}
	return bytes, labels, err
}

// extent measures the store's account, whose total also has others' streams. On a cluster
// that is too low by itself: it lags by seconds, and leaves out a server that is down.
func (s *store) extent(ctx context.Context, counted, copies, unreserved int64) (extent, error) {
	account, err := s.js.AccountInfo(ctx)
	if err != nil {
		return extent{}, err
	}
	e := extent{used: max(counted, int64(account.Store)/copies), limit: max(account.Limits.MaxStore, 0) / copies}
	if server := unreserved + int64(account.ReservedStore)/copies; unreserved > 0 && (e.limit == 0 || server < e.limit) {
		e.limit = server
	}
	return e, nil
}

// Refusal says why a tier's lanes can take no job, as far as Usage and Check have found.
// An account keeps its last quarter for results, as the whole store does.
func (l Lanes) Refusal(tier schema.Tier) error {
	if last := l.store.usage.Load(); last != nil {
		if own := last.accounts[tier]; own.limit > 0 && own.used > own.limit/4*3 {
			return fmt.Errorf("%w for the %s tier", ErrFull, tier)
		}
	}
	if stuck, ok := l.store.stuck.Load(tier); ok && stuck.(stuckStream).connection == l.store.Connections() {
		return stuck.(stuckStream)
	}
	return nil
}
