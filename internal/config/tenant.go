package config

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/hashicorp/hcl/v2"

	"github.com/sandfleet/sandfleet/schema"
)

type tenantBlock struct {
	Name          string         `hcl:"name,label"`
	At            hcl.Range      `hcl:",def_range"`
	Keys          *hcl.Attribute `hcl:"api_key_sha256,optional"`
	DefaultTier   *string        `hcl:"default_tier,optional"`
	DefaultTierAt hcl.Range      `hcl:"default_tier,attr_range"`
	MinimumTier   *string        `hcl:"minimum_tier,optional"`
	MinimumTierAt hcl.Range      `hcl:"minimum_tier,attr_range"`
	Images        *hcl.Attribute `hcl:"images,optional"`
	MaxRunning    *int           `hcl:"max_running,optional"`
	MaxRunningAt  hcl.Range      `hcl:"max_running,attr_range"`
	MaxQueued     *int           `hcl:"max_queued,optional"`
	MaxQueuedAt   hcl.Range      `hcl:"max_queued,attr_range"`
	Networks      *hcl.Attribute `hcl:"networks,optional"`
	E2BNetwork    string         `hcl:"e2b_network,optional"`
	E2BNetworkAt  hcl.Range      `hcl:"e2b_network,attr_range"`
	AllowRoot     *bool          `hcl:"allow_root,optional"`
	MaxStoreMB    *int64         `hcl:"max_store_mb,optional"`
	MaxStoreMBAt  hcl.Range      `hcl:"max_store_mb,attr_range"`
	MaxSessions   *int           `hcl:"max_sessions,optional"`
	MaxSessionsAt hcl.Range      `hcl:"max_sessions,attr_range"`
	AllowBuilds   bool           `hcl:"allow_builds,optional"`
	MaxImages     *int           `hcl:"max_images,optional"`
	MaxImagesAt   hcl.Range      `hcl:"max_images,attr_range"`
	PublicPorts   bool           `hcl:"allow_public_ports,optional"`
	MaxLimits     *limitsBlock   `hcl:"max_limits,block"`
	DefaultLimits *limitsBlock   `hcl:"default_limits,block"`
	MaxLifetime   *int64         `hcl:"max_session_lifetime_ms,optional"`
	MaxLifetimeAt hcl.Range      `hcl:"max_session_lifetime_ms,attr_range"`
}

type limitsBlock struct {
	TimeoutMS     *int64    `hcl:"timeout_ms,optional"`
	TimeoutMSAt   hcl.Range `hcl:"timeout_ms,attr_range"`
	CPUMS         *int64    `hcl:"cpu_ms,optional"`
	CPUMSAt       hcl.Range `hcl:"cpu_ms,attr_range"`
	CPUs          *float64  `hcl:"cpus,optional"`
	CPUsAt        hcl.Range `hcl:"cpus,attr_range"`
	MemoryMB      *int64    `hcl:"memory_mb,optional"`
	MemoryMBAt    hcl.Range `hcl:"memory_mb,attr_range"`
	Processes     *int64    `hcl:"processes,optional"`
	ProcessesAt   hcl.Range `hcl:"processes,attr_range"`
	DiskMB        *int64    `hcl:"disk_mb,optional"`
	DiskMBAt      hcl.Range `hcl:"disk_mb,attr_range"`
	OutputBytes   *int64    `hcl:"output_bytes,optional"`
	OutputBytesAt hcl.Range `hcl:"output_bytes,attr_range"`
}

// Weaker reports whether tier a isolates less than b. No tier is the weakest.
func Weaker(a, b schema.Tier) bool {
	return slices.Index(schema.Tiers(), a) < slices.Index(schema.Tiers(), b)
}

func buildTenants(blocks []tenantBlock, networks map[string]Network, owners keyOwners, found *faults) map[string]Tenant {
	tenants := map[string]Tenant{}
	for _, b := range blocks {
		if !ValidName(b.Name) {
			found.add(b.At, "tenant name %q must be 1 to 32 lower-case letters, digits and hyphens, and not start with a hyphen", b.Name)
		}
		if _, taken := tenants[b.Name]; taken {
			found.add(b.At, "tenant %q is defined twice; merge the blocks or rename one", b.Name)
		}
		t := Tenant{
			Name:        b.Name,
			KeyHashes:   owners.claim(b.Keys, fmt.Sprintf("tenant %q", b.Name), found),
			DefaultTier: tier(b.DefaultTier, b.DefaultTierAt, found),
			MinimumTier: tier(b.MinimumTier, b.MinimumTierAt, found),
			Images:      b.images(found),
			MaxRunning:  positive(b.MaxRunning, "max_running", b.MaxRunningAt, found),
			MaxQueued:   positive(b.MaxQueued, "max_queued", b.MaxQueuedAt, found),
			MaxSessions: positive(b.MaxSessions, "max_sessions", b.MaxSessionsAt, found),
			Networks:    b.grants(networks, found),
			E2BNetwork:  b.E2BNetwork,
			MaxLimits:   b.MaxLimits.build(found),
			AllowRoot:   b.AllowRoot,
			AllowBuilds: b.AllowBuilds,
			MaxImages:   positive(b.MaxImages, "max_images", b.MaxImagesAt, found),
			MaxStoreMB:  positive(b.MaxStoreMB, "max_store_mb", b.MaxStoreMBAt, found),

			AllowPublicPorts:     b.PublicPorts,
			DefaultLimits:        b.DefaultLimits.build(found),
			MaxSessionLifetimeMS: positive(b.MaxLifetime, "max_session_lifetime_ms", b.MaxLifetimeAt, found),
		}
		b.DefaultLimits.checkDefaults(t.DefaultLimits, t.MaxLimits, found)
		if t.MaxSessionLifetimeMS > math.MaxInt64/int64(time.Millisecond) {
			found.add(b.MaxLifetimeAt, "max_session_lifetime_ms is too large; give it in milliseconds, or leave it out for no cap")
		}
		if t.DefaultTier != "" && Weaker(t.DefaultTier, t.MinimumTier) {
			found.add(b.DefaultTierAt, "default_tier %q is weaker than minimum_tier %q; raise the one or lower the other", t.DefaultTier, t.MinimumTier)
		}
		if t.E2BNetwork != "" && !slices.Contains(t.Networks, t.E2BNetwork) {
			found.add(b.E2BNetworkAt, "e2b_network %q is not granted; add it to networks", t.E2BNetwork)
		}
		if t.MaxStoreMB > math.MaxInt64>>20 {
			found.add(b.MaxStoreMBAt, "max_store_mb is too large; give it in MiB, or leave it out for no cap")
		}
		tenants[b.Name] = t
	}
	return tenants
}

func (b tenantBlock) images(found *faults) []string {
	var names []string
	before := len(*found)
	for _, entry := range items(b.Images, found) {
		if entry.text == "" {
			found.add(entry.at, "an image's name is empty; `sandfleet image list` shows the names")
		}
		names = append(names, entry.text)
	}
	if b.Images != nil && len(names) == 0 && len(*found) == before {
		found.add(b.Images.Range, "images is empty, so nothing could run; list an image, or leave it out to allow all")
	}
	return names
}

func (b tenantBlock) grants(networks map[string]Network, found *faults) []string {
	var names []string
	for _, entry := range items(b.Networks, found) {
		if _, defined := networks[entry.text]; !defined {
			found.add(entry.at, "network %q is not defined; add a network %[1]q block or correct the name", entry.text)
		}
		names = append(names, entry.text)
	}
	return names
}

func tier(name *string, at hcl.Range, found *faults) schema.Tier {
	if name == nil {
		return ""
	}
	if !slices.Contains(schema.Tiers(), schema.Tier(*name)) {
		found.add(at, "%q is not a tier; use one of %q", *name, schema.Tiers())
		return ""
	}
	return schema.Tier(*name)
}

func (b *limitsBlock) build(found *faults) schema.Limits {
	if b == nil {
		return schema.Limits{}
	}
	return schema.Limits{
		TimeoutMS:   positive(b.TimeoutMS, "timeout_ms", b.TimeoutMSAt, found),
		CPUMS:       positive(b.CPUMS, "cpu_ms", b.CPUMSAt, found),
		CPUs:        positive(b.CPUs, "cpus", b.CPUsAt, found),
		MemoryMB:    positive(b.MemoryMB, "memory_mb", b.MemoryMBAt, found),
		Processes:   positive(b.Processes, "processes", b.ProcessesAt, found),
		DiskMB:      positive(b.DiskMB, "disk_mb", b.DiskMBAt, found),
		OutputBytes: positive(b.OutputBytes, "output_bytes", b.OutputBytesAt, found),
	}
}

// checkDefaults refuses a default that no request could ask for, or that is over its ceiling.
func (b *limitsBlock) checkDefaults(usual, most schema.Limits, found *faults) {
	if b == nil {
		return
	}
	for _, limit := range []struct {
		name        string
		at          hcl.Range
		alone       schema.Limits
		usual, most float64
	}{
		{"timeout_ms", b.TimeoutMSAt, schema.Limits{TimeoutMS: usual.TimeoutMS}, float64(usual.TimeoutMS), float64(most.TimeoutMS)},
		{"cpu_ms", b.CPUMSAt, schema.Limits{CPUMS: usual.CPUMS}, float64(usual.CPUMS), float64(most.CPUMS)},
		{"cpus", b.CPUsAt, schema.Limits{CPUs: usual.CPUs}, usual.CPUs, most.CPUs},
		{"memory_mb", b.MemoryMBAt, schema.Limits{MemoryMB: usual.MemoryMB}, float64(usual.MemoryMB), float64(most.MemoryMB)},
		{"processes", b.ProcessesAt, schema.Limits{Processes: usual.Processes}, float64(usual.Processes), float64(most.Processes)},
		{"disk_mb", b.DiskMBAt, schema.Limits{DiskMB: usual.DiskMB}, float64(usual.DiskMB), float64(most.DiskMB)},
		{"output_bytes", b.OutputBytesAt, schema.Limits{OutputBytes: usual.OutputBytes}, float64(usual.OutputBytes), float64(most.OutputBytes)},
	} {
		if refusal, bad := errors.AsType[*schema.Error](limit.alone.Validate()); bad && limit.usual > 0 {
			found.add(limit.at, "default_%s", refusal.Message)
		} else if limit.most > 0 && limit.usual > limit.most {
			found.add(limit.at, "default_limits.%s is over max_limits.%[1]s; lower the one or raise the other", limit.name)
		}
	}
}
