package door

import (
	"context"
	"io"

	"github.com/sandfleet/sandfleet/internal/bulk"
	"github.com/sandfleet/sandfleet/internal/wire"
	"github.com/sandfleet/sandfleet/schema"
)

// Batch is a schema.Batch, and how its caller wants it answered.
type Batch struct {
	schema.Batch
	// Wait false answers for each job once it is durable.
	Wait bool
	// InOrder false answers for each as soon as it can.
	InOrder bool
	// BodyBytes is what the call's claim holds for the body and its items.
	BodyBytes int64
}

// Member is the answer for one job of a batch.
type Member struct {
	Index int
	// Result has only an id if Err is set, and that only if the job was accepted.
	Result Result
	Err    *schema.Error
}

// Answer returns what stands for the job in the batch's results.
func (m Member) Answer() any {
	if m.Err != nil {
		return schema.BatchError{ID: m.Result.ID, Error: m.Err}
	}
	return m.Result
}

// Event returns the next event of a batch's stream.
func (m Member) Event(events *wire.Sequence) wire.AnyEvent {
	e := schema.Event{Type: schema.EventError, ID: m.Result.ID, Index: &m.Index, Error: m.Err}
	if m.Err != nil {
		return wire.AnyEvent{Event: events.Next(e)}
	}
	e.Type, e.Attempt = schema.EventResult, m.Result.Attempt
	return wire.AnyEvent{Event: events.Next(e), Result: m.Result.Result}
}

// ResultsWriter writes a batch's answer one job at a time, with a line for each.
type ResultsWriter struct {
	W     io.Writer
	begun bool
}

// Add writes the answer for the next job.
func (w *ResultsWriter) Add(ctx context.Context, m Member) error {
	before := ","
	if !w.begun {
		w.begun, before = true, `{"results":[`
	}
	if _, err := io.WriteString(w.W, before); err != nil {
		return err
	}
	if m.Result.Large != nil {
		_, err := io.Copy(w.W, m.Result.Large.From(ctx, 0))
		return err
	}
	encoded, err := bulk.Encode(m.Answer())
	if err == nil {
		_, err = encoded.WriteTo(w.W)
	}
	return err
}

// Begun reports whether anything has been written.
func (w *ResultsWriter) Begun() bool { return w.begun }

// Close ends the answer.
func (w *ResultsWriter) Close() error {
	end := "]}\n"
	if !w.begun {
		end = `{"results":[]}` + "\n"
	}
	_, err := io.WriteString(w.W, end)
	return err
}
