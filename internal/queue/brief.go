package queue

import (
	"slices"

	"github.com/sandfleet/sandfleet/schema"
)

// brief is the part of a result's JSON that lists show.
type brief struct {
	Worker  string `json:"worker,omitempty"`
	TraceID string `json:"trace_id,omitempty"`
	ending
	Reason  string            `json:"reason,omitempty"`
	Usage   schema.Usage      `json:"usage,omitzero"`
	Timing  schema.Timing     `json:"timing,omitzero"`
	Labels  map[string]string `json:"labels,omitempty"`
	Compile *ending           `json:"compile,omitempty"`
	Cases   []ending          `json:"cases,omitempty"`
	Passed  *int              `json:"passed,omitempty"`
}

// ending is how one program ended.
type ending struct {
	Status    schema.Status  `json:"status,omitempty"`
	ExitCode  *int           `json:"exit_code,omitempty"`
	Signal    string         `json:"signal,omitempty"`
	Exception briefException `json:"exception,omitzero"`
}

type briefException struct {
	Name    string `json:"name"`
	Message string `json:"message"`
}

// briefOf keeps the ending of one case at most, since there may be thousands.
func briefOf(r schema.Result) *brief {
	b := &brief{
		Worker: r.Worker, TraceID: r.TraceID, ending: endingOf(r.Outcome), Reason: start(r.Reason, maxReasonBytes),
		Usage: r.Usage, Timing: r.Timing, Labels: r.Labels, Cases: make([]ending, len(r.Cases)), Passed: r.Passed,
	}
	if i := slices.IndexFunc(r.Cases, func(c schema.Outcome) bool { return c.Status == r.Status }); i >= 0 {
		b.Cases[i] = endingOf(r.Cases[i])
	}
	if r.Compile != nil {
		b.Compile = new(endingOf(*r.Compile))
	}
	return b
}

func endingOf(o schema.Outcome) ending {
	e := ending{Status: o.Status, ExitCode: o.ExitCode, Signal: o.Signal}
	if o.Exception != nil {
		e.Exception = briefException{start(o.Exception.Name, maxReasonBytes), start(o.Exception.Message, maxReasonBytes)}
	}
	return e
}

// cause returns the ending that gave the result its status: a case's, the compiler's, or its own.
func (b *brief) cause() ending {
	if i := slices.IndexFunc(b.Cases, func(c ending) bool { return c.Status == b.Status }); i >= 0 {
		return b.Cases[i]
	}
	if b.Status == schema.StatusCompileError && b.Compile != nil {
		return *b.Compile
	}
	return b.ending
}
