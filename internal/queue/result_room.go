package queue

import (
	"context"
	"fmt"
	"strconv"
	"sync"
	"time"

	"github.com/sandfleet/sandfleet/schema"
)

const (
	// reserveKey names the metadata that says how far small results may pass the allowance.
	reserveKey = "sandfleet.reserve"
	// smallResult covers every record but those with output, so that jobs can always be ended.
	smallResult = 4 << 10
	// unmeasuredPart bounds what a process writes between two measurements, as a fraction
	// of the allowance, since the others learn of its writes only by theirs.
	unmeasuredPart = 256
	// unmeasuredAtFirst is that bound until a dispatcher has set the allowance.
	unmeasuredAtFirst = 1 << 20
)

// shareResults tells each tier, in the metadata of its results, what those and its jobs may take.
// That keeps NATS from its own limit, at which a cluster has no leaders, and so cannot even delete.
// A limit on the stream would not do: it is reserved for that stream, and deletes results when lowered.
func (s *store) shareResults(ctx context.Context, tiers []schema.Tier, whole extent) error {
	last := s.usage.Load()
	if last == nil || whole.limit <= 0 {
		return nil
	}
	for _, tier := range tiers {
		work, measured := last.work[tier]
		if !measured {
			continue
		}
		reserve := max(whole.limit/32/int64(len(tiers)), 1)
		allowance := work + (whole.limit/16*15-whole.used)/int64(len(tiers))
		step := max(reserve/4, 1)
		if err := s.label(ctx, firstPartition(tier).results(), max(allowance, 0)/step*step, reserve); err != nil {
			return err
		}
	}
	return nil
}

func (s *store) label(ctx context.Context, name string, allowance, reserve int64) error {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	stream, err := s.js.Stream(ctx, name)
	if err != nil {
		return err
	}
	config, allowed, reserved := stream.CachedInfo().Config, strconv.FormatInt(allowance, 10), strconv.FormatInt(reserve, 10)
	if config.Metadata[allowanceKey] != allowed || config.Metadata[reserveKey] != reserved {
		config.Metadata = withEntry(withEntry(config.Metadata, allowanceKey, allowed), reserveKey, reserved)
		_, err = s.js.UpdateStream(ctx, config)
	}
	return err
}

// resultRoom keeps one process's results within a tier's allowance.
type resultRoom struct {
	store *store
	tier  schema.Tier

	mu sync.Mutex
	// landed is signalled whenever a write has ended.
	landed *sync.Cond
	// reserve is zero while no dispatcher has set an allowance.
	allowance, reserve int64
	// The tier held `measured` bytes at that time. `added` have been let through since, or
	// were still arriving then. `promised` are those of the sliced results in hand.
	measured, added, arriving, promised int64
	at                                  time.Time
}

func newResultRoom(s *store, tier schema.Tier) *resultRoom {
	r := &resultRoom{store: s, tier: tier}
	r.landed = sync.NewCond(&r.mu)
	return r
}

// admit finds room for one message, and wants to hear when the write has ended.
func (r *resultRoom) admit(ctx context.Context, size int64) (arrived func(), err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	// Nobody can measure what is on its way.
	for r.reserve > 0 && size > smallResult && r.arriving > 0 && r.arriving+size > r.allowance/32 {
		r.landed.Wait()
	}
	if err := r.find(ctx, size, 0); err != nil {
		return nil, err
	}
	r.added, r.arriving = r.added+size, r.arriving+size
	return func() {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.arriving -= size
		r.landed.Broadcast()
	}, nil
}

// promise finds room for all of a result's slices, so that half-written ones do not fill the store.
func (r *resultRoom) promise(ctx context.Context, size int64) (kept func(), err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if err := r.find(ctx, size, r.promised); err != nil {
		return nil, err
	}
	r.promised += size
	return func() {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.promised -= size
	}, nil
}

func (r *resultRoom) find(ctx context.Context, size, besides int64) error {
	fits := func() bool {
		room := r.allowance - r.measured - r.added - besides
		return r.reserve == 0 || size <= room || size <= smallResult && size <= room+r.reserve
	}
	fresh := Heartbeat
	if r.reserve > 0 && r.measured < r.allowance/2 && size <= smallResult {
		fresh = Lease
	}
	unmeasured := r.allowance / unmeasuredPart
	if r.reserve == 0 {
		unmeasured = unmeasuredAtFirst
	}
	if time.Since(r.at) > fresh || r.added+size > unmeasured || !fits() {
		r.measure(ctx)
	}
	if !fits() {
		return fmt.Errorf("%w: the %s tier's jobs and results may take %d MiB", ErrFull, r.tier, r.allowance>>20)
	}
	return nil
}

// measure leaves the last figures if a stream is silent, and then holds up no more writes for a while.
func (r *resultRoom) measure(ctx context.Context) {
	if time.Until(r.at) > 0 {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, Heartbeat)
	defer cancel()
	bytes, labels, err := r.store.measureWork(ctx, r.tier)
	if err != nil {
		r.at = time.Now().Add(Heartbeat)
		return
	}
	r.allowance, _ = strconv.ParseInt(labels[allowanceKey], 10, 64)
	r.reserve, _ = strconv.ParseInt(labels[reserveKey], 10, 64)
	r.measured, r.added, r.at = bytes, r.arriving, time.Now()
}
