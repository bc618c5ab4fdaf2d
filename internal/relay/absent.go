package relay

import (
	"bytes"
	"io"

	"github.com/sandfleet/sandfleet/schema"
)

// Absent is the error of a call to a worker that does not have the session, or
// is gone. The session's record says where it is. If it has none, Refusal stands.
type Absent struct {
	Refusal *schema.Error
	// Begun is set if the call may have had an effect, and so must not be repeated.
	Begun bool
}

func (a *Absent) Error() string { return a.Refusal.Error() }
func (a *Absent) Unwrap() error { return a.Refusal }

// repeatable holds the operations that may be repeated even if they were done.
var repeatable = map[string]bool{
	"get": true, "delivered": true, "extend": true, "delete": true, "pause": true, "snapshot": true, "rollback": true,
	"contexts": true, "running": true, "stat": true, "list": true, "read": true, "write": true,
	"commands": true, "output": true, "resize": true, "changes": true, "usage": true, "egress": true,
	"connect": true, "send": true, "receive": true, "disconnect": true,
}

// replayBytes is several times what a call sends before it hears that the session is absent.
const replayBytes = 2 << 20

// replayer remembers the start of a file's content, so that another worker can be sent it.
type replayer struct {
	rest io.Reader
	seen []byte
	// spent is set once more has been read than is remembered.
	spent bool
}

func (r *replayer) fromStart() io.Reader { return io.MultiReader(bytes.NewReader(r.seen), r) }

func (r *replayer) Read(p []byte) (int, error) {
	n, err := r.rest.Read(p)
	if r.spent = r.spent || len(r.seen)+n > replayBytes; r.spent {
		r.seen = nil
	} else {
		r.seen = append(r.seen, p[:n]...)
	}
	if err == io.EOF { //nolint:errorlint // Only a bare EOF is a clean end.
		r.rest = bytes.NewReader(nil) // A request's body may not be read past its end.
	}
	return n, err
}

// tally notes whether any of a file has been passed on.
type tally struct {
	io.Writer
	used bool
}

func (t *tally) Write(p []byte) (int, error) {
	t.used = true
	return t.Writer.Write(p)
}
