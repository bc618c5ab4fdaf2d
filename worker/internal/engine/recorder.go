package engine

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"time"
	"unicode/utf8"

	memory "github.com/sandfleet/sandfleet/internal/budget"
	"github.com/sandfleet/sandfleet/internal/bulk"
	"github.com/sandfleet/sandfleet/schema"
)

// cellNumber is the type of an output that is none: with it, an interpreter says which of its cells this is.
const cellNumber = "application/vnd.sandfleet.count+json"

// roomWait is how long a program's output waits for the worker's memory.
const roomWait = 10 * time.Minute

// recorder is the agentclient.Sink of one execution. It keeps what fits in the
// result, and streams it meanwhile.
type recorder struct {
	ctx            context.Context
	x              execution
	stdout, stderr stream
	outputs        []schema.Output
	shown          int
	exception      *schema.Exception
	// lastWords has enough of stderr to tell why a runtime gave up, whatever output_bytes is.
	lastWords capture
	// heldUp is how long rich outputs have waited for the worker's memory.
	heldUp time.Duration
}

// stream is stdout or stderr.
type stream struct {
	name schema.EventType
	capture
	splitter
}

// newRecorder's ctx has the claim, and lasts for as long as the program is heard.
func newRecorder(ctx context.Context, x execution) *recorder {
	limit, claim := min(x.limits.OutputBytes, schema.MaxBodyBytes), memory.Of(ctx)
	return &recorder{
		ctx: ctx, x: x,
		lastWords: newCapture(nil, 64<<10),
		stdout:    stream{name: schema.EventStdout, capture: newCapture(claim, limit)},
		stderr:    stream{name: schema.EventStderr, capture: newCapture(claim, limit)},
	}
}

func (r *recorder) close() {
	r.stdout.kept.Close()
	r.stderr.kept.Close()
}

func (r *recorder) Stdout(data []byte) {
	if r.write(&r.stdout, data); r.x.stdout != nil {
		_, _ = r.x.stdout.Write(data) // It remembers a refusal.
	}
}

func (r *recorder) Stderr(data []byte) {
	if r.write(&r.stderr, data); r.x.outOfMemory != nil {
		r.lastWords.write(data)
	}
}

// write streams up to the cap, so that a flood cannot pass through the fleet.
func (r *recorder) write(s *stream, data []byte) {
	if room := s.limit - s.total; r.x.emit != nil && room > 0 {
		r.emitText(s, s.whole(data[:min(int64(len(data)), room)]))
	}
	s.write(data)
}

func (r *recorder) emitText(s *stream, data []byte) {
	if len(data) > 0 {
		r.x.emit(textEvent(s.name, data, r.x.index))
	}
}

func textEvent(name schema.EventType, data []byte, index *int) schema.Event {
	text, exact := decode(bytes.Clone(data))
	return schema.Event{Type: name, Case: index, Text: text, Bytes: exact}
}

func (r *recorder) Output(bundle []byte, lastExpression bool) {
	output, size := parseOutput(bundle)
	if number, found := output[cellNumber]; found && r.x.number != nil {
		_ = json.Unmarshal(number, r.x.number) // A cell that forges it fools only its caller.
		return
	}
	r.shown++
	if output == nil || !r.x.budget.spend(size) {
		r.x.budget.omit(r.x.part + fmt.Sprintf("outputs[%d]", r.shown-1))
		return
	}
	if claim := memory.Of(r.ctx); !claim.Try(size) {
		asked := time.Now()
		_ = claim.Take(r.ctx, size) // If it fails, so does the hearing.
		r.heldUp += time.Since(asked)
	}
	r.outputs = append(r.outputs, output)
	if r.x.emit != nil {
		r.x.emit(schema.Event{Type: schema.EventOutput, Case: r.x.index, Output: output, Last: lastExpression})
	}
}

// parseOutput returns a bundle and its size in a result, or nil if it is malformed.
func parseOutput(bundle []byte) (output schema.Output, size int64) {
	if !utf8.Valid(bundle) || json.Unmarshal(bundle, &output) != nil {
		return nil, 0
	}
	for mime, value := range output {
		if value[0] != '"' && !strings.HasSuffix(mime, "json") {
			return nil, 0
		}
	}
	encoded, err := json.Marshal(output)
	if err != nil {
		return nil, 0
	}
	return output, int64(len(encoded)) + fieldOverhead
}

func (r *recorder) Exception(exception schema.Exception) { r.exception = &exception }

// outcome returns what the program produced, less what the result has no room for.
// It may wait for the worker's memory, which the program no longer does.
func (r *recorder) outcome() (o schema.Outcome, err error) {
	o.Outputs = r.outputs
	if e := r.exception; e != nil {
		if r.x.budget.spend(encodedSize(e.Name) + encodedSize(e.Message) + encodedSize(e.Traceback) + fieldOverhead) {
			o.Exception = e
		} else {
			r.x.budget.omit(r.x.part + "exception")
		}
	}
	// stderr goes first: it is usually the smaller, and says what went wrong.
	if o.Stderr, o.StderrBytes, o.StderrDroppedBytes, err = r.fit(&r.stderr); err == nil {
		o.Stdout, o.StdoutBytes, o.StdoutDroppedBytes, err = r.fit(&r.stdout)
	}
	return o, err
}

func (r *recorder) fit(s *stream) (text string, exact []byte, dropped int64, err error) {
	if s.total <= s.limit {
		r.emitText(s, s.held) // the rest of that character never came
	}
	// A canceled job keeps its output too.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(r.ctx), roomWait)
	defer cancel()
	claim, whole := memory.Of(ctx), min(s.total, s.limit)
	length := min(whole, r.x.budget.room)
	if err := claim.Take(ctx, length); err != nil {
		return "", nil, 0, err
	}
	for buffer := make([]byte, length); ; {
		kept, err := s.cut(buffer[:length])
		if err != nil {
			return "", nil, 0, err
		}
		size, valid := encodedSize(bulk.String(kept)), utf8.Valid(kept)
		if !valid {
			size += base64Size(len(kept))
		}
		if !r.x.budget.spend(size) {
			length = int64(float64(len(kept)) * 0.98 * float64(r.x.budget.room) / float64(size))
			continue
		}
		if length < whole {
			r.x.budget.omit(r.x.part + string(s.name))
		}
		if !valid {
			err = claim.Take(ctx, 3*length)
		}
		text, exact = decode(kept)
		return text, exact, s.total - int64(len(kept)), err
	}
}
