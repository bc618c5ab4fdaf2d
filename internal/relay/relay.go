// Package relay carries calls about sessions from any dispatcher to the worker
// that hosts them, over the queue's calls.
//
// A call's input is a line of JSON, followed for a write by the file's bytes.
// Its output is lines of JSON: events, announcements of raw bytes, and one that
// ends the call with a value or a refusal.
package relay

import (
	"bufio"
	"encoding/json"
	"io"
	"strings"
	"time"

	"github.com/sandfleet/sandfleet/internal/bulk"
	"github.com/sandfleet/sandfleet/internal/queue"
	"github.com/sandfleet/sandfleet/internal/session"
	"github.com/sandfleet/sandfleet/schema"
)

// Cell is an admitted request for a session.
type Cell struct {
	ID      string         `json:"id"`
	Request schema.Request `json:"request"`
	// Digest identifies the body that came with an idempotency key.
	Digest string `json:"digest,omitempty"`
	// MostMS is the policy's ceiling on timeout_ms, which may have fallen below the session's own.
	MostMS int64 `json:"most_ms,omitempty"`
}

// Opening is an admitted request for a session's sandbox: its first, or the one
// in which it resumes or to which it rolls back.
type Opening struct {
	// Request's snapshot, if it names one, is in the store of the session's tier.
	Request schema.SessionRequest `json:"request"`
	// Pin is set if Request's image is the catalogue's. Only a worker of queue.Format4 heeds it.
	Pin queue.Pin `json:"pin,omitzero"`
	// MaxRunning is the tenant's cap, against which the session counts.
	MaxRunning int `json:"max_running,omitempty"`
	// AllowRoot is the policy's consent to root and sudo, for the sandbox's whole life.
	AllowRoot bool `json:"allow_root,omitempty"`
	// Quota is as in Saving, for the snapshots that the worker takes unasked.
	Quota int64 `json:"quota,omitempty"`
	// Epoch is that of the record of the session that is to resume. In any other, it does not.
	Epoch uint64 `json:"epoch,omitempty"`
	// Restored is that of the session of which this is to be a fork.
	Restored *schema.Restored `json:"restored,omitempty"`
	// ForkedFrom and Ancestor are that session's id and Snapshot.
	ForkedFrom string `json:"forked_from,omitempty"`
	Ancestor   string `json:"ancestor,omitempty"`
	// MostLifetimeMS is the tenant's max_session_lifetime_ms.
	MostLifetimeMS int64 `json:"most_lifetime_ms,omitempty"`
}

// Saving is an admitted request for a pause or a snapshot.
type Saving struct {
	schema.SnapshotRequest
	// Quota is what the tenant may store on the session's tier. Zero is no bound.
	Quota int64 `json:"quota,omitempty"`
	// TTL is how long a snapshot is kept. Zero is for ever.
	TTL time.Duration `json:"ttl,omitempty"`
	// Private keeps a snapshot out of the tenant's sight.
	Private bool `json:"private,omitempty"`
	// KeepsEgress comes with the private snapshot of a fork whose copies will get the session's egress.
	KeepsEgress bool `json:"keeps_egress,omitempty"`
}

// args holds the arguments of every operation. Each uses a few.
type args struct {
	Op      string            `json:"op"`
	Tenant  string            `json:"tenant"`
	Session string            `json:"session,omitempty"`
	Trace   map[string]string `json:"trace,omitempty"`

	Opening   Opening          `json:"opening,omitzero"`
	Saving    Saving           `json:"saving,omitzero"`
	Lifetimes schema.Lifetimes `json:"lifetimes,omitzero"`
	Cell      Cell             `json:"cell,omitzero"`
	Stream    bool             `json:"stream,omitempty"`
	Context   session.Context  `json:"context,omitzero"`
	Command   session.Command  `json:"command,omitzero"`
	User      schema.User      `json:"user,omitempty"`

	Step        session.Step        `json:"step,omitzero"`
	Destination session.Destination `json:"destination,omitzero"`

	// Paths travel as bytes, since a file's name need not be UTF-8.
	Path   []byte `json:"path,omitempty"`
	To     []byte `json:"to,omitempty"`
	Offset int64  `json:"offset,omitempty"`
	Length int64  `json:"length,omitempty"`
	PID    int    `json:"pid,omitempty"`
	Signal int    `json:"signal,omitempty"`
	Data   []byte `json:"data,omitempty"`
	Last   bool   `json:"last,omitempty"`

	// Item is the id of a watch, a connection or an execution, or an order.
	Item    string              `json:"item,omitempty"`
	Reading schema.Reading      `json:"reading,omitzero"`
	Size    schema.TerminalSize `json:"size,omitzero"`
	Watch   schema.WatchRequest `json:"watch,omitzero"`
	Port    int                 `json:"port,omitempty"`
	Egress  schema.Egress       `json:"egress,omitzero"`
	File    *schema.FileOptions `json:"file,omitempty"`
}

// A prefix goes before the name of an operation whose arguments need that format. A worker of an earlier release
// would ignore a field that it does not know, but it refuses a name that it does not know, and asks to be upgraded.
const format2Prefix, format5Prefix, format6Prefix = "v2/", "v5/", "v6/"

func (a args) encode() (bulk.JSON, error) {
	switch format := max(queue.FormatOf(a.Cell.Request), queue.FormatOfUser(a.Command.User), queue.FormatOfUser(a.User)); {
	case a.Command.Terminal != nil || a.File != nil || a.Lifetimes.PauseAfterMS > 0:
		a.Op = format6Prefix + a.Op
	case format >= queue.Format5:
		a.Op = format5Prefix + a.Op
	case format >= queue.Format2:
		a.Op = format2Prefix + a.Op
	}
	return bulk.Encode(a)
}

func (a *args) decode(line []byte) error {
	err := bulk.Decode(line, a)
	for _, prefix := range []string{format2Prefix, format5Prefix, format6Prefix} {
		a.Op = strings.TrimPrefix(a.Op, prefix)
	}
	return err
}

// frame is one line of a call's output.
type frame[Value any] struct {
	Event *schema.Event `json:"event,omitempty"`
	// Bytes is how many raw bytes follow the line.
	Bytes int `json:"bytes,omitempty"`
	// Next is the length of the next line, if that is long.
	Next int64 `json:"next,omitempty"`

	End        bool          `json:"end,omitempty"`
	Value      Value         `json:"value,omitzero"`
	Error      *schema.Error `json:"error,omitempty"`
	RetryAfter time.Duration `json:"retry_after,omitempty"`
	// Absent and Begun make the error an *Absent.
	Absent bool `json:"absent,omitempty"`
	Begun  bool `json:"begun,omitempty"`
}

// readLine waits for room for a line whose length was announced. Any other is short, or from an earlier release.
func readLine(r *bufio.Reader, length int64, take func(int64) error) ([]byte, error) {
	if length <= 0 || length > 8*schema.MaxBodyBytes {
		return r.ReadBytes('\n')
	}
	if err := take(length); err != nil {
		return nil, err
	}
	line := make([]byte, length)
	_, err := io.ReadFull(r, line)
	return line, err
}

// none is the value of an operation that has none.
type none = json.RawMessage

// NoSession is the refusal for a session that does not exist, or is another tenant's.
func NoSession(id string) *schema.Error {
	return schema.Errorf(schema.CodeNotFound, "there is no session %.80q; it may have been deleted or have timed out, so create another", id)
}

// Unrecorded is the refusal of what a session with no record cannot do.
func Unrecorded(id string) *schema.Error {
	return schema.Errorf(schema.CodeUnavailable,
		"session %s was made by an earlier release, and cannot leave its sandbox; upgrade the fleet's workers and dispatchers, and create another", id)
}

// Lost is the refusal for a session whose sandbox is gone.
func Lost(id, why string) *schema.Error {
	return schema.Errorf(schema.CodeSessionLost, "session %s is lost, with its variables and files, because %s; create another", id, why)
}
