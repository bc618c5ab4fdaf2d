package queue

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"strconv"
	"sync"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/sandfleet/sandfleet/internal/snapshot"
	"github.com/sandfleet/sandfleet/schema"
)

const (
	// allowanceKey names the stream's metadata that says how many bytes it may hold.
	// A limit of NATS's own would refuse leases too, and delete chunks when lowered.
	allowanceKey = "sandfleet.allowance"
	// blindBudget is what snapshots may take of a store whose size nobody has stated.
	blindBudget = 10 << 30
	// roomSteps is how finely space is measured and shared out.
	roomSteps = 64
	// objectOverhead is about what an object takes in the store besides its bytes.
	objectOverhead = 1 << 10
)

func snapshotsConfig(tier schema.Tier, storage Storage) jetstream.StreamConfig {
	// Until Share knows better, every tier may come into use.
	first := snapshotBudget(0, storage.MaxBytes) / int64(len(schema.Tiers()))
	return jetstream.StreamConfig{
		Name: snapshotsStream(tier), Subjects: []string{subject("snapshots", tier, "*.*.*.*")}, AllowDirect: true, AllowRollup: true,
		Metadata: map[string]string{allowanceKey: strconv.FormatInt(first, 10)},
	}
}

// snapshotBudget is at most half the store, and none of the last quarter, which
// is for the results of accepted jobs.
func snapshotBudget(others, limit int64) int64 {
	if limit <= 0 {
		return blindBudget
	}
	return max(min(limit/2, limit/4*3-others), 0)
}

// Share divides the space for snapshots, and that for results, among the tiers in use. A dispatcher
// calls it often, after Usage, with what the whole store holds and may hold, or zero if that is unknown.
func (s *Snapshots) Share(ctx context.Context, tiers []schema.Tier, used, limit int64) (err error) {
	within := func(tiers []schema.Tier, e extent) {
		err = errors.Join(err, s.store.shareResults(ctx, tiers, e), s.share(ctx, tiers, e.used, e.limit))
	}
	if !s.store.hasAccounts() {
		within(tiers, extent{used, limit})
	} else if last := s.store.usage.Load(); last != nil {
		for tier, own := range last.accounts {
			within([]schema.Tier{tier}, own)
		}
	}
	return err
}

func (s *Snapshots) share(ctx context.Context, tiers []schema.Tier, used, limit int64) error {
	var streams []*jetstream.StreamInfo
	for _, tier := range tiers {
		info, err := snapshotsInfo(ctx, s.store, tier)
		if err != nil {
			return err
		}
		if info != nil {
			streams, used = append(streams, info), used-int64(info.State.Bytes)
		}
	}
	if len(streams) == 0 {
		return nil
	}
	// A tier that holds more than its share does so at the others' cost.
	budget := snapshotBudget(used, limit)
	share, excess, within := budget/int64(len(streams)), int64(0), int64(0)
	for _, info := range streams {
		if bytes := int64(info.State.Bytes); bytes > share {
			excess += bytes - share
		} else {
			within++
		}
	}
	step := max(snapshotBudget(0, limit)/int64(len(streams))/roomSteps, 1)
	allowance := strconv.FormatInt(max(share-excess/max(within, 1), 0)/step*step, 10)
	for _, info := range streams {
		if info.Config.Metadata[allowanceKey] != allowance {
			if err := s.allow(ctx, info.Config, allowance); err != nil {
				return err
			}
		}
	}
	return nil
}

func (s *Snapshots) allow(ctx context.Context, config jetstream.StreamConfig, allowance string) error {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	config.Metadata = withEntry(config.Metadata, allowanceKey, allowance)
	_, err := s.store.js.UpdateStream(ctx, config)
	return err
}

// room keeps one process's writes within a tier's allowance.
type room struct {
	store *store
	tier  schema.Tier

	mu sync.Mutex
	// The stream held `measured` bytes at that time. `added` have been let through
	// since, or were still arriving then.
	allowance, measured, added, arriving int64
	at                                   time.Time
}

// reserve finds room for an object, and wants to hear when the write has ended.
func (r *room) reserve(ctx context.Context, size int64) (arrived func(), err error) {
	size += objectOverhead
	r.mu.Lock()
	defer r.mu.Unlock()
	fits := func() bool { return r.measured+r.added+size <= reach(r.allowance, snapshot.UrgencyOf(ctx)) }
	// Other processes learn of these writes only by measuring, so few go unmeasured.
	if time.Since(r.at) > Heartbeat || r.added+size > r.allowance/roomSteps || !fits() {
		if err := r.measure(ctx); err != nil {
			return nil, err
		}
	}
	if !fits() {
		return nil, fmt.Errorf("%w: the %s tier's snapshots may take %d MiB of NATS's store; delete some, raise --max-store-mb, or use --blob-store",
			snapshot.ErrFull, r.tier, reach(r.allowance, snapshot.UrgencyOf(ctx))>>20)
	}
	r.added, r.arriving = r.added+size, r.arriving+size
	return func() {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.arriving -= size
	}, nil
}

// reach keeps the last quarter of an allowance for sessions that must move, and half
// of that for their files, which a failed try at saving memory would else crowd out.
func reach(allowance int64, urgency snapshot.Urgency) int64 {
	return allowance - allowance/8*int64(snapshot.Vital-urgency)
}

func (r *room) measure(ctx context.Context) error {
	info, err := snapshotsInfo(ctx, r.store, r.tier)
	if err != nil {
		return fmt.Errorf("measure NATS's store: %w", err)
	}
	if info == nil {
		return fmt.Errorf("NATS has no stream %s; a dispatcher of this release makes it", snapshotsStream(r.tier))
	}
	r.allowance, _ = strconv.ParseInt(info.Config.Metadata[allowanceKey], 10, 64) // Without one, there is no room.
	r.measured, r.added, r.at = int64(info.State.Bytes), r.arriving, time.Now()
	return nil
}

// withEntry returns a copy of metadata with one entry set.
func withEntry(metadata map[string]string, key, value string) map[string]string {
	merged := map[string]string{}
	maps.Copy(merged, metadata)
	merged[key] = value
	return merged
}
