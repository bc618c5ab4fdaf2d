package queue

import (
	"context"
	"errors"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/sandfleet/sandfleet/schema"
)

// State is what a Record says of its execution.
type State string

// The states. Most jobs go from Unrecorded straight to Done: only one that may
// not start twice, or that is delivered again, pays for another write.
const (
	Unrecorded State = ""
	// Waiting means that a worker gave the job back.
	Waiting State = "waiting"
	// Started means that an attempt began and has not been heard of since.
	Started State = "started"
	// Done means that the record holds the result. Nothing replaces it.
	Done State = "done"
)

// Reasons for results that either a dispatcher or a worker may store.
const (
	ReasonCanceled  = "a caller canceled it"
	ReasonExpired   = "no worker started it within queue_timeout_ms"
	ReasonDismissed = "its tenant was removed from the policy"
	ReasonNoRoom    = "it was held back until queue_timeout_ms had passed, since its tenant's results fill its max_store_mb or its share of the store"
	ReasonOnce      = "its worker failed while it ran, and retry is false"
	// ReasonInFlight is for a cell whose session outlives it.
	ReasonInFlight = "its worker or its sandbox failed while it may have been running, and it is not run again; the session goes on"
)

// InFlight is the result of a cell that no worker can tell of.
func InFlight(ref Ref) schema.Result {
	return schema.Result{ID: ref.ID, Tier: ref.Tier, Attempt: 1, Reason: ReasonInFlight, Outcome: schema.Outcome{Status: schema.StatusLost}}
}

// KeyConflict is the refusal of a request whose Digest is not its execution's.
func KeyConflict() error {
	return &schema.Error{
		Code: schema.CodeConflict, Field: "idempotency_key",
		Message: "idempotency_key was already used with a different request; send the same body, or use a new key",
	}
}

// Record is the one stored message about an execution. Each write names the
// record that it replaces, which is what fences a stale worker.
type Record struct {
	State State `json:"state"`
	// Attempts counts those begun, and Excused those that a shutdown cut short
	// or that never ran.
	Attempts int `json:"attempts,omitempty"`
	Excused  int `json:"excused,omitempty"`
	// Instance is the worker that started the last attempt, and Fault why it failed.
	Instance string `json:"instance,omitempty"`
	Fault    string `json:"fault,omitempty"`
	// Once and Digest are the job's.
	Once   bool   `json:"once,omitempty"`
	Digest string `json:"digest,omitempty"`
	// Nonce lets a writer that got no answer recognise its own write.
	Nonce string `json:"nonce"`
	Blob  *blob  `json:"blob,omitempty"`
	// Timing is that of a result in a blob, which a dispatcher may pass on unread.
	Timing schema.Timing `json:"timing,omitzero"`
	// About goes with a result, and Brief with one in a blob, so that a list need not read that.
	About About  `json:"about,omitzero"`
	Brief *brief `json:"brief,omitempty"`

	seq  uint64
	body []byte
	// stored is set by Record.
	stored time.Time
	// size, row and used are those of a prepared result.
	size int64
	row  row
	used schema.Consumption
}

// WhyExpired is the reason of a job that was never started.
func (r Record) WhyExpired() string {
	if r.Fault != "" {
		return ReasonExpired + "; the last that tried failed: " + r.Fault
	}
	return ReasonExpired
}

// Size is the length of a prepared result, with its About.
func (r Record) Size() int64 { return r.size }

// Small reports whether the result fits in any one message, with room to spare.
func (r Record) Small() bool { return r.Blob == nil && len(r.body) <= 32<<10 }

// Results holds one Record for each execution.
type Results struct{ store *store }

// Record returns an execution's record, which may be Unrecorded.
func (r Results) Record(ctx context.Context, ref Ref) (Record, error) {
	msg, err := Retry(ctx, func() (*jetstream.RawStreamMsg, error) {
		return r.store.last(ctx, ref.in().results(), ref.recordSubject())
	})
	if msg == nil {
		return Record{}, err
	}
	record, err := decodeRecord(msg.Sequence, msg.Data)
	record.stored = msg.Time
	return record, err
}

func decodeRecord(seq uint64, data []byte) (record Record, err error) {
	record.seq = seq
	record.body, err = unpack(data, &record)
	return record, err
}

// Read returns the result that a Done record holds.
func (r Results) Read(ctx context.Context, ref Ref, record Record) (result schema.Result, err error) {
	err = r.store.outputs(ref.in()).get(ctx, record.body, record.Blob, &result)
	return result, err
}

// Open returns the JSON of a Done record's result if that is large, and otherwise nil.
func (r Results) Open(ctx context.Context, ref Ref, record Record) (*Large, error) {
	if record.Blob == nil {
		return nil, nil
	}
	return r.store.outputs(ref.in()).open(ctx, record.Blob)
}

// Prepare returns the Done record that holds a result, ready for Replace.
func (r Results) Prepare(ctx context.Context, ref Ref, digest string, about About, result schema.Result) (Record, error) {
	whole, err := Encode(result)
	if err != nil {
		return Record{}, err
	}
	// Escaped, it must still fit in a message beside the body.
	about.Program = shorten(about.Program, min(maxProgramBytes, r.store.sliceBytes()/16))
	record := Record{
		State: Done, Attempts: result.Attempt, Digest: digest, Nonce: randomHex(16), About: about,
		size: whole.Size + about.size(), used: consumptionOf(ref, about, result),
	}
	if !about.Accepted.IsZero() {
		listed := schema.Execution{Tenant: ref.Tenant, Status: result.Status, CreatedAt: about.Accepted, Session: about.Session, Labels: result.Labels}
		if ref.Cell() {
			listed.Labels = about.Labels
		}
		record.row = rowOf(listed)
	}
	record.body, record.Blob, err = r.store.outputs(ref.in()).put(ctx, whole)
	if record.Blob != nil {
		record.Timing, record.Brief = result.Timing, briefOf(result)
	}
	return record, err
}

// Replace stores next if old is still the execution's record. It returns the
// record as it now is, and whether that is next. A record from Prepare may be
// offered again after an error.
func (r Results) Replace(ctx context.Context, ref Ref, old, next Record) (now Record, won bool, err error) {
	if old.State == Done {
		return old, old.Nonce == next.Nonce, nil
	}
	msg := &nats.Msg{Subject: ref.recordSubject(), Header: following(old.seq)}
	if next.State != Done {
		next.Nonce = randomHex(16)
	}
	if next.State != Done && !ref.Cell() {
		// It must outlast the job, however briefly results are kept.
		msg.Header.Set(jetstream.MsgTTLHeader, "never")
	}
	msg.Data = pack(next, next.body)
	next.seq, err = r.store.publish(ctx, msg)
	if errors.Is(err, ErrFull) && len(msg.Data) > smallResult && len(next.body) < smallResult {
		// A store that is full still takes small records, so that jobs can be ended.
		next.About.Program = schema.Program{Truncated: true}
		msg.Data = pack(next, next.body)
		next.seq, err = r.store.publish(ctx, msg)
	}
	if next.row.seq = next.seq; err == nil && (next.State != Done || next.row.created > 0) {
		r.store.noteRow(ref.in(), next.row)
	}
	if errors.Is(err, errConflict) {
		now, err = r.Record(ctx, ref)
		return now, err == nil && now.Nonce == next.Nonce, err
	}
	return next, err == nil, err
}
