// Package saved is what dispatchers and workers agree on about the snapshots of
// sessions: their ids, what their manifests hold, and the refusals for the
// store's failures.
//
// A snapshot that a tenant asked for has an id that names its tier. Any other
// belongs to one session, has an id that names it, and is garbage unless that
// session's record refers to it or forks are starting from it.
package saved

import (
	"crypto/rand"
	"errors"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/sandfleet/sandfleet/internal/queue"
	"github.com/sandfleet/sandfleet/internal/relay"
	"github.com/sandfleet/sandfleet/internal/snapshot"
	"github.com/sandfleet/sandfleet/schema"
)

// The labels of a manifest.
const (
	workerLabel      = "worker"
	whyNoMemoryLabel = "why_no_memory"
)

// The parts that are no memory.
const (
	// FilesPart is the one that sandboxes export.
	FilesPart = "files"
	// EnvPart holds a session's environment as JSON, which may be too large for its record.
	EnvPart = "session-env"
)

// FilesOnly is why a snapshot has no memory if that was the caller's wish.
const FilesOnly = "only the files were asked for"

var tenantID = regexp.MustCompile(`^n([pcm])-[a-z2-7]{26}$`)

// Name gives a manifest of a session's the id, name and lifetime that were asked for.
func Name(m *snapshot.Manifest, ref queue.SessionRef, s relay.Saving) {
	m.ID, m.Name = "n"+string(ref.Tier[0])+"-"+random(), s.Name
	if s.Private {
		m.ID = ref.ID + "_" + random()[:16]
	}
	if s.TTL > 0 {
		m.ExpiresAt = time.Now().Add(s.TTL).UTC()
	}
}

// TierOf returns the tier on which a tenant's snapshot was taken. The id may be any text.
func TierOf(id string) (schema.Tier, bool) {
	if tenantID.MatchString(id) {
		for _, tier := range schema.Tiers() {
			if tier[0] == id[1] {
				return tier, true
			}
		}
	}
	return "", false
}

// SessionOf returns the session whose own snapshot has this id.
func SessionOf(tenant, id string) (queue.SessionRef, bool) {
	session, _, found := strings.Cut(id, "_")
	ref, ok := queue.ParseSession(tenant, session)
	return ref, found && ok
}

func random() string { return strings.ToLower(rand.Text()[:26]) }

// Scope returns where a session's snapshots lie.
func Scope(ref queue.SessionRef) snapshot.Scope {
	return snapshot.Scope{Tenant: ref.Tenant, Tier: ref.Tier}
}

// Labels returns those of a manifest.
func Labels(worker, whyNoMemory string) map[string]string {
	return map[string]string{workerLabel: worker, whyNoMemoryLabel: whyNoMemory}
}

// Summary returns what a session's record holds of a snapshot.
func Summary(m snapshot.Manifest) queue.Saved {
	return queue.Saved{
		ID: m.ID, TakenAt: m.CreatedAt.UTC(), Worker: m.Labels[workerLabel], ImageDigest: m.ImageDigest,
		Memory: m.Memory, WhyNoMemory: m.Labels[whyNoMemoryLabel],
	}
}

// PinOf returns the pin of a snapshot's image, which is not set if that is a worker's own.
func PinOf(m snapshot.Manifest) queue.Pin {
	if m.ImageOwner == "" {
		return queue.Pin{}
	}
	return queue.Pin{Owner: m.ImageOwner, Digest: m.ImageDigest, Trusted: m.ImageTrusted}
}

// DropMemory edits a manifest so that a copy has the files alone.
func DropMemory(m *snapshot.Manifest, why string) {
	if m.Memory != "" {
		m.Memory, m.Labels = "", Labels(m.Labels[workerLabel], why)
		m.Parts = slices.DeleteFunc(m.Parts, func(p snapshot.Part) bool { return p.Name != FilesPart && p.Name != EnvPart })
	}
}

// Describe returns what a tenant sees of a snapshot.
func Describe(m snapshot.Manifest) schema.Snapshot {
	return schema.Snapshot{
		ID: m.ID, Name: m.Name, Session: m.Session, Tier: m.Tier, Image: m.Image, Limits: m.Limits,
		MemoryKept: m.Memory != "", MemoryReason: m.Labels[whyNoMemoryLabel], StoredBytes: m.StoredBytes,
		CreatedAt: m.CreatedAt.UTC(), ExpiresAt: m.ExpiresAt.UTC(), Restored: m.Restored, Tenant: m.Tenant, Parent: m.Parent,
	}
}

// Unknown is the refusal for a snapshot that does not exist, or is another tenant's.
func Unknown(id string) *schema.Error {
	return schema.Errorf(schema.CodeNotFound, "there is no snapshot %.80q; it may have been deleted or have expired", id)
}

// Missing is the refusal for a paused session whose own snapshot is not in the store.
func Missing(session string) *schema.Error {
	return schema.Errorf(schema.CodeSnapshotDamaged, "the snapshot of session %s is missing from the store; roll the session back to another, or delete it", session)
}

// NoMemory is the refusal of memory: true.
func NoMemory(why string) *schema.Error {
	return &schema.Error{Code: schema.CodeInvalidRequest, Field: "memory",
		Message: "memory is true, but cannot be kept: " + why + "; leave it out to keep the files alone"}
}

// Refusal returns the refusal for a failure of the store that trying again
// cannot mend, and any other error as it is.
func Refusal(err error) error {
	switch {
	case errors.Is(err, snapshot.ErrFull):
		return schema.Errorf(schema.CodeStoreFull, "%v; delete snapshots or paused sessions, or ask the operator for more room", err)
	case errors.Is(err, snapshot.ErrQuota):
		return schema.Errorf(schema.CodeStoreFull, "%v", err)
	case errors.Is(err, snapshot.ErrMissing), errors.Is(err, snapshot.ErrDamaged):
		return schema.Errorf(schema.CodeSnapshotDamaged, "%v; use another snapshot", err)
	}
	return err
}
