package queue

import (
	"cmp"
	"encoding/json"
	"slices"
	"time"

	"github.com/sandfleet/sandfleet/schema"
)

// SessionState is what a SessionRecord says of its session.
//
//	Open ─▶ running ── Pause ─▶ paused ── Claim ─▶ resuming ── Resume ─▶ running
//	           │                  ▲                 ▲    │
//	           │                 Park ◀─────────────┼────┘
//	           │                  │                 │
//	           ├─ Move, Orphan ─▶ moving ── Claim ──┘
//	           └─ Orphan ───────▶ lost
//
// End leads from any state to ended.
type SessionState string

// The states. A session has an owner only while it is running or resuming.
const (
	// SessionAbsent is the state of a session that has no record.
	SessionAbsent  SessionState = ""
	SessionRunning SessionState = "running"
	// SessionPaused waits for a call.
	SessionPaused SessionState = "paused"
	// SessionMoving is paused through no wish of its tenant, and waits for a worker.
	SessionMoving SessionState = "moving"
	// SessionResuming has not run since its snapshot, as far as any caller knows.
	SessionResuming SessionState = "resuming"
	SessionLost     SessionState = "lost"
	// SessionEnded stays for a moment, to tell those who follow the records.
	SessionEnded SessionState = "ended"
)

// lostFor is how long callers are told that a session is lost, and not that it is unknown.
const lostFor = time.Hour

// SessionRecord is the one stored message about a session. Each transition
// returns the next record, which Sessions.Write stores only over this one.
type SessionRecord struct {
	Ref SessionRef `json:"-"`

	State SessionState `json:"state"`
	// Owner is the instance that has the sandbox. Epoch rises whenever the session
	// gets or loses one, so a copy from an earlier epoch is never the session.
	Owner string `json:"owner,omitempty"`
	Epoch uint64 `json:"epoch"`
	// Info holds the request as the policy last admitted it, but for its
	// environment, which is in each snapshot.
	Info schema.Session `json:"info,omitzero"`
	// Ports repeats a part of Info, where a release that does not know it keeps it.
	Ports recordedPorts `json:"port_access,omitzero"`
	// Pin is set if its image is the catalogue's.
	Pin Pin `json:"pin,omitzero"`
	// Saved is the session's last snapshot, which nothing else refers to.
	Saved Saved `json:"saved,omitzero"`
	// Restored stays until a result that has it has reached its caller.
	Restored *schema.Restored `json:"restored,omitempty"`
	// Seat is the one that the last owner of a moving session left for the next.
	Seat SeatPass `json:"seat,omitzero"`
	// Reason says why the session is lost.
	Reason string `json:"reason,omitempty"`
	// Nonce lets a writer that got no answer recognise its own write.
	Nonce string `json:"nonce"`

	seq uint64
	// unknown holds the members that a later release wrote, to be written back.
	unknown map[string]json.RawMessage
	// illegal names a transition that the record's state did not allow.
	illegal string
}

type recordedPorts struct {
	Token    string              `json:"token"`
	Settings schema.PortSettings `json:"settings,omitzero"`
}

// Saved describes a snapshot in the store, as far as choosing a worker for it needs.
type Saved struct {
	ID      string    `json:"id"`
	TakenAt time.Time `json:"taken_at"`
	// Worker names the one that took it, and so has it in its cache.
	Worker string `json:"worker"`
	// Memory is what a worker must offer to take the memory. If it is empty, WhyNoMemory is not.
	Memory      string `json:"memory,omitempty"`
	WhyNoMemory string `json:"why_no_memory,omitempty"`
	ImageDigest string `json:"image_digest,omitempty"`
	// InTransit marks one that only carries a session to its next worker.
	InTransit bool `json:"in_transit,omitempty"`
}

// Follows reports whether the record was written after another of its session.
func (r SessionRecord) Follows(other SessionRecord) bool { return r.seq > other.seq }

// Asleep reports whether the session is in the store, and no worker has it.
func (r SessionRecord) Asleep() bool { return r.State == SessionPaused || r.State == SessionMoving }

// Over reports whether the session will never run again.
func (r SessionRecord) Over() bool { return r.State == SessionLost || r.State == SessionEnded }

// Recovers reports whether a running session would come back from its snapshot if
// its worker died. One that has only been moved does not, since its callers may
// know nothing of snapshots, and would not notice that it had gone back.
func (r SessionRecord) Recovers() bool { return r.Info.SnapshotEveryMS > 0 || r.Saved.ID != "" }

// Session returns what callers see.
func (r SessionRecord) Session() schema.Session {
	r.Info.Restored, r.Info.Tenant = r.Restored, r.Ref.Tenant
	return r.Info
}

// Extended returns a session with its lifetimes set anew.
func Extended(info schema.Session, to schema.Lifetimes) schema.Session {
	if to.IdleTimeoutMS > 0 {
		info.IdleTimeoutMS = to.IdleTimeoutMS
	}
	if to.LifetimeMS > 0 {
		info.ExpiresAt = time.Now().Add(time.Duration(to.LifetimeMS) * time.Millisecond).UTC()
	}
	if to.PauseAfterMS > 0 {
		info.PauseAfterMS, info.PausesAt = to.PauseAfterMS, time.Now().Add(time.Duration(to.PauseAfterMS)*time.Millisecond).UTC()
	}
	return info
}

// Capped returns a session that ends no later than so long after its creation. Zero is no cap.
func Capped(info schema.Session, mostMS int64) schema.Session {
	if latest := info.CreatedAt.Add(time.Duration(mostMS) * time.Millisecond); mostMS > 0 && info.ExpiresAt.After(latest) {
		info.ExpiresAt = latest
	}
	return info
}

// Expired reports whether the session's lifetime has ended.
func (r SessionRecord) Expired() bool { return time.Now().After(r.Info.ExpiresAt) }

// On names the session's image, for the transition that follows.
func (r SessionRecord) On(pin Pin) SessionRecord {
	r.Pin = pin
	return r
}

// Open begins the record of a new session.
func (r SessionRecord) Open(owner string, saved Saved) SessionRecord {
	r.Owner, r.Epoch, r.Saved = owner, 1, saved
	return r.become(SessionRunning, SessionAbsent)
}

// Amend keeps the state. It stores a new snapshot or Info, or only confirms the owner.
func (r SessionRecord) Amend(saved Saved) SessionRecord {
	r.Saved = saved
	return r.become(r.State, SessionRunning, SessionPaused, SessionMoving)
}

// Pause gives up the sandbox for a snapshot.
func (r SessionRecord) Pause(saved Saved) SessionRecord {
	return r.setAside(saved).become(SessionPaused, SessionRunning)
}

// Move is Pause for a session that is to go on elsewhere.
func (r SessionRecord) Move(saved Saved) SessionRecord {
	saved.InTransit = !r.Recovers()
	return r.setAside(saved).become(SessionMoving, SessionRunning)
}

// Claim makes a worker the owner, before it makes a sandbox.
func (r SessionRecord) Claim(owner string) SessionRecord {
	r.Owner, r.Epoch, r.Seat = owner, r.Epoch+1, SeatPass{}
	return r.become(SessionResuming, SessionPaused, SessionMoving)
}

// Resume says that the owner has the sandbox, which may change from now on.
func (r SessionRecord) Resume(saved Saved) SessionRecord {
	if r.Saved = saved; saved.InTransit {
		r.Saved = Saved{}
	}
	return r.become(SessionRunning, SessionResuming)
}

// Park leaves a session that could not be resumed as it was saved.
func (r SessionRecord) Park() SessionRecord {
	return r.setAside(r.Saved).become(SessionPaused, SessionResuming, SessionMoving)
}

// Orphan takes a session from an owner that no longer has it.
func (r SessionRecord) Orphan(why string) SessionRecord {
	switch {
	case r.State == SessionResuming:
		return r.Park()
	case r.Recovers():
		// A loss that no result has told of yet reaches further back than this one.
		r.Restored = cmp.Or(r.Restored, &schema.Restored{Snapshot: r.Saved.ID, TakenAt: r.Saved.TakenAt})
		return r.Move(r.Saved)
	}
	r.Info = schema.Session{ExpiresAt: time.Now().Add(lostFor).UTC()}
	r.Owner, r.Epoch, r.Saved, r.Pin, r.Reason = "", r.Epoch+1, Saved{}, Pin{}, why
	return r.become(SessionLost, SessionRunning)
}

// End is the last transition of every session.
func (r SessionRecord) End() SessionRecord {
	return SessionRecord{Ref: r.Ref, State: SessionEnded, Epoch: r.Epoch + 1, seq: r.seq}
}

func (r SessionRecord) setAside(saved Saved) SessionRecord {
	r.Owner, r.Epoch, r.Saved = "", r.Epoch+1, saved
	r.Info.State, r.Info.Worker = schema.SessionPaused, ""
	r.Info.MemoryKept, r.Info.MemoryReason = new(saved.Memory != ""), saved.WhyNoMemory
	return r
}

func (r SessionRecord) become(next SessionState, from ...SessionState) SessionRecord {
	if !slices.Contains(from, r.State) {
		r.illegal = "from " + string(r.State) + " to " + string(next)
	}
	r.State = next
	return r
}
