package dispatcher

import (
	"cmp"
	"context"
	"fmt"
	"runtime"
	"sync"
	"time"

	"github.com/sandfleet/sandfleet/dispatcher/internal/build"
	"github.com/sandfleet/sandfleet/internal/imagestore"
	"github.com/sandfleet/sandfleet/internal/queue"
	"github.com/sandfleet/sandfleet/internal/relay"
	"github.com/sandfleet/sandfleet/internal/saved"
	"github.com/sandfleet/sandfleet/internal/snapshot"
	"github.com/sandfleet/sandfleet/internal/wire"
	"github.com/sandfleet/sandfleet/schema"
)

const (
	// maxBuilds bounds the builds and imports on one dispatcher, and maxTenantBuilds those of one tenant.
	maxBuilds, maxTenantBuilds = 16, 12
	maxBuildTime               = 2 * time.Hour
	// buildIdleTime is how long the session of a build, or a snapshot of it, outlives a dispatcher that dies.
	buildIdleTime = 5 * time.Minute
)

// stepLimits suit package managers and compilers.
var stepLimits = schema.Limits{TimeoutMS: 30 * 60_000, CPUs: 2, MemoryMB: 2048, Processes: 1024, DiskMB: 8192, OutputBytes: 8 << 20}

// builds counts those in progress.
type builds struct {
	mu       sync.Mutex
	all      int
	byTenant map[string]int
}

// begin admits a build or an import, and gives it its time.
func (b *builds) begin(ctx context.Context, tenant string) (_ context.Context, end func(), err error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.all >= maxBuilds || b.byTenant[tenant] >= maxTenantBuilds {
		refusal := schema.Errorf(schema.CodeQueueFull, "a dispatcher runs %d builds and imports at once, and %d for one tenant; try again when one has ended", maxBuilds, maxTenantBuilds)
		refusal.RetryAfter = 5 * time.Second
		return nil, nil, refusal
	}
	if b.byTenant == nil {
		b.byTenant = map[string]int{}
	}
	b.all++
	b.byTenant[tenant]++
	ctx, cancel := context.WithTimeoutCause(ctx, maxBuildTime, schema.Errorf(schema.CodeBuildFailed, "a build or an import may take %v hours in all", maxBuildTime.Hours()))
	return ctx, func() {
		cancel()
		b.mu.Lock()
		defer b.mu.Unlock()
		b.all--
		b.byTenant[tenant]--
	}, nil
}

func (t tenant) build(ctx context.Context, req schema.ImageRequest, emit func(schema.Event)) (made, error) {
	if err := t.rules.Check(schema.Request{Limits: req.Limits, Network: req.Network}); err != nil {
		return made{}, err
	}
	tier, err := t.buildTier(ctx, req.Tier)
	if err != nil {
		return made{}, err
	}
	ctx, end, err := t.d.builds.begin(ctx, t.Name())
	if err != nil {
		return made{}, err
	}
	defer end()
	store, err := t.imageStore(ctx, tier)
	if err != nil {
		return made{}, err
	}
	req.Tier, req.Limits = tier, req.Limits.Or(t.rules.Clamp(t.d.fitDefaults(tier, stepLimits)))
	result, err := build.Run(ctx, build.Job{
		Request: req, Fleet: buildSite{t, req, store, emit}, Store: store, Cache: t.scope(tier), Architecture: runtime.GOARCH, Emit: emit,
	})
	return made{image: result.Image, tier: tier, source: "dockerfile", steps: result.Steps, holds: result.Holds}, err
}

// buildTier is imageTier for work that needs root.
func (t tenant) buildTier(ctx context.Context, asked schema.Tier) (schema.Tier, error) {
	tier, err := t.imageTier(ctx, asked)
	if asked == "" && (err != nil || !t.rules.AllowsRoot(tier)) && t.rules.AllowRoot == nil {
		for _, other := range t.d.served.tiers() {
			if t.rules.AllowsRoot(other) {
				return t.imageTier(ctx, other)
			}
		}
	}
	if err != nil || t.rules.AllowsRoot(tier) {
		return tier, err
	}
	return "", &schema.Error{Code: schema.CodeForbidden, Field: "tier", Message: fmt.Sprintf(
		"rule allow_root of tenant %q: a build's steps are root, which is not allowed on tier %q; use a tier where it is, or ask the operator to set allow_root = true for the tenant", t.Name(), tier)}
}

// buildSite implements build.Fleet, for a request that has its tier and limits.
type buildSite struct {
	t     tenant
	req   schema.ImageRequest
	store imagestore.Store
	emit  func(schema.Event)
}

func (s buildSite) Image(ctx context.Context, name string) (build.Base, error) {
	_, err := s.t.getImage(ctx, name)
	if wire.HasCode(err, schema.CodeNotFound) {
		s.t.d.roster.fresh(ctx) // A worker that has it may have only just joined.
		_, err = s.t.getImage(ctx, name)
	}
	if wire.HasCode(err, schema.CodeNotFound) && name != queue.HostImage {
		return s.pull(ctx, name)
	}
	pin, image, err := s.t.storedImage(ctx, s.req.Tier, name, basis{})
	image.Name = name // The policy is asked about it again if the session moves.
	return build.Base{Image: image, Owner: pin.Owner}, err
}

// Open trusts no image, since a template would be of no use, and could write to the layer.
func (s buildSite) Open(ctx context.Context, base build.Base, from snapshot.Manifest) (build.Sandbox, error) {
	p, err := s.t.admitPinned(ctx, schema.SessionRequest{
		Tier: s.req.Tier, Image: cmp.Or(base.Name, s.req.Name), Snapshot: from.ID, Network: s.req.Network, Limits: s.req.Limits, Labels: map[string]string{"build": s.req.Name},
		Lifetimes: schema.Lifetimes{IdleTimeoutMS: buildIdleTime.Milliseconds(), LifetimeMS: maxBuildTime.Milliseconds()},
	}, queue.Pin{Owner: base.Owner, Digest: base.Digest})
	if err != nil {
		return nil, err
	}
	p.from = saved.Summary(from)
	info, err := s.t.openOne(context.WithoutCancel(ctx), p) // or nobody would know what to delete
	if err != nil {
		return nil, err
	}
	return buildSession{s.t.reach(info.ID, s.t.wakeForCall), s.t, s.store.Quota}, nil
}

// buildSession implements build.Sandbox.
type buildSession struct {
	relay.Client
	t     tenant
	quota int64
}

func (s buildSession) Save(ctx context.Context) (string, error) {
	m, err := s.t.save(ctx, s.Ref, relay.Saving{SnapshotRequest: schema.SnapshotRequest{Memory: new(false)}, Quota: s.quota, TTL: buildIdleTime, Private: true})
	return m.ID, err
}

func (s buildSession) Close() {
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	if err := s.t.DeleteSession(ctx, s.Ref.ID); err != nil && !wire.HasCode(err, schema.CodeNotFound) {
		s.t.d.log.Warn("could not delete the session of a build, which will time out", "tenant", s.t.Name(), "session", s.Ref.ID, "error", err)
	}
}
