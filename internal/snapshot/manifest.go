package snapshot

import (
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"time"

	"github.com/sandfleet/sandfleet/schema"
)

// Format is the version of the manifests that this release writes.
const Format = 1

// Manifest describes a snapshot. Commit sets Format, Scope, Parts and StoredBytes,
// and ID and CreatedAt if they are empty.
type Manifest struct {
	Format int `json:"-"`
	// ID is 1 to 128 letters, digits, hyphens and underscores.
	ID string `json:"id"`
	Scope
	// Name, Session, Parent and Labels are the caller's, and mean nothing to the store.
	Name    string            `json:"name,omitempty"`
	Session string            `json:"session,omitempty"`
	Parent  string            `json:"parent,omitempty"`
	Labels  map[string]string `json:"labels,omitempty"`

	Image       string `json:"image,omitempty"`
	ImageDigest string `json:"image_digest,omitempty"`
	// ImageOwner is set if the image is in this store, and ImageTrusted if an operator made it.
	ImageOwner   string        `json:"image_owner,omitempty"`
	ImageTrusted bool          `json:"image_trusted,omitempty"`
	Limits       schema.Limits `json:"limits"`
	CreatedAt    time.Time     `json:"created_at"`
	// ExpiresAt is when the snapshot deletes itself, or zero for never.
	ExpiresAt time.Time `json:"expires_at,omitzero"`
	// Memory is what a worker must offer to take the memory, or empty for files only.
	Memory string `json:"memory,omitempty"`
	// Restored is set if the session had gone back, and no caller had been told.
	Restored *schema.Restored `json:"restored,omitempty"`
	// State is the engine's own.
	State json.RawMessage `json:"state,omitempty"`
	Parts []Part          `json:"parts"`
	// StoredBytes is the size of the chunks that this snapshot added to the store.
	StoredBytes int64 `json:"stored_bytes"`
}

// Part describes one stream of bytes.
type Part struct {
	Name string `json:"name"`
	Size int64  `json:"size"`
	// Rows counts its chunks and holes.
	Rows int `json:"rows"`
}

func (m Manifest) expired() bool { return !m.ExpiresAt.IsZero() && time.Now().After(m.ExpiresAt) }

// head is a manifest as it is stored. The list of the parts' chunks is itself
// kept in chunks, so a head stays small however large its snapshot is.
type head struct {
	Manifest
	Table []ref `json:"table"`
	// sum tells this snapshot from any other that had its ID.
	sum  Sum
	size int64
}

const firstLine = "sandfleet-snapshot %d %s\n"

// encode returns a line with the format and a checksum, and then JSON.
func (h *head) encode() ([]byte, error) {
	body, err := json.Marshal(h)
	if err != nil {
		return nil, fmt.Errorf("encode the manifest: %w", err)
	}
	h.sum = sha256.Sum256(body)
	data := append(fmt.Appendf(nil, firstLine, Format, h.sum), body...)
	if h.size = int64(len(data)); h.size > MaxObject {
		return nil, fmt.Errorf("the manifest takes %d bytes, and the most is %d", h.size, MaxObject)
	}
	return data, nil
}

func decodeHead(key Key, data []byte) (head, error) {
	first, body, _ := bytes.Cut(data, []byte("\n"))
	h := head{sum: sha256.Sum256(body), size: int64(len(data))}
	var sum string
	_, _ = fmt.Sscanf(string(first), firstLine, &h.Format, &sum) // What it cannot read fails below.
	switch {
	case h.Format > Format:
		return head{}, fmt.Errorf("%w (its format is %d)", ErrNewer, h.Format)
	case h.Format < 1 || sum != h.sum.String():
		return head{}, fmt.Errorf("%w: the manifest does not match its checksum", ErrDamaged)
	case json.Unmarshal(body, &h) != nil || !h.sound():
		return head{}, fmt.Errorf("%w: the manifest is malformed", ErrDamaged)
	case h.Scope != key.Scope || h.ID != key.Name:
		return head{}, fmt.Errorf("%w: the manifest is another snapshot's", ErrDamaged)
	}
	return h, nil
}

// sound reports whether Commit could have made the head, and the table has the size
// that the parts call for, within the limits. Any worker of the tier could have written it.
func (h head) sound() bool {
	var rows, size int64
	named := map[string]bool{}
	for _, p := range h.Parts {
		if p.Rows < 0 || p.Rows > maxRows || named[p.Name] {
			return false
		}
		named[p.Name] = true
		rows += int64(p.Rows)
	}
	for _, r := range h.Table {
		if r.Size < 1 || r.Size > MaxChunk {
			return false
		}
		size += r.Size
	}
	return rows <= maxRows && size == rows*rowBytes &&
		writable(h.CreatedAt) && writable(h.ExpiresAt) && (h.Restored == nil || writable(h.Restored.TakenAt))
}

// writable is false for the few times that JSON reads and cannot write.
func writable(t time.Time) bool {
	_, err := t.MarshalJSON()
	return err == nil
}
