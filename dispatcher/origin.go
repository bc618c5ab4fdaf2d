package dispatcher

import (
	"cmp"
	"context"
	"errors"

	"github.com/sandfleet/sandfleet/internal/config"
	"github.com/sandfleet/sandfleet/internal/queue"
	"github.com/sandfleet/sandfleet/internal/saved"
	"github.com/sandfleet/sandfleet/internal/snapshot"
	"github.com/sandfleet/sandfleet/internal/telemetry"
	"github.com/sandfleet/sandfleet/schema"
)

// inherit finds the snapshot that a job or a session starts from, if it names one,
// and fills in what the request leaves out, as far as the policy allows that.
func (t tenant) inherit(ctx context.Context, id string, tier *schema.Tier, image *string, limits *schema.Limits) (snapshot.Manifest, error) {
	if id == "" {
		return snapshot.Manifest{}, nil
	}
	m, err := t.findSnapshot(ctx, id)
	if err != nil {
		return m, err
	}
	if *tier == "" && !config.Weaker(m.Tier, t.rules.MinimumTier) {
		*tier = m.Tier
	}
	*image, *limits = cmp.Or(m.Image, queue.HostImage), limits.Or(t.rules.Clamp(m.Limits))
	return m, nil
}

// bring puts a snapshot's files where a tier's workers can read them. The policy
// must have admitted the request for that tier.
func (t tenant) bring(ctx context.Context, m snapshot.Manifest, tier schema.Tier) (queue.Saved, error) {
	if m.ID == "" || m.Tier == tier {
		return saved.Summary(m), nil
	}
	// Two copies of one snapshot at once would each be charged to the quota.
	there, err, _ := t.d.copying.Do(t.Name()+" "+m.ID+" "+string(tier), func() (any, error) {
		return t.copyTo(context.WithoutCancel(ctx), m, tier)
	})
	if errors.Is(err, snapshot.ErrNotFound) {
		err = saved.Unknown(m.ID)
	}
	return saved.Summary(there.(snapshot.Manifest)), err
}

func (t tenant) copyTo(ctx context.Context, m snapshot.Manifest, tier schema.Tier) (snapshot.Manifest, error) {
	if there, err := t.d.snapshots.Describe(ctx, t.scope(tier), m.ID); err == nil && there.CreatedAt.Equal(m.CreatedAt) {
		return there, nil
	}
	quota, err := t.quota(ctx, tier)
	if err != nil {
		return snapshot.Manifest{}, err
	}
	there, err := t.d.snapshots.Copy(ctx, m.Scope, m.ID, tier, quota, func(m *snapshot.Manifest) {
		saved.DropMemory(m, "the memory was saved on the "+string(m.Tier)+" tier")
	})
	if err == nil {
		t.d.act(telemetry.ActCopy, t.Name(), tier, "snapshot", m.ID, "from_tier", string(m.Tier), "stored_bytes", there.StoredBytes)
	}
	return there, err
}
