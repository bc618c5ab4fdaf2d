package queue

import (
	"cmp"
	"context"
	"strings"
	"sync"
	"time"
	"unicode/utf8"

	"github.com/sandfleet/sandfleet/internal/telemetry"
	"github.com/sandfleet/sandfleet/schema"
)

const (
	// maxProgramBytes bounds what a result keeps of its code and arguments.
	maxProgramBytes = 16 << 10
	// maxReasonBytes bounds a reason or an exception in a list.
	maxReasonBytes = 512
)

// About is what is kept of a request beside its result. Earlier releases kept none.
type About struct {
	Accepted time.Time       `json:"accepted"`
	Language schema.Language `json:"language,omitempty"`
	Image    string          `json:"image,omitempty"`
	// Session and Labels are a cell's. A job's labels are in its result.
	Session string            `json:"session,omitempty"`
	Labels  map[string]string `json:"labels,omitempty"`
	Program schema.Program    `json:"program,omitzero"`
	// MemoryMB is what a job reserved.
	MemoryMB int64 `json:"-"`
}

// About describes the job, from its request.
func (j *Job) About(req schema.Request) About {
	return About{
		Accepted: j.Accepted, Language: languageOf(req), Image: j.ImageName(), MemoryMB: j.Limits.MemoryMB,
		Program: schema.Program{Code: req.Code, Command: req.Command, Args: req.Args},
	}
}

// AboutUnread is About for a job whose request has not been read. It leaves a large one so.
func (j *Job) AboutUnread() About {
	var req struct {
		schema.Program
		Language schema.Language `json:"language"`
	}
	if decode(j.body, &req) != nil {
		return About{Accepted: j.Accepted, Image: j.ImageName()}
	}
	return j.About(schema.Request{Code: req.Code, Command: req.Command, Args: req.Args, Language: req.Language})
}

// AboutCell describes a cell that begins now.
func AboutCell(in schema.Session, req schema.Request) About {
	about := About{
		Accepted: time.Now(), Language: languageOf(req), Image: in.Image, Session: in.ID, Labels: in.Labels,
		Program: schema.Program{Code: req.Code, Command: req.Command, Args: req.Args},
	}
	if req.Context != "" {
		about.Language = req.Language // The context may have another than the default.
	}
	return about
}

func languageOf(req schema.Request) schema.Language {
	if len(req.Command) > 0 {
		return ""
	}
	return cmp.Or(req.Language, schema.Python)
}

// size is about what its texts take in the store, where a character may be escaped.
func (a About) size() (bytes int64) {
	add := func(texts ...string) {
		for _, text := range texts {
			bytes += int64(len(text) + len(`"",`))
			for _, c := range []byte(text) {
				if c < ' ' && c != '\n' || c == '<' || c == '>' || c == '&' {
					bytes += int64(len(`u0000`))
				}
			}
		}
	}
	add(a.Program.Code)
	add(a.Program.Command...)
	add(a.Program.Args...)
	for key, value := range a.Labels {
		add(key, value)
	}
	return bytes
}

// shorten returns the start of a program.
func shorten(p schema.Program, most int) (short schema.Program) {
	left := most
	short.Truncated = p.Truncated
	take := func(text string) string {
		kept := start(text, max(left, 0))
		short.Truncated, left = short.Truncated || len(kept) < len(text), left-len(text)-len(`"",`)
		return kept
	}
	takeAll := func(texts []string) (kept []string) {
		for _, text := range texts {
			if left <= 0 {
				short.Truncated = true
				break
			}
			kept = append(kept, take(text))
		}
		return kept
	}
	short.Code = take(p.Code)
	short.Command = takeAll(p.Command)
	short.Args = takeAll(p.Args)
	return short
}

// start cuts between characters, and lets go of the rest.
func start(text string, most int) string {
	if len(text) <= most {
		return text
	}
	for most > 0 && !utf8.RuneStart(text[most]) {
		most--
	}
	return strings.Clone(text[:most])
}

// Pending describes an execution that has no result, and has not started if that time is zero.
func (a About) Pending(ref Ref, started time.Time) schema.ExecutionDetails {
	program := shorten(a.Program, maxProgramBytes)
	e := schema.Execution{
		ID: ref.ID, Tenant: ref.Tenant, Tier: ref.Tier, Status: schema.StatusQueued, CreatedAt: a.Accepted.UTC(),
		Language: a.Language, Image: a.Image, Session: a.Session, Labels: a.Labels,
	}
	if !started.IsZero() {
		e.Status, e.StartedAt, e.DurationMS = schema.StatusRunning, started.UTC(), float64(time.Since(started).Microseconds())/1000
	}
	return schema.ExecutionDetails{Execution: e, Program: program}
}

// Pending is About.Pending with what only the job knows.
func (j *Job) Pending(about About, started time.Time) schema.ExecutionDetails {
	e := about.Pending(j.Ref(), started)
	e.Labels, e.TraceID = j.Labels, telemetry.TraceID(telemetry.Continue(context.Background(), j.Trace))
	return e
}

// Ended describes an execution whose result is about to be stored.
func (a About) Ended(ref Ref, result schema.Result) schema.ExecutionDetails {
	return a.ended(ref, briefOf(result), time.Now())
}

func (a About) ended(ref Ref, b *brief, at time.Time) schema.ExecutionDetails {
	ms := func(n float64) time.Duration { return time.Duration(n * float64(time.Millisecond)) }
	if a.Accepted.IsZero() {
		a.Accepted = at.Add(-ms(b.Timing.QueueMS + b.Timing.StartMS + b.Timing.RunMS))
	}
	e, cause := a.Pending(ref, time.Time{}), b.cause()
	e.Status, e.EndedAt, e.DurationMS = b.Status, at.UTC(), cmp.Or(b.Timing.RunMS, b.Usage.WallMS)
	e.ExitCode, e.Signal, e.Reason, e.Worker, e.TraceID = cause.ExitCode, cause.Signal, start(b.Reason, maxReasonBytes), b.Worker, b.TraceID
	e.CPUMS, e.PeakMemoryBytes, e.Cases, e.Passed = b.Usage.CPUMS, b.Usage.PeakMemoryBytes, len(b.Cases), b.Passed
	if e.Exception = cause.Exception.Name; cause.Exception.Message != "" {
		e.Exception += ": " + cause.Exception.Message
	}
	if e.Exception = start(e.Exception, maxReasonBytes); b.Worker != "" {
		e.StartedAt = e.CreatedAt.Add(ms(b.Timing.QueueMS))
	}
	if !ref.Cell() {
		e.Labels = b.Labels
	}
	return e
}

// readingWhole lets one large result of an earlier release be in memory at a time, for its brief.
var readingWhole sync.Mutex

// Describe returns what a Done record says of its execution.
func (r Results) Describe(ctx context.Context, ref Ref, record Record) (schema.ExecutionDetails, error) {
	b := record.Brief
	switch {
	case b != nil:
	case record.Blob == nil:
		if b = new(brief); decode(record.body, b) != nil {
			return schema.ExecutionDetails{}, ErrFormat
		}
	default:
		readingWhole.Lock()
		defer readingWhole.Unlock()
		large, err := r.Open(ctx, ref, record)
		if b = new(brief); err == nil {
			err = large.decodeNow(ctx, b)
		}
		if err != nil {
			return schema.ExecutionDetails{}, err
		}
	}
	return record.About.ended(ref, b, record.stored), nil
}
