package dispatcher

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/sandfleet/sandfleet/internal/queue"
	"github.com/sandfleet/sandfleet/internal/relay"
	"github.com/sandfleet/sandfleet/internal/saved"
	"github.com/sandfleet/sandfleet/internal/snapshot"
	"github.com/sandfleet/sandfleet/internal/telemetry"
	"github.com/sandfleet/sandfleet/schema"
)

func (t tenant) SnapshotSession(ctx context.Context, id string, req schema.SnapshotRequest) (schema.Snapshot, error) {
	return serve(ctx, t, "snapshot", func(ctx context.Context) (schema.Snapshot, error) {
		if err := req.Validate(); err != nil {
			return schema.Snapshot{}, err
		}
		ref, saving, err := t.admitSaving(ctx, id, req)
		if err != nil {
			return schema.Snapshot{}, err
		}
		saving.TTL = t.d.o.SnapshotTTL
		m, err := t.save(ctx, ref, saving)
		return saved.Describe(m), err
	})
}

func (t tenant) admitSaving(ctx context.Context, id string, req schema.SnapshotRequest) (queue.SessionRef, relay.Saving, error) {
	ref, ok := queue.ParseSession(t.Name(), id)
	if !ok {
		return ref, relay.Saving{}, relay.NoSession(id)
	}
	quota, err := t.quota(ctx, ref.Tier)
	return ref, relay.Saving{SnapshotRequest: req, Quota: quota}, err
}

// save takes a snapshot. A paused session stays so, since its own is copied.
func (t tenant) save(ctx context.Context, ref queue.SessionRef, saving relay.Saving) (snapshot.Manifest, error) {
	id, err := visit(ctx, t, ref.ID,
		func(c relay.Client, ctx context.Context) (string, error) { return c.Snapshot(ctx, saving) },
		func(record queue.SessionRecord) (string, error) { return t.saveAsleep(ctx, record, saving) })
	if err != nil {
		return snapshot.Manifest{}, err
	}
	m, err := t.d.snapshots.Describe(ctx, saved.Scope(ref), id)
	if errors.Is(err, snapshot.ErrNotFound) {
		err = unavailable("the session's worker stored a snapshot that this dispatcher cannot find; give all workers and dispatchers the same --blob-store")
	}
	return m, err
}

func (t tenant) saveAsleep(ctx context.Context, record queue.SessionRecord, saving relay.Saving) (string, error) {
	if err := checkMemory(saving.Memory, record.Saved); err != nil {
		return "", err
	}
	ref := record.Ref
	m, err := t.d.snapshots.Copy(ctx, saved.Scope(ref), record.Saved.ID, ref.Tier, saving.Quota, func(m *snapshot.Manifest) {
		m.Restored = record.Restored
		if saved.Name(m, ref, saving); saving.Memory != nil && !*saving.Memory {
			saved.DropMemory(m, saved.FilesOnly)
		}
	})
	if errors.Is(err, snapshot.ErrNotFound) {
		if now, err := t.d.session(ctx, ref); err != nil || now.Saved.ID != record.Saved.ID {
			return "", errChanged
		}
		return "", saved.Missing(ref.ID)
	}
	if err == nil {
		t.d.act(telemetry.ActSnapshot, ref.Tenant, ref.Tier, "session", ref.ID, "snapshot", m.ID, "memory_kept", m.Memory != "", "stored_bytes", m.StoredBytes)
	}
	return m.ID, err
}

func (t tenant) ListSnapshots(ctx context.Context) ([]schema.Snapshot, error) {
	tiers, err := t.d.allTiers(ctx)
	if err != nil {
		return nil, t.d.refuse(ctx, err)
	}
	names, err1 := t.seen(ctx)
	list, err2 := gather(t.d, names, func(each tenant) ([]schema.Snapshot, error) { return each.snapshotsOn(ctx, tiers) })
	slices.SortStableFunc(list, func(a, b schema.Snapshot) int { return a.CreatedAt.Compare(b.CreatedAt) })
	return append([]schema.Snapshot{}, list...), t.d.refuse(ctx, cmp.Or(err1, err2))
}

func (t tenant) snapshotsOn(ctx context.Context, tiers []schema.Tier) (list []schema.Snapshot, err error) {
	for i := 0; i < len(tiers) && err == nil; i++ {
		var all []snapshot.Manifest
		all, err = t.d.snapshots.List(ctx, t.scope(tiers[i]))
		for _, m := range all {
			if home, _ := saved.TierOf(m.ID); home == m.Tier {
				list = append(list, saved.Describe(m))
			}
		}
	}
	return list, err
}

func (t tenant) GetSnapshot(ctx context.Context, id string) (schema.Snapshot, error) {
	m, err := t.findSnapshot(ctx, id)
	return saved.Describe(m), t.d.refuse(ctx, err)
}

// findSnapshot finds only those that the tenant took.
func (t tenant) findSnapshot(ctx context.Context, id string) (snapshot.Manifest, error) {
	tier, ok := saved.TierOf(id)
	if !ok {
		return snapshot.Manifest{}, saved.Unknown(id)
	}
	m, err := t.d.snapshots.Describe(ctx, t.scope(tier), id)
	if errors.Is(err, snapshot.ErrNotFound) {
		err = saved.Unknown(id)
	}
	return m, err
}

func unreadable(err error) bool {
	return errors.Is(err, snapshot.ErrDamaged) || errors.Is(err, snapshot.ErrNewer)
}

// DeleteSnapshot also deletes one that is damaged, and its copies on other tiers.
func (t tenant) DeleteSnapshot(ctx context.Context, id string) error {
	_, err := serve(ctx, t, "delete_snapshot", func(ctx context.Context) (any, error) {
		if _, err := t.findSnapshot(ctx, id); err != nil && !unreadable(err) {
			return nil, err
		}
		home, _ := saved.TierOf(id)
		if err := t.d.snapshots.Delete(ctx, t.scope(home), id); err != nil {
			return nil, err
		}
		for _, tier := range t.d.served.tiers() {
			if tier != home {
				_ = t.d.snapshots.Delete(ctx, t.scope(tier), id) // Else the collector does.
			}
		}
		t.d.act(telemetry.ActDeleteSnapshot, t.Name(), home, "snapshot", id)
		return nil, nil
	})
	return err
}
