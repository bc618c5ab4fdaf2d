package httpapi

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/sandfleet/sandfleet/dispatcher/internal/door"
	"github.com/sandfleet/sandfleet/dispatcher/internal/door/doorhttp"
	"github.com/sandfleet/sandfleet/internal/bulk"
	"github.com/sandfleet/sandfleet/internal/wire"
	"github.com/sandfleet/sandfleet/schema"
)

// run answers with the result of a job or cell: alone, or after its events if
// the caller accepts those.
func (c *call) run(start func(emit func(schema.Event)) (door.Result, error)) error {
	if !c.wantsEvents() {
		res, err := start(nil)
		return c.answer(http.StatusOK, res, err)
	}
	s := c.openStream(c.ctx())
	defer s.close()
	return s.finish(start(s.emit))
}

func (c *call) wantsEvents() bool {
	return strings.Contains(strings.ToLower(strings.Join(c.r.Header["Accept"], ",")), "text/event-stream")
}

func (c *call) openStream(ctx context.Context) *eventStream {
	s := &eventStream{ctx: ctx, w: c.w}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.pulse = time.AfterFunc(wire.HeartbeatInterval, s.keepAlive)
	return s
}

// eventStream writes server-sent events. It sends its status line with the
// first of them, so that a prompt refusal keeps its own status.
type eventStream struct {
	mu            sync.Mutex
	ctx           context.Context
	w             http.ResponseWriter
	events        wire.Sequence
	pulse         *time.Timer
	buffer        []byte
	begun, closed bool
}

func (s *eventStream) emit(e schema.Event) {
	s.mu.Lock()
	defer s.mu.Unlock()
	_ = s.send(wire.AnyEvent{Event: s.events.Next(e)}) // A lost event shows as a gap in the numbers.
}

// finish sends the last event, or returns a refusal that came before the first.
func (s *eventStream) finish(res any, err error) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	defer func() { s.closed = true }()
	if err != nil && !s.begun {
		return err
	}
	job, isJob := res.(door.Result)
	if isJob {
		res = job.Result
	}
	if err == nil && job.Large != nil {
		s.sendLarge(s.events.Last(res, nil), job.Large)
	} else if err := s.send(s.events.Last(res, err)); err != nil {
		_ = s.send(s.events.Last(res, err))
	}
	return nil
}

// keepAlive stops proxies from closing a quiet stream.
func (s *eventStream) keepAlive() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.closed {
		s.write(strings.NewReader(":\n\n"))
		s.pulse.Reset(wire.HeartbeatInterval)
	}
}

func (s *eventStream) close() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.closed = true
	s.pulse.Stop()
}

func (s *eventStream) send(e wire.AnyEvent) error {
	data, err := bulk.Encode(e)
	if err == nil {
		s.write(frame(e, data.Reader()))
	}
	return err
}

// sendLarge puts a result from the store in its event. If the store fails, the event has no end.
func (s *eventStream) sendLarge(e wire.AnyEvent, result door.Large) {
	head, _ := wire.Marshal(e.Event) // It has only an id and numbers.
	open := strings.TrimSuffix(string(head), "}\n") + `,"result":`
	s.write(frame(e, io.MultiReader(strings.NewReader(open), io.LimitReader(result.From(s.ctx, 0), result.Size()-1), strings.NewReader("}\n"))))
}

func frame(e wire.AnyEvent, line io.Reader) io.Reader {
	return io.MultiReader(strings.NewReader(fmt.Sprintf("event: %s\nid: %d\ndata: ", e.Type, e.Seq)), line, strings.NewReader("\n"))
}

func (s *eventStream) begin() {
	if !s.begun {
		s.begun = true
		doorhttp.SetContent(s.w, "text/event-stream; charset=utf-8", 0)
		s.w.Header().Set("Cache-Control", "no-store")
		s.w.Header().Set("X-Accel-Buffering", "no")
	}
}

func (s *eventStream) write(text io.Reader) {
	if s.closed {
		return
	}
	s.begin()
	if s.buffer == nil {
		s.buffer = make([]byte, 8<<10)
	}
	_, err := io.CopyBuffer(struct{ io.Writer }{s.w}, struct{ io.Reader }{text}, s.buffer)
	s.closed = err != nil || http.NewResponseController(s.w).Flush() != nil
}
