package policy

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/sandfleet/sandfleet/internal/config"
	"github.com/sandfleet/sandfleet/schema"
)

// Tenant is one tenant's rules.
type Tenant struct {
	config.Tenant
	// Registries are those from which its Dockerfiles may take images.
	Registries []string
	// FleetWide is set if the images that it makes are every tenant's. It may then steer workers too.
	FleetWide bool
	// Operator is set for the holder of an operator's key. All act as one tenant, which no policy can name.
	Operator     bool
	OperatorName string
	// Removed is set for one that has left work behind, but is no longer in the policy.
	Removed bool
}

// Apply refuses a valid request that asks for more than the tenant may have.
// Otherwise it fills in the tier and every limit, and the image if the tenant
// has a list of them. The image is for CheckImage, once its owner is known.
func (t *Tenant) Apply(req *schema.Request, fleetDefault schema.Tier) error {
	if err := t.Check(*req); err != nil {
		return err
	}
	usual := schema.DefaultLimits()
	if req.HasDisk() {
		usual = schema.DefaultDiskLimits()
	}
	t.fill(&req.Tier, &req.Image, &req.Limits, usual, fleetDefault)
	compiles := req.Language.MayCompile()
	if req.Checker != nil {
		checker := *req.Checker
		checker.Limits, compiles = checker.Limits.Or(t.Clamp(schema.DefaultCheckerLimits())), compiles || checker.Language.MayCompile()
		req.Checker = &checker
	}
	if req.CompileLimits = req.CompileLimits.Or(t.Clamp(schema.DefaultCompileLimits())); !compiles {
		req.CompileLimits = schema.Limits{}
	}
	return t.CheckUser(req.Tier, req.User)
}

// ApplySession is Apply for a new session.
func (t *Tenant) ApplySession(req *schema.SessionRequest, fleetDefault schema.Tier) error {
	if t.Removed {
		return schema.Errorf(schema.CodeForbidden, "tenant %q is no longer in the policy, so its sessions cannot run; delete them, or add it again", t.Name)
	}
	if err := t.Check(schema.Request{Tier: req.Tier, Limits: req.Limits, Network: req.Network}); err != nil {
		return err
	}
	t.fill(&req.Tier, &req.Image, &req.Limits, schema.DefaultDiskLimits(), fleetDefault)
	return nil
}

// Check refuses what Apply refuses, but for the user, and fills in nothing. With
// CheckUser it suits a cell, which takes its tier and defaults from its session.
func (t *Tenant) Check(req schema.Request) error {
	switch {
	case req.Tier != "" && config.Weaker(req.Tier, t.MinimumTier):
		return t.forbid("tier", "minimum_tier", "tier %q is too weak; ask for %q or stronger", req.Tier, t.MinimumTier)
	case req.Network != "" && len(t.Networks) == 0:
		return t.forbid("network", "networks", "network %q is not granted, nor is any other; leave it out or ask the operator", req.Network)
	case req.Network != "" && !slices.Contains(t.Networks, req.Network):
		return t.forbid("network", "networks", "network %q is not granted; use one of %q", req.Network, t.Networks)
	}
	err := cmp.Or(t.checkLimits("limits.", req.Limits), t.checkLimits("compile_limits.", req.CompileLimits))
	if err == nil && req.Checker != nil {
		return t.checkLimits("checker.limits.", req.Checker.Limits)
	}
	return err
}

func (t *Tenant) checkLimits(prefix string, asked schema.Limits) error {
	most := t.MaxLimits
	return cmp.Or(
		within(t, prefix, "timeout_ms", asked.TimeoutMS, most.TimeoutMS),
		within(t, prefix, "cpu_ms", asked.CPUMS, most.CPUMS),
		within(t, prefix, "cpus", asked.CPUs, most.CPUs),
		within(t, prefix, "memory_mb", asked.MemoryMB, most.MemoryMB),
		within(t, prefix, "processes", asked.Processes, most.Processes),
		within(t, prefix, "disk_mb", asked.DiskMB, most.DiskMB),
		within(t, prefix, "output_bytes", asked.OutputBytes, most.OutputBytes),
	)
}

// CheckImage refuses an image, other than the tenant's own, that its list lacks.
func (t *Tenant) CheckImage(name string) error {
	listed := func(image string) bool { return schema.ImageName(image) == schema.ImageName(name) }
	if len(t.Images) > 0 && !slices.ContainsFunc(t.Images, listed) {
		return t.forbid("image", "images", "image %q is not allowed; use one of %q", name, t.Images)
	}
	return nil
}

// CheckBuilds refuses a tenant that may have no images of its own.
func (t *Tenant) CheckBuilds() error {
	if !t.AllowBuilds {
		return t.forbid("", "allow_builds", "images of its own are not allowed; ask the operator to set allow_builds = true for the tenant")
	}
	return nil
}

// CheckPublicPorts refuses a tenant whose sessions may serve only those who have a token.
func (t *Tenant) CheckPublicPorts() error {
	if !t.AllowPublicPorts {
		return t.forbid("ports.public", "allow_public_ports", "public ports are not allowed; use a port's token, or ask the operator to set allow_public_ports = true for the tenant")
	}
	return nil
}

// AllowsRoot reports whether the tenant's programs may become root on a tier.
func (t Tenant) AllowsRoot(tier schema.Tier) bool {
	if t.AllowRoot != nil {
		return *t.AllowRoot
	}
	return tier == schema.TierMicroVM
}

// CheckUser refuses an unknown user, and root on a tier where it is not allowed.
func (t Tenant) CheckUser(tier schema.Tier, user schema.User) error {
	switch {
	case user != schema.Root || t.AllowsRoot(tier):
		return user.Validate()
	case t.AllowRoot == nil:
		return t.forbid("user", "allow_root", "root is allowed only on tier %q, not on %q; use that tier, or ask the operator to set allow_root = true for the tenant", schema.TierMicroVM, tier)
	default:
		return t.forbid("user", "allow_root", "root is not allowed; leave user out, or ask the operator to set allow_root = true for the tenant")
	}
}

func (t *Tenant) fill(tier *schema.Tier, image *string, limits *schema.Limits, usual schema.Limits, fleetDefault schema.Tier) {
	*tier = cmp.Or(*tier, t.TierOr(fleetDefault))
	// The fleet's default image could be one that this tenant may not use.
	if *image == "" && len(t.Images) > 0 {
		*image = t.Images[0]
	}
	*limits = limits.Or(t.Clamp(t.DefaultLimits.Or(usual)))
}

// TierOr returns the tier of a request that names none.
func (t *Tenant) TierOr(fleetDefault schema.Tier) schema.Tier {
	if tier := cmp.Or(t.DefaultTier, fleetDefault); !config.Weaker(tier, t.MinimumTier) {
		return tier
	}
	return t.MinimumTier
}

// LifetimeLeftMS returns the most lifetime_ms that a session of some age may be given, or zero for no bound.
func (t *Tenant) LifetimeLeftMS(age time.Duration) int64 {
	if t.MaxSessionLifetimeMS == 0 {
		return 0
	}
	return max(t.MaxSessionLifetimeMS-max(age, 0).Milliseconds(), 1)
}

// CheckLifetime refuses more than that.
func (t *Tenant) CheckLifetime(askedMS int64, age time.Duration) error {
	if left := t.LifetimeLeftMS(age); left > 0 && askedMS > left {
		return t.forbid("lifetime_ms", "max_session_lifetime_ms", "a session ends at most %d ms after its creation; ask for at most %d, not %d", t.MaxSessionLifetimeMS, left, askedMS)
	}
	return nil
}

// CheckAge refuses to resume a session that has outlived a cap which came after it.
func (t *Tenant) CheckAge(age time.Duration) error {
	if most := t.MaxSessionLifetimeMS; most > 0 && age.Milliseconds() >= most {
		return t.forbid("", "max_session_lifetime_ms", "the session is older than %d ms; take a snapshot of it, and create another from that", most)
	}
	return nil
}

// Clamp lowers limits that the caller did not choose to the tenant's ceilings.
func (t *Tenant) Clamp(limits schema.Limits) schema.Limits {
	most := t.MaxLimits
	return schema.Limits{
		TimeoutMS:   lower(limits.TimeoutMS, most.TimeoutMS),
		CPUMS:       lower(limits.CPUMS, most.CPUMS),
		CPUs:        lower(limits.CPUs, most.CPUs),
		MemoryMB:    lower(limits.MemoryMB, most.MemoryMB),
		Processes:   lower(limits.Processes, most.Processes),
		DiskMB:      lower(limits.DiskMB, most.DiskMB),
		OutputBytes: lower(limits.OutputBytes, most.OutputBytes),
	}
}

func (t *Tenant) forbid(field, rule, format string, args ...any) error {
	return &schema.Error{
		Code:    schema.CodeForbidden,
		Field:   field,
		Message: fmt.Sprintf("rule %s of tenant %q: %s", rule, t.Name, fmt.Sprintf(format, args...)),
	}
}

func within[N int64 | float64](t *Tenant, prefix, limit string, asked, ceiling N) error {
	if ceiling == 0 || asked <= ceiling {
		return nil
	}
	plain := func(n N) string { return strconv.FormatFloat(float64(n), 'f', -1, 64) }
	return t.forbid(prefix+limit, "max_limits."+limit, "%s is over the ceiling; ask for at most %s", plain(asked), plain(ceiling))
}

// lower returns the tighter of two limits, where zero is none.
func lower[N int64 | float64](a, b N) N {
	if a == 0 || b == 0 {
		return max(a, b)
	}
	return min(a, b)
}
