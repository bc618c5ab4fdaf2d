package schema

import "time"

// Caller says whose key a call came with.
type Caller struct {
	// Name is the operator's, or else the tenant's.
	Name string `json:"name"`
	// Tenant is the one as which its own work runs.
	Tenant string `json:"tenant"`
	// Operator is also set for the one caller of a fleet that has no policy file.
	Operator bool `json:"operator"`
	// Keyless is set if the fleet serves callers that have no key.
	Keyless bool `json:"keyless"`
	// DefaultTier is that of its requests that name none.
	DefaultTier Tier  `json:"default_tier,omitempty"`
	Rules       Rules `json:"rules"`
}

// Rules is what the policy allows a tenant. A field that is left out sets no rule.
type Rules struct {
	MaxRunning           int      `json:"max_running,omitempty"`
	MaxQueued            int      `json:"max_queued"`
	MaxSessions          int      `json:"max_sessions"`
	MaxSessionLifetimeMS int64    `json:"max_session_lifetime_ms,omitempty"`
	MaxStoreMB           int64    `json:"max_store_mb,omitempty"`
	MaxImages            int      `json:"max_images"`
	MinimumTier          Tier     `json:"minimum_tier,omitempty"`
	DefaultTier          Tier     `json:"default_tier,omitempty"`
	Images               []string `json:"images,omitempty"`
	Networks             []string `json:"networks,omitempty"`
	// AllowRoot is nil if only a microVM has root.
	AllowRoot        *bool  `json:"allow_root,omitempty"`
	AllowBuilds      bool   `json:"allow_builds"`
	AllowPublicPorts bool   `json:"allow_public_ports"`
	MaxLimits        Limits `json:"max_limits,omitzero"`
	DefaultLimits    Limits `json:"default_limits,omitzero"`
}

// UsageFilter selects a tenant, and a period that is widened to whole days of UTC.
// The zero value is for all tenants that the caller may see, over the last 30 days.
type UsageFilter struct {
	Tenant       string
	Since, Until time.Time
}

// UsageReport says what tenants used from Since up to Until, and what they hold now.
type UsageReport struct {
	Since   time.Time     `json:"since"`
	Until   time.Time     `json:"until"`
	Tenants []TenantUsage `json:"tenants"`
}

// Consumption is what a tenant used over some time.
type Consumption struct {
	// Executions counts the jobs and cells that ended.
	Executions int64 `json:"executions"`
	// CPUMS is the processor time of its jobs, and of all that ran in its sessions.
	CPUMS float64 `json:"cpu_ms"`
	// MemoryMBMS is the memory_mb of each job and session, times the milliseconds for which it ran.
	MemoryMBMS float64 `json:"memory_mb_ms"`
	// SessionMS is for how long its sessions ran. Paused ones do not count.
	SessionMS float64 `json:"session_ms"`
}

// Plus returns the sum of two.
func (c Consumption) Plus(more Consumption) Consumption {
	return Consumption{c.Executions + more.Executions, c.CPUMS + more.CPUMS, c.MemoryMBMS + more.MemoryMBMS, c.SessionMS + more.SessionMS}
}

// TenantUsage is one tenant's Consumption over a period, and what it holds now.
type TenantUsage struct {
	Tenant string `json:"tenant"`
	Consumption

	// StoredBytes is the sum of the next two, to each of which max_store_mb applies.
	StoredBytes int64 `json:"stored_bytes"`
	// ResultBytes counts results and waiting jobs.
	ResultBytes int64 `json:"result_bytes"`
	// SnapshotBytes counts snapshots, paused sessions and images.
	SnapshotBytes int64 `json:"snapshot_bytes"`
	// Running and Queued count jobs.
	Running int64 `json:"running"`
	Queued  int64 `json:"queued"`
	// Sessions includes PausedSessions.
	Sessions       int `json:"sessions"`
	PausedSessions int `json:"paused_sessions"`
	Images         int `json:"images"`
	// Rules is nil for a tenant that the policy no longer has.
	Rules *Rules `json:"rules,omitempty"`
}
