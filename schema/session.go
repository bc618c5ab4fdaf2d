package schema

import "time"

// SessionRequest asks for a sandbox that keeps its state between cells.
type SessionRequest struct {
	Tier  Tier   `json:"tier,omitempty"`
	Image string `json:"image,omitempty"`
	// Limits on memory, processes, disk and processors hold for the whole
	// session. The others are the defaults of each cell.
	Limits  Limits `json:"limits,omitzero"`
	Network string `json:"network,omitempty"`
	// Env is set for every cell and command.
	Env map[string]string `json:"env,omitempty"`
	// Metadata is the caller's own, and is returned as given.
	Metadata map[string]string `json:"metadata,omitempty"`
	Lifetimes

	// Snapshot is the id of a snapshot to start from, in place of Image. The
	// tier and limits that are left out are the snapshot's. A worker of an
	// earlier release would ignore it, OnIdle and SnapshotEveryMS, so it must
	// not be offered a session that sets one.
	Snapshot string `json:"snapshot,omitempty"`
	// OnIdle is what the idle timeout does. It defaults to IdleDelete.
	OnIdle OnIdle `json:"on_idle,omitempty"`
	// SnapshotEveryMS saves the session this often while it changes, so that it
	// outlives its worker. With zero, it is lost if its worker dies.
	SnapshotEveryMS int64 `json:"snapshot_every_ms,omitempty"`
	// Labels are strings to search by.
	Labels map[string]string `json:"labels,omitempty"`

	// PauseFilesOnly leaves out the memory when the session pauses by itself.
	PauseFilesOnly bool         `json:"pause_files_only,omitempty"`
	Ports          PortSettings `json:"ports,omitzero"`
	Egress         Egress       `json:"egress,omitzero"`
	// IdempotencyKey answers a repeat with the session that the first call made, while that lives.
	IdempotencyKey string `json:"idempotency_key,omitempty"`
}

// OnIdle is what becomes of a session that has been idle for its timeout.
type OnIdle string

// The fates of an idle session.
const (
	IdleDelete OnIdle = "delete"
	IdlePause  OnIdle = "pause"
)

// SessionState says whether a session has a sandbox.
type SessionState string

// The states that callers see. A call waits while a session is between them.
const (
	SessionRunning SessionState = "running"
	SessionPaused  SessionState = "paused"
)

// DefaultLifetimeMS is that of a session that sets none, unless its idle timeout is longer.
const DefaultLifetimeMS = 24 * 3600 * 1000

// Lifetimes says when a session ends or pauses by itself. It is also the body that
// extends a session, where all count from now and a zero field is unchanged.
type Lifetimes struct {
	// IdleTimeoutMS ends the session after this long without a call.
	IdleTimeoutMS int64 `json:"idle_timeout_ms,omitempty"`
	// LifetimeMS ends the session after this long, busy or not.
	LifetimeMS int64 `json:"lifetime_ms,omitempty"`
	// PauseAfterMS pauses the session after this long, busy or not. Each resume starts the count again.
	PauseAfterMS int64 `json:"pause_after_ms,omitempty"`
}

// Session describes a live session.
type Session struct {
	ID            string            `json:"id"`
	Tier          Tier              `json:"tier"`
	Image         string            `json:"image,omitempty"`
	Isolation     string            `json:"isolation"`
	Worker        string            `json:"worker"`
	Limits        Limits            `json:"limits"`
	Network       string            `json:"network,omitempty"`
	Metadata      map[string]string `json:"metadata,omitempty"`
	IdleTimeoutMS int64             `json:"idle_timeout_ms"`
	CreatedAt     time.Time         `json:"created_at"`
	// ExpiresAt is the end of its total lifetime.
	ExpiresAt time.Time `json:"expires_at"`

	// State is empty only from a fleet of an earlier release.
	State SessionState `json:"state,omitempty"`
	// MemoryKept tells whether variables and processes came through its latest
	// pause, resume, move, rollback or start from a snapshot. It is nil before any.
	MemoryKept *bool `json:"memory_kept,omitempty"`
	// MemoryReason says why MemoryKept is false.
	MemoryReason string `json:"memory_reason,omitempty"`
	// ImageDigest is that of the catalogue's image, which the session keeps whatever becomes of the name.
	ImageDigest string `json:"image_digest,omitempty"`
	// ImageChanged is set once its files have been opened on another build of its image.
	ImageChanged bool `json:"image_changed,omitempty"`
	// Restored is set after its worker died, until a result has said so.
	Restored *Restored `json:"restored,omitempty"`

	OnIdle          OnIdle            `json:"on_idle,omitempty"`
	SnapshotEveryMS int64             `json:"snapshot_every_ms,omitempty"`
	Labels          map[string]string `json:"labels,omitempty"`

	PauseAfterMS int64 `json:"pause_after_ms,omitempty"`
	// PausesAt is when PauseAfterMS runs out.
	PausesAt       time.Time    `json:"pauses_at,omitzero"`
	PauseFilesOnly bool         `json:"pause_files_only,omitempty"`
	Ports          PortSettings `json:"ports,omitzero"`
	Egress         Egress       `json:"egress,omitzero"`
	// PortToken opens all of the session's ports. It runs no code and reads no file.
	PortToken string `json:"port_token,omitempty"`

	Tenant string `json:"tenant,omitempty"`
	// Snapshot is the one that it started from, or was last rolled back to. A fork has that of its origin.
	Snapshot string `json:"snapshot,omitempty"`
	// ForkedFrom is the id of the session of which it is a copy.
	ForkedFrom string `json:"forked_from,omitempty"`
}

// Context is one of a session's interpreters, with variables of its own.
type Context struct {
	// Name is DefaultContext for that of cells which name none.
	Name     string   `json:"name"`
	Language Language `json:"language,omitempty"`
	Cwd      string   `json:"cwd,omitempty"`
}

// DefaultContext is a name that no other context can have.
const DefaultContext = "-"

// Sample is what a session was using at one moment.
type Sample struct {
	At time.Time `json:"at"`
	// CPUs is the average number of busy processors since the sample before.
	CPUs        float64 `json:"cpus"`
	MemoryBytes int64   `json:"memory_bytes"`
	DiskBytes   int64   `json:"disk_bytes"`
}
