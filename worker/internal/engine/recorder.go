package engine

import (
	"encoding/json"
	"fmt"
	"strings"
	"unicode/utf8"

	"github.com/sandfleet/sandfleet/schema"
)

// cellNumber is the type of an output that is none: with it, an interpreter says which of its cells this is.
const cellNumber = "application/vnd.sandfleet.count+json"

// recorder is the agentclient.Sink of one execution. It keeps what fits in the
// result, and streams it meanwhile.
type recorder struct {
	x              execution
	stdout, stderr stream
	outputs        []schema.Output
	shown          int
	exception      *schema.Exception
	// lastWords has enough of stderr to tell why a runtime gave up, whatever output_bytes is.
	lastWords capture
}

// stream is stdout or stderr.
type stream struct {
	name schema.EventType
	capture
	splitter
}

func newRecorder(x execution) *recorder {
	limit := int(min(x.limits.OutputBytes, schema.MaxBodyBytes))
	return &recorder{
		x:         x,
		lastWords: capture{limit: 64 << 10},
		stdout:    stream{name: schema.EventStdout, capture: capture{limit: limit}},
		stderr:    stream{name: schema.EventStderr, capture: capture{limit: limit}},
	}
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
	if room := int64(s.limit) - s.total; r.x.emit != nil && room > 0 {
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
	text, exact := decode(data)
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
func (r *recorder) outcome() (o schema.Outcome) {
	o.Outputs = r.outputs
	if e := r.exception; e != nil {
		if r.x.budget.spend(encodedSize(e.Name) + encodedSize(e.Message) + encodedSize(e.Traceback) + fieldOverhead) {
			o.Exception = e
		} else {
			r.x.budget.omit(r.x.part + "exception")
		}
	}
	// stderr goes first: it is usually the smaller, and says what went wrong.
	o.Stderr, o.StderrBytes, o.StderrDroppedBytes = r.fit(&r.stderr)
	o.Stdout, o.StdoutBytes, o.StdoutDroppedBytes = r.fit(&r.stdout)
	return o
}

func (r *recorder) fit(s *stream) (text string, exact []byte, dropped int64) {
	if s.total <= int64(s.limit) {
		r.emitText(s, s.held) // the rest of that character never came
	}
	for limit := s.limit; ; {
		kept, dropped := s.cut(limit)
		text, exact = decode(kept)
		size := encodedSize(text) + base64Size(len(exact))
		if r.x.budget.spend(size) {
			if limit < s.limit {
				r.x.budget.omit(r.x.part + string(s.name))
			}
			return text, exact, dropped
		}
		limit = int(float64(len(kept)) * 0.98 * float64(r.x.budget.room) / float64(size))
	}
}
