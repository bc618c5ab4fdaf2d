package queue

import (
	"crypto/rand"
	"encoding/hex"
	"regexp"

	"github.com/sandfleet/sandfleet/schema"
)

// An id starts with a letter for its kind and one for its tier, so that finding
// it takes no index. A keyed job's id names no tier, since a repeat of its key
// must find it whichever tier the repeat asks for.
var (
	executionID = regexp.MustCompile(`^(?:[jc]([pcm])|jk)-[0-9a-f]{32}$`)
	sessionID   = regexp.MustCompile(`^(s([pcm])-([0-9a-f]{16})-[0-9a-f]{24})([0-9a-f]{8})$`)
)

// NewJobID returns the id of a job. With an idempotency key it is the same each time.
func NewJobID(tier schema.Tier, tenant, key string) string {
	if key != "" {
		return "jk-" + digest(tenant, key)[:32]
	}
	return "j" + string(tier[0]) + "-" + randomHex(32)
}

// NewCellID is NewJobID for a cell. Each session has its own keys.
func NewCellID(s SessionRef, key string) string {
	if key != "" {
		return "c" + string(s.Tier[0]) + "-" + digest(s.ID, key)[:32]
	}
	return "c" + string(s.Tier[0]) + "-" + randomHex(32)
}

// ParseID returns the tier that an execution's id names, which is empty for a
// keyed job. Only an id that it accepts may go into a Ref.
func ParseID(id string) (tier schema.Tier, ok bool) {
	match := executionID.FindStringSubmatch(id)
	if match == nil {
		return "", false
	}
	return tierByLetter(match[1]), true
}

// Cell reports whether the execution is a session's cell, which has no job.
func (r Ref) Cell() bool { return r.ID[0] == 'c' }

// SessionRef names a session and the worker that hosts it.
type SessionRef struct {
	Tier                 schema.Tier
	Tenant, ID, Instance string
}

// NewInstance returns a name for one life of a worker or a connection.
func NewInstance() string { return randomHex(16) }

// NewSession names a session that the instance is to host.
func NewSession(tier schema.Tier, tenant, instance string) SessionRef {
	id := "s" + string(tier[0]) + "-" + instance + "-" + randomHex(24)
	return SessionRef{Tier: tier, Tenant: tenant, Instance: instance, ID: id + digest(tenant, id)[:8]}
}

// ParseSession accepts only an id that was made for this tenant. The id ends in
// a checksum, which tells a lost session from a mistyped or foreign one when
// there is no worker left to ask. The worker checks ownership itself.
func ParseSession(tenant, id string) (SessionRef, bool) {
	match := sessionID.FindStringSubmatch(id)
	if match == nil || match[4] != digest(tenant, match[1])[:8] {
		return SessionRef{}, false
	}
	return SessionRef{Tier: tierByLetter(match[2]), Tenant: tenant, ID: id, Instance: match[3]}, true
}

func tierByLetter(letter string) schema.Tier {
	for _, tier := range schema.Tiers() {
		if string(tier[0]) == letter {
			return tier
		}
	}
	return ""
}

func randomHex(digits int) string {
	raw := make([]byte, digits/2)
	rand.Read(raw)
	return hex.EncodeToString(raw)
}
