package e2bapi

import (
	"bytes"
	"time"

	"github.com/sandfleet/sandfleet/schema"
)

// A program writes the parts of one print separately, and E2B's callers expect
// one event. So text waits a moment for more, and longer for the end of its line.
const (
	gatherFor, awaitLineEnd = 20 * time.Millisecond, 250 * time.Millisecond
	mostGathered            = 256 << 10
)

// printed is text of one stream that has not been sent yet.
type printed struct {
	stream schema.EventType
	text   []byte
	since  time.Time
}

// text sends it with whatever follows at once on the same stream.
func (l *lines) text(stream schema.EventType, text string) {
	if text == "" {
		return
	}
	if stream != l.printed.stream || len(l.printed.text) > mostGathered {
		l.flush()
	}
	if len(l.printed.text) == 0 {
		l.printed.stream, l.printed.since = stream, time.Now()
	}
	l.printed.text = append(l.printed.text, text...)
}

// flushDue sends the text that has waited long enough.
func (l *lines) flushDue() {
	switch waited := time.Since(l.printed.since); {
	case waited >= awaitLineEnd:
		l.flush()
	case waited >= gatherFor:
		l.sendPrinted(bytes.LastIndexByte(l.printed.text, '\n') + 1)
	}
}

func (l *lines) flush() { l.sendPrinted(len(l.printed.text)) }

func (l *lines) sendPrinted(n int) {
	if n == 0 {
		return
	}
	p := l.printed
	l.printed.text, l.printed.since = p.text[n:], time.Now()
	l.encode(map[string]any{"type": p.stream, "text": string(p.text[:n]), "timestamp": p.since.UnixNano()})
}
