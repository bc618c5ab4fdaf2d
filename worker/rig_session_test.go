//go:build linux

package worker

import (
	"context"
	"io"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sandfleet/sandfleet/client"
	"github.com/sandfleet/sandfleet/internal/queue"
	"github.com/sandfleet/sandfleet/internal/saved"
	"github.com/sandfleet/sandfleet/internal/session"
	"github.com/sandfleet/sandfleet/internal/snapshot"
	"github.com/sandfleet/sandfleet/schema"
	"github.com/sandfleet/sandfleet/worker/internal/engine"
)

// stubBox is a session's sandbox whose files are one word. A cell's stdin replaces
// the word, and each cell prints it.
type stubBox struct {
	session.Session
	stub                 *stub
	word                 atomic.Pointer[string]
	changed, busy, still atomic.Bool
	// thawing, if set, is called just before its programs would run.
	thawing func()
	done    chan struct{}
	closing sync.Once
}

func (s *stub) newBox(word string) *stubBox {
	b := &stubBox{stub: s, done: make(chan struct{})}
	b.word.Store(&word)
	return b
}

func (s *stub) Host(context.Context, schema.SessionRequest, *engine.Network, bool) (liveSandbox, error) {
	return s.newBox(""), nil
}

func (s *stub) Restore(ctx context.Context, _ schema.SessionRequest, _ *engine.Network, _ bool, from engine.Origin) (liveSandbox, bool, error) {
	files, err := from.Parts.Open(ctx, saved.FilesPart)
	if err != nil {
		return nil, false, err
	}
	defer files.Close()
	word, err := io.ReadAll(files)
	b := s.newBox(string(word))
	b.still.Store(from.Still)
	if hook := s.restoring.Load(); hook != nil {
		(*hook)(b)
	}
	return b, from.Memory != "", err
}

func (b *stubBox) Exec(ctx context.Context, req schema.Request, _ func(schema.Event)) (schema.Result, error) {
	if req.Stdin != "" {
		b.set(req.Stdin)
	}
	result, err := b.stub.Run(ctx, engine.Job{Request: req, Metered: func(func(context.Context) (time.Duration, error)) {}})
	result.Stdout = *b.word.Load()
	return result, err
}

func (b *stubBox) set(word string) {
	b.word.Store(&word)
	b.changed.Store(true)
}

func (b *stubBox) Save(ctx context.Context, to snapshot.Sink, memory bool) (kept engine.Saved, err error) {
	if b.changed.Store(false); memory {
		kept.Memory, _ = b.stub.Memory()
	}
	return kept, to.Put(ctx, saved.FilesPart, strings.NewReader(*b.word.Load()))
}

func (b *stubBox) Pause(ctx context.Context, to snapshot.Sink, memory bool) (engine.Saved, func(), error) {
	kept, err := b.Save(ctx, to, memory)
	return kept, func() {}, err
}

func (b *stubBox) Thaw(context.Context) {
	if b.thawing != nil {
		b.thawing()
	}
	b.still.Store(false)
}

func (b *stubBox) Hold(context.Context) (func(), error) { return func() {}, nil }
func (b *stubBox) Changed(context.Context) bool         { return b.changed.Load() }
func (b *stubBox) Busy(context.Context) bool            { return b.busy.Load() }
func (b *stubBox) WhyNoMemory() string                  { return "" }
func (b *stubBox) Done() <-chan struct{}                { return b.done }
func (b *stubBox) Close()                               { b.closing.Do(func() { close(b.done) }) }

func boxOf(w *Worker, s *client.Session) *stubBox {
	return w.sessions.get(s.ID()).box.Load().liveSandbox.(*stubBox)
}

// answer returns what checks a call's error, and gives its value.
func answer[V any](value V, err error) func(*rig) V {
	return func(r *rig) V {
		r.Helper()
		r.must(err)
		return value
	}
}

// session returns a new one that holds a word.
func (c caller) session(req schema.SessionRequest, word string) *client.Session {
	c.r.Helper()
	c.awaitReports()
	s, err := c.CreateSession(c.r.Context(), req)
	c.r.must(err)
	c.r.cell(s, word)
	return s
}

func (r *rig) cell(s *client.Session, word string) schema.Result {
	r.Helper()
	result, err := s.Run(r.Context(), schema.Request{Stdin: word})
	r.must(err)
	return result
}

func (r *rig) record(w *Worker, s *client.Session) queue.SessionRecord {
	r.Helper()
	record, err := w.queue.Sessions.Record(r.Context(), w.sessions.get(s.ID()).ref)
	r.must(err)
	return record
}

// kill ends a session's sandbox, and waits until its worker has let it go.
func kill(w *Worker, s *client.Session) {
	h := w.sessions.get(s.ID())
	h.box.Load().Close()
	<-h.closed
}

func (b *stubBox) Usage(context.Context) (schema.Sample, time.Duration, error) {
	return schema.Sample{At: time.Now()}, 0, nil
}

func (b *stubBox) CPU(context.Context) (time.Duration, error) { return 0, nil }
