// Package config reads the operator's policy file. Dispatchers enforce its
// tenants, and workers its networks.
package config

import (
	"crypto/sha256"
	"regexp"

	"github.com/sandfleet/sandfleet/schema"
)

// Version is the newest format that this release reads. A file that names no
// version is of version 1.
const Version = 1

// DefaultTenant is who calls a fleet that has no keys.
const DefaultTenant = "default"

// File is a valid policy.
type File struct {
	Tenants  map[string]Tenant
	Networks map[string]Network
	// Operators holds the keys of each, by name.
	Operators map[string][]KeyHash
	// Registries are the hosts from which a Dockerfile may take an image.
	Registries []string
	// MetricsForOperators keeps /metrics from tenants' keys.
	MetricsForOperators bool
	// Absent is true if the operator named no file.
	Absent bool
}

// KeyHash is the SHA-256 of an API key.
type KeyHash = [sha256.Size]byte

// Tenant says what one caller may ask for. A zero field sets no rule.
type Tenant struct {
	Name        string
	KeyHashes   []KeyHash
	DefaultTier schema.Tier
	MinimumTier schema.Tier
	// Images are the only ones allowed but for its own, and the first is the default.
	Images     []string
	MaxRunning int
	MaxQueued  int
	Networks   []string
	MaxLimits  schema.Limits
	// DefaultLimits take the place of the usual ones, in a job or a session that leaves them out.
	DefaultLimits schema.Limits
	// E2BNetwork is the one of Networks that stands for the internet in E2B's protocol.
	E2BNetwork string
	// AllowRoot holds for every tier. If it is nil, only a microVM has root.
	AllowRoot *bool
	// MaxStoreMB bounds its snapshots, paused sessions and images over all tiers, and apart from those, its results and waiting jobs.
	MaxStoreMB int64
	// MaxSessions counts running and paused sessions. Zero means the dispatcher's default.
	MaxSessions int
	// MaxSessionLifetimeMS bounds the time from a session's creation to its end, pauses included.
	MaxSessionLifetimeMS int64
	// AllowBuilds lets it make and run images of its own.
	AllowBuilds bool
	// MaxImages counts the names of those. Zero means the dispatcher's default.
	MaxImages int
	// AllowPublicPorts lets its sessions serve HTTP to callers who have no token.
	AllowPublicPorts bool
}

// Network says what a sandbox may reach. Its caps hold for each job or session.
type Network struct {
	Name        string
	Allow       []Endpoint
	Credentials map[Endpoint]Credential
	// MaxBytes caps the traffic in both directions together.
	MaxBytes int64
	// MaxConnections caps the connections that are open at once.
	MaxConnections int
	// CAFile holds more roots by which to verify a credential's host.
	CAFile string
	// Env is set in each sandbox that has this network, beneath the request's own.
	Env map[string]string
}

// The caps of a network that sets none.
const (
	DefaultMaxBytes       = 1 << 30
	DefaultMaxConnections = 64
)

// Credential is a header that the egress proxy adds for one endpoint.
type Credential struct {
	Header string
	// FromFile holds the header's whole value. It exists only on workers.
	FromFile string
	// PlainHTTP lets the header travel without TLS.
	PlainHTTP bool
}

var namePattern = regexp.MustCompile(`^[a-z0-9][a-z0-9-]{0,31}$`)

// ValidName reports whether a tenant may have this name.
func ValidName(name string) bool { return namePattern.MatchString(name) }

// Keyless reports whether no tenant has a key.
func (f *File) Keyless() bool {
	for _, tenant := range f.Tenants {
		if len(tenant.KeyHashes) > 0 {
			return false
		}
	}
	return true
}
