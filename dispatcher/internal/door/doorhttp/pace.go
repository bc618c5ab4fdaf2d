package doorhttp

import (
	"io"
	"net/http"
	"slices"
	"time"
)

// MaxStall is how long a body may stand still.
const MaxStall = 20 * time.Second

// minBytesPerSecond is the slowest that a body may flow for long.
const minBytesPerSecond = 8 << 10

// Pace puts deadlines on r's body and on the writer that it returns. They run
// only while bytes should be moving, so a call may wait for a job at length.
// Call done after the handler, to bound what the server flushes then.
func Pace(w http.ResponseWriter, r *http.Request, maxStall time.Duration) (paced http.ResponseWriter, done func()) {
	p := pacer{control: http.NewResponseController(w), maxStall: maxStall, multiplexed: r.ProtoMajor > 1}
	if r.ContentLength != 0 {
		r.Body = &pacedBody{ReadCloser: r.Body, pacer: p, left: maxStall}
		if !p.multiplexed { // The server itself reads a body that the handler leaves.
			_ = p.control.SetReadDeadline(time.Now().Add(maxStall))
		}
	}
	writer := &pacedWriter{ResponseWriter: w, pacer: p}
	return writer, writer.arm
}

type pacer struct {
	control  *http.ResponseController
	maxStall time.Duration
	// multiplexed is true of HTTP/2, where a deadline fires even on an idle stream.
	multiplexed bool
}

// pacedBody spends the time that is left while it waits, and earns it back by the byte.
type pacedBody struct {
	io.ReadCloser
	pacer
	left time.Duration
	err  error
}

func (b *pacedBody) Read(p []byte) (n int, err error) {
	// After the body's end a deadline would hit the server's watch for a hang-up.
	if b.err != nil {
		return 0, b.err
	}
	start := time.Now()
	_ = b.control.SetReadDeadline(start.Add(b.left))
	n, b.err = b.ReadCloser.Read(p)
	if b.multiplexed {
		_ = b.control.SetReadDeadline(time.Time{})
	}
	b.left = min(b.maxStall, b.left-time.Since(start)+time.Duration(n)*time.Second/minBytesPerSecond)
	return n, b.err
}

type pacedWriter struct {
	http.ResponseWriter
	pacer
}

func (w *pacedWriter) arm()    { _ = w.control.SetWriteDeadline(time.Now().Add(w.maxStall)) }
func (w *pacedWriter) disarm() { _ = w.control.SetWriteDeadline(time.Time{}) }

func (w *pacedWriter) Write(p []byte) (written int, err error) {
	defer w.disarm()
	for piece := range slices.Chunk(p, 128<<10) {
		w.arm()
		n, err := w.ResponseWriter.Write(piece)
		if written += n; err != nil {
			return written, err
		}
	}
	return written, nil
}

func (w *pacedWriter) FlushError() error {
	w.arm()
	defer w.disarm()
	return w.control.Flush()
}

func (w *pacedWriter) Flush()                      { _ = w.FlushError() }
func (w *pacedWriter) Unwrap() http.ResponseWriter { return w.ResponseWriter }
