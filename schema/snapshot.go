package schema

import (
	"cmp"
	"strings"
	"time"
	"unicode"
)

// Snapshot describes a session's files at one moment, and its memory if that
// was kept. It outlives the session.
type Snapshot struct {
	ID   string `json:"id"`
	Name string `json:"name,omitempty"`
	// Session is the id of the session that it was taken of.
	Session string `json:"session,omitempty"`
	Tier    Tier   `json:"tier"`
	Image   string `json:"image,omitempty"`
	Limits  Limits `json:"limits"`

	MemoryKept bool `json:"memory_kept"`
	// MemoryReason says why MemoryKept is false.
	MemoryReason string `json:"memory_reason,omitempty"`
	// StoredBytes is what this snapshot added to the store.
	StoredBytes int64     `json:"stored_bytes"`
	CreatedAt   time.Time `json:"created_at"`
	// ExpiresAt is when the fleet deletes it, or zero for never.
	ExpiresAt time.Time `json:"expires_at,omitzero"`
	// Restored is the session's, as it was when the snapshot was taken.
	Restored *Restored `json:"restored,omitempty"`

	Tenant string `json:"tenant,omitempty"`
	// Parent is the session's Snapshot, as that was then. It may have been deleted.
	Parent string `json:"parent,omitempty"`
}

// Restored says that a session's worker died, and how far back that took it.
type Restored struct {
	Snapshot string    `json:"snapshot"`
	TakenAt  time.Time `json:"taken_at"`
}

// SnapshotRequest asks for a snapshot of a session, which runs on.
type SnapshotRequest struct {
	// Memory true is refused where memory cannot be kept, and false takes the
	// files only. Nil keeps memory where it can be kept.
	Memory *bool `json:"memory,omitempty"`
	// Name is the caller's own, and need not be unique. Only the id finds a snapshot.
	Name string `json:"name,omitempty"`
}

// PauseRequest asks to put a session in the store and free its sandbox.
type PauseRequest struct {
	// Memory is as in SnapshotRequest.
	Memory *bool `json:"memory,omitempty"`
}

// ForkRequest asks for copies of a session, which runs on.
type ForkRequest struct {
	// Count is at most MaxForks. Zero means one.
	Count int `json:"count,omitempty"`
}

// RollbackRequest asks to take a session back to a snapshot.
type RollbackRequest struct {
	Snapshot string `json:"snapshot"`
}

// Validate returns an *Error for a name that is too long or not one line of text.
func (r SnapshotRequest) Validate() error {
	if strings.ContainsFunc(r.Name, unicode.IsControl) {
		return invalid("name", "holds a control character, such as a line break; remove it")
	}
	return first(checkText("name", r.Name, maxNameBytes))
}

// Validate returns an *Error for a count out of bounds.
func (r ForkRequest) Validate() error { return first(checkSet("", "count", int64(r.Count))) }

// Validate returns an *Error if the request names no snapshot.
func (r RollbackRequest) Validate() error {
	if r.Snapshot == "" {
		return invalid("snapshot", "is empty; give the id of a snapshot")
	}
	return first(checkOrigin(r.Snapshot, ""))
}

// checkOrigin checks what a sandbox starts from. Whether a snapshot exists is
// for the fleet to say.
func checkOrigin(snapshot, image string) *Error {
	if snapshot != "" && image != "" {
		return invalid("snapshot", "is set along with image; keep one of them, since a snapshot has its own image")
	}
	return checkText("snapshot", snapshot, maxNameBytes)
}

func checkLabels(labels map[string]string) *Error {
	err := checkCount("labels", "labels", len(labels))
	for key, value := range labels {
		if key == "" || len(key) > maxNameBytes || strings.ContainsFunc(key, func(r rune) bool { return r == '=' || unicode.IsControl(r) }) {
			return invalid("labels", "has the key %s; a key is 1 to %d bytes with no = or control character", quote(key), maxNameBytes)
		}
		err = cmp.Or(err, checkText("labels", key, maxNameBytes), checkText(member("labels", key), value, maxLabelBytes))
	}
	return err
}
