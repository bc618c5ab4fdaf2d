package dispatcher

import (
	"cmp"
	"context"
	"errors"
	"math/rand/v2"
	"slices"

	"github.com/sandfleet/sandfleet/internal/queue"
	"github.com/sandfleet/sandfleet/internal/relay"
	"github.com/sandfleet/sandfleet/internal/snapshot"
	"github.com/sandfleet/sandfleet/internal/wire"
	"github.com/sandfleet/sandfleet/schema"
)

const (
	// maxOffers is how many workers are offered one session.
	maxOffers = 8
	// cacheWorth is how many more sessions a worker may have than the others, and
	// still get one whose snapshot is in its cache. imageWorth is that for its image.
	cacheWorth, imageWorth = 32, 8
)

// placement is an admitted session that needs a sandbox.
type placement struct {
	relay.Opening
	target
	// from is the snapshot that the sandbox starts from, if any.
	from queue.Saved
	// defaultDisk is set if the caller left disk_mb out.
	defaultDisk bool
}

// admitSession applies the policy, finds the pool, and brings the image to its tier.
func (t tenant) admitSession(ctx context.Context, asked schema.SessionRequest, from basis) (placement, error) {
	return t.admitOn(ctx, asked, func(req schema.SessionRequest) (target, error) { return t.findImage(ctx, req.Tier, req.Image, from) })
}

// admitPinned is admitSession for an image that the policy has admitted, and that is
// on the request's tier. It need have no name: the request's is for logs.
func (t tenant) admitPinned(ctx context.Context, asked schema.SessionRequest, pin queue.Pin) (placement, error) {
	return t.admitOn(ctx, asked, func(req schema.SessionRequest) (target, error) {
		pool, err := t.d.served.pool(req.Tier, queue.AnyImage)
		return target{pool: pool, name: req.Image, pin: pin, home: req.Tier}, err
	})
}

func (t tenant) admitOn(ctx context.Context, asked schema.SessionRequest, find func(schema.SessionRequest) (target, error)) (p placement, err error) {
	err = t.d.served.await(ctx, func() (err error) {
		p.Request = asked
		if err = t.rules.ApplySession(&p.Request, t.d.served.defaultTier()); err == nil {
			p.target, err = find(p.Request)
		}
		return err
	})
	if err == nil {
		err = t.bringImage(ctx, p.target)
	}
	if err != nil {
		return p, err
	}
	p.Request.Image, p.Pin, p.defaultDisk = p.name, p.pin, asked.Limits.DiskMB == 0
	p.MaxRunning, p.MostLifetimeMS, p.AllowRoot = t.rules.MaxRunning, t.rules.MaxSessionLifetimeMS, t.rules.AllowsRoot(p.pool.Tier)
	if r := p.Request; r.OnIdle == schema.IdlePause || r.SnapshotEveryMS > 0 || r.PauseAfterMS > 0 {
		p.Quota, err = t.quota(ctx, p.pool.Tier)
	}
	return p, err
}

// admitLike admits a request that is to have the very image of a session.
func (t tenant) admitLike(ctx context.Context, s schema.Session, asked schema.SessionRequest) (placement, error) {
	if s.ImageDigest == "" {
		return t.admitOn(ctx, asked, func(req schema.SessionRequest) (target, error) {
			pool, err := t.d.served.pool(req.Tier, req.Image)
			if err == nil && t.d.roster.deserted(pool) && t.d.movable(pool) {
				return t.findImage(ctx, req.Tier, req.Image, basis{tier: s.Tier})
			}
			return target{pool: pool, name: pool.Image}, cmp.Or(t.rules.CheckImage(req.Image), err)
		})
	}
	ref, _ := queue.ParseSession(t.Name(), s.ID)
	record, err := t.d.session(ctx, ref)
	if err == nil && !record.Pin.Set() {
		err = relay.NoSession(s.ID)
	}
	if err != nil {
		return placement{}, err
	}
	return t.admitSession(ctx, asked, basis{s.Tier, s.ImageDigest, record.Pin})
}

// requestLike returns what asks for a sandbox like a session's. Its environment is in each snapshot.
func requestLike(s schema.Session) schema.SessionRequest {
	return schema.SessionRequest{
		Tier: s.Tier, Image: cmp.Or(s.Image, queue.HostImage), Limits: s.Limits, Network: s.Network, Metadata: s.Metadata,
		OnIdle: s.OnIdle, SnapshotEveryMS: s.SnapshotEveryMS, Labels: s.Labels, PauseFilesOnly: s.PauseFilesOnly, Ports: s.Ports, Egress: s.Egress,
		Lifetimes: schema.Lifetimes{IdleTimeoutMS: s.IdleTimeoutMS, PauseAfterMS: s.PauseAfterMS},
	}
}

// quota returns what the tenant may store on a tier, or zero for no bound.
func (t tenant) quota(ctx context.Context, tier schema.Tier) (int64, error) {
	return t.d.snapshots.QuotaOn(ctx, t.scope(tier), t.rules.MaxStoreMB<<20)
}

func (t tenant) scope(tier schema.Tier) snapshot.Scope {
	return snapshot.Scope{Tenant: t.Name(), Tier: tier}
}

// format returns the lowest whose workers heed all of the request.
func (p placement) format() queue.Format {
	if r := p.Request; queue.NeedsFormat6(r.Egress, r.PauseAfterMS, r.PauseFilesOnly) {
		return queue.Format6
	}
	if p.pin.Set() {
		return queue.Format4
	}
	if r := p.Request; p.from.ID != "" || r.OnIdle == schema.IdlePause || r.SnapshotEveryMS > 0 || len(r.Labels) > 0 {
		return queue.Format3
	}
	return 0
}

func (t tenant) noHost(p placement) error {
	if p.format() > 0 && t.d.roster.serves(p.pool) && !t.d.roster.reads(p.pool, p.format()) {
		return unavailable("the workers of the %s tier are of a release that has no snapshots, on_idle, labels, pause_after_ms or egress; upgrade one", p.pool.Tier)
	}
	return unavailable("no worker of the %s tier with this image can take a session now; try again", p.pool.Tier)
}

// open makes a session, if the store has room for its record.
func (t tenant) open(ctx context.Context, p placement) (info schema.Session, err error) {
	if most := p.MostLifetimeMS; most > 0 { // A worker of an earlier release heeds only this.
		p.Request.LifetimeMS = min(cmp.Or(p.Request.LifetimeMS, max(schema.DefaultLifetimeMS, p.Request.IdleTimeoutMS)), most)
	}
	kept, err := wire.Marshal([]any{p.Request.Metadata, p.Request.Labels})
	if err != nil {
		return info, err
	}
	err = t.d.space.admit(ctx, len(kept), func() (err error) {
		info, err = t.offer(ctx, p)
		return err
	})
	return info, err
}

// offer takes a new session to one worker after another.
func (t tenant) offer(ctx context.Context, p placement) (schema.Session, error) {
	hosts := t.d.hosts(p)
	if len(hosts) == 0 {
		t.d.roster.fresh(ctx)
		hosts = t.d.hosts(p)
	}
	refusal := t.noHost(p)
	for _, host := range hosts {
		offer := p.Opening
		if host.Format < queue.Format2 && p.defaultDisk {
			// Such a worker keeps a session's files in memory, so its own default holds.
			offer.Request.Limits.DiskMB = min(offer.Request.Limits.DiskMB, schema.DefaultLimits().DiskMB)
		}
		ref := queue.NewSession(p.pool.Tier, t.Name(), host.Instance, host.Format)
		info, err := t.d.clientOf(ref).Open(ctx, offer)
		if absent, ok := errors.AsType[*relay.Absent](err); ok && absent.Begun && ref.Recorded() {
			go func() { _ = t.DeleteSession(t.d.life, ref.ID) }() // If it was made, nobody knows its id.
		}
		switch {
		case tryElsewhere(err):
			if !tooLarge(err) || !wire.HasCode(refusal, schema.CodeQueueFull) {
				refusal = err
			}
		case !wire.HasCode(err, schema.CodeSessionLost):
			return t.withState(info), err
		}
	}
	return schema.Session{}, refusal
}

func tryElsewhere(err error) bool {
	return wire.HasCode(err, schema.CodeQueueFull) || wire.HasCode(err, schema.CodeUnavailable) || tooLarge(err)
}

func tooLarge(err error) bool {
	refusal, ok := errors.AsType[*schema.Error](err)
	return ok && refusal.Code == schema.CodeInvalidRequest && refusal.Field == queue.MemoryField
}

// mostSessionMB returns the largest session that any of the workers takes, or 0 if none says.
func mostSessionMB(workers []entry) (most int64) {
	for _, e := range workers {
		most = max(most, e.SessionMB)
	}
	return most
}

// fitDefaults lowers limits that the caller did not choose to what a session on a tier can have.
func (d *Dispatcher) fitDefaults(tier schema.Tier, limits schema.Limits) schema.Limits {
	if most := mostSessionMB(slices.DeleteFunc(d.roster.live(), func(e entry) bool { return e.Tier != tier })); most > 0 {
		limits.MemoryMB = min(limits.MemoryMB, most)
	}
	return limits
}

// hosts puts the least loaded first. Workers of an earlier release come after the
// others, since they give a session less and are about to be replaced. If some
// worker has the snapshot's image, or can take its memory, the others are left out. So are
// those too small for the session; if all are, the largest stay, to say how much would fit.
func (d *Dispatcher) hosts(p placement) []entry {
	hosts := d.roster.offering(p.pool)
	needed := min(p.Request.Limits.MemoryMB, mostSessionMB(hosts))
	hosts = slices.DeleteFunc(hosts, func(e entry) bool {
		return e.Status.Draining || e.Status.Cordoned || e.Format < p.format() || e.SessionMB > 0 && e.SessionMB < needed
	})
	for _, suits := range []func(entry) bool{p.keepsImage, p.keepsMemory} {
		if slices.ContainsFunc(hosts, func(e entry) bool { return suits(e) && !p.broken(e) }) {
			hosts = slices.DeleteFunc(hosts, func(e entry) bool { return !suits(e) })
		}
	}
	rand.Shuffle(len(hosts), func(i, j int) { hosts[i], hosts[j] = hosts[j], hosts[i] })
	mark := p.pin.Mark()
	load := func(e entry) int {
		switch pool, _ := e.pool(p.pool); {
		case pool.Problem != "" || e.overdue():
			return 1 << 30
		case e.Format < queue.LatestFormat:
			return int(queue.LatestFormat-e.Format)<<20 + e.Status.Sessions
		case e.Status.Name == p.from.Worker:
			return e.Status.Sessions - cacheWorth
		case slices.Contains(e.Marks, mark):
			return e.Status.Sessions - imageWorth
		}
		return e.Status.Sessions
	}
	slices.SortStableFunc(hosts, func(a, b entry) int { return cmp.Compare(load(a), load(b)) })
	return hosts[:min(len(hosts), maxOffers)]
}

// broken does not hold for a worker that is still starting.
func (p placement) broken(e entry) bool {
	pool, _ := e.pool(p.pool)
	_, tried := e.Memory[p.pool.Image]
	return tried && pool.Problem != ""
}

func (p placement) keepsImage(e entry) bool {
	return p.from.ImageDigest == "" || p.from.ImageDigest == cmp.Or(p.pin.Digest, e.Digests[p.pool.Image])
}

// keepsMemory also holds for a worker that has yet to say.
func (p placement) keepsMemory(e entry) bool {
	offer, known := e.Memory[p.pool.Image]
	return p.from.Memory == "" || !known || offer == p.from.Memory
}
