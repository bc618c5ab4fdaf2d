//go:build linux

package worker

import (
	"cmp"

	"github.com/sandfleet/sandfleet/schema"
)

const (
	// verdictBytes is the size of a result that would gain nothing from verdictOf.
	verdictBytes = 4 << 10
	reasonNoRoom = "the fleet's store, or its tenant's share of that, had no room for what the program produced"
)

// verdictOf returns a result's statuses and figures, and names all else as omitted.
func verdictOf(r schema.Result) schema.Result {
	r.Omitted = nil
	for _, part := range []struct {
		name string
		has  bool
	}{
		{"stdout", r.Stdout != ""}, {"stderr", r.Stderr != ""}, {"exception", r.Exception != nil}, {"outputs", r.Outputs != nil}, {"files", r.Files != nil},
		{"tests", r.Tests != nil}, {"difference", r.Difference != nil}, {"checker", r.Checker != nil}, {"compile", r.Compile != nil}, {"cases", r.Cases != nil},
	} {
		if part.has {
			r.Omitted = append(r.Omitted, part.name)
		}
	}
	cases := r.Cases
	r.Outcome, r.Reason, r.Compile, r.Cases = bare(r.Outcome), cmp.Or(r.Reason, reasonNoRoom), nil, nil
	for _, c := range cases {
		r.Cases = append(r.Cases, schema.Outcome{Status: c.Status})
	}
	return r
}

func bare(o schema.Outcome) schema.Outcome {
	return schema.Outcome{
		Status: o.Status, ExitCode: o.ExitCode, Signal: o.Signal, Usage: o.Usage,
		StdoutDroppedBytes: o.StdoutDroppedBytes + int64(cmp.Or(len(o.StdoutBytes), len(o.Stdout))),
		StderrDroppedBytes: o.StderrDroppedBytes + int64(cmp.Or(len(o.StderrBytes), len(o.Stderr))),
	}
}
