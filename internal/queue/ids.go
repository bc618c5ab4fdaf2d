package queue

import (
	"crypto/rand"
	"encoding/hex"
	"regexp"
	"strings"

	"github.com/sandfleet/sandfleet/schema"
)

// An id starts with a letter for its kind and one for its tier, so that finding
// it takes no index. A keyed job's id names no tier, since a repeat of its key
// must find it whichever tier the repeat asks for.
var (
	executionID  = regexp.MustCompile(`^(?:[jc]([pcm])|jk)-[0-9a-f]{32}$`)
	sessionID    = regexp.MustCompile(`^(s([pcm])-([0-9a-f]{16})-[0-9a-f]{24})([0-9a-f]{8})$`)
	instanceName = regexp.MustCompile(`^[0-9a-f]{16}$`)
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

// SessionRef names a session and a worker. Its id names the one that first hosted it.
type SessionRef struct {
	Tier                 schema.Tier
	Tenant, ID, Instance string
}

// NewInstance returns a name for one life of a worker or a connection.
func NewInstance() string { return randomHex(16) }

// recordedMark ends the random part of the id of a session that has a record. So
// every release can parse the id, and a missing record means a session that has ended.
const recordedMark = "00000003"

// NewSession names a session for an instance that reads a format. From Format3
// on, the session has a record.
func NewSession(tier schema.Tier, tenant, instance string, reads Format) SessionRef {
	id := "s" + string(tier[0]) + "-" + instance + "-" + randomHex(16)
	if reads >= Format3 {
		id += recordedMark
	} else {
		id += "f" + randomHex(8)[1:]
	}
	return SessionRef{Tier: tier, Tenant: tenant, Instance: instance, ID: id + digest(tenant, id)[:8]}
}

// Recorded reports whether the session has a record. One that a dispatcher or a
// worker of an earlier release made has none, and ends with its worker.
func (r SessionRef) Recorded() bool {
	return len(r.ID) > 8 && strings.HasSuffix(r.ID[:len(r.ID)-8], recordedMark)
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
