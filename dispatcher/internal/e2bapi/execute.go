package e2bapi

import (
	"context"
	"net/http"
	"regexp"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/sandfleet/sandfleet/dispatcher/internal/door/doorhttp"
	"github.com/sandfleet/sandfleet/internal/verdict"
	"github.com/sandfleet/sandfleet/internal/wire"
	"github.com/sandfleet/sandfleet/schema"
)

// holdAtMost bounds the delay of stderr that looks like a cell's own traceback.
const holdAtMost = time.Second

// tracebackLine matches a frame as Python or Node.js prints it.
var tracebackLine = regexp.MustCompile(`(?m)^(Traceback \(most|  File "|    at )`)

type executeRequest struct {
	Code     string            `json:"code"`
	Context  string            `json:"context_id"`
	Language string            `json:"language"`
	Env      map[string]string `json:"env_vars"`
}

// execute runs a cell, which is interrupted if the caller hangs up.
func execute(w http.ResponseWriter, r *http.Request, box sandbox) error {
	var call executeRequest
	if err := doorhttp.ReadForeignJSON(r, &call); err != nil {
		return err
	}
	cell, err := call.cell(r.Context(), box)
	if wire.HasCode(err, schema.CodeNotFound) {
		return err
	}
	// Any later failure goes into the stream: the SDKs take a stream that just
	// ends for a success, and the JavaScript one hides the text of a refusal.
	out := &transcript{lines: openLines(w)}
	var result schema.Result
	if err == nil {
		run := func(emit func(schema.Event)) (schema.Result, error) { return box.Exec(r.Context(), cell, emit) }
		result, err = relay(run, out.event, gatherFor, out.tick)
	}
	if err != nil {
		out.release("")
		_, _, message := classify(err)
		out.lines.failure(schema.Exception{Name: "SandboxError", Message: message})
		if wire.HasCode(err, schema.CodeSessionLost) {
			panic(http.ErrAbortHandler) // A broken stream is how the SDKs learn that a sandbox was killed.
		}
		return nil
	}
	out.finish(result)
	return nil
}

func (e executeRequest) cell(ctx context.Context, box sandbox) (schema.Request, error) {
	if e.Context != "" {
		found, err := findContext(ctx, box, e.Context)
		return schema.Request{Code: e.Code, Context: found.Name, Language: found.Language, Env: e.Env, User: box.user}, err
	}
	language, err := parseLanguage(e.Language)
	return schema.Request{Code: e.Code, Language: language, Env: e.Env, User: box.user}, err
}

// transcript turns a cell's events and result into E2B's lines. The SDKs see
// only lines, so what the events missed is made up from the result.
type transcript struct {
	lines *lines
	// seq is the last event taken. After a gap no more are.
	seq int64
	// These count what was taken from the events.
	stdout, stderr, outputs int
	// held is stderr that may prove to be the cell's traceback, which E2B
	// reports only in its error.
	held      strings.Builder
	heldSince time.Time
}

func (t *transcript) event(event schema.Event) {
	if event.Seq != t.seq+1 {
		return
	}
	t.seq++
	switch event.Type {
	case schema.EventStdout:
		t.release("")
		t.stdout += len(event.Text)
		t.lines.text(event.Type, event.Text)
	case schema.EventStderr:
		t.stderr += len(event.Text)
		if t.held.Len() == 0 {
			t.heldSince = time.Now()
		}
		if t.held.Len() > 0 || tracebackLine.MatchString(event.Text) {
			t.held.WriteString(event.Text)
		} else {
			t.lines.text(event.Type, event.Text)
		}
	case schema.EventOutput:
		t.outputs++
		t.lines.result(event.Output, event.Last)
	}
}

func (t *transcript) tick() {
	if time.Since(t.heldSince) >= holdAtMost {
		t.release("")
	}
	t.lines.flushDue()
	t.lines.keepAlive()
}

// release sends the held stderr, less the traceback.
func (t *transcript) release(traceback string) {
	t.lines.text(schema.EventStderr, strings.Replace(t.held.String(), traceback, "", 1))
	t.held.Reset()
}

func (t *transcript) finish(result schema.Result) {
	result.Stdout, result.StdoutDroppedBytes = unsent(result.Stdout, result.StdoutDroppedBytes, t.stdout)
	result.Stderr, result.StderrDroppedBytes = unsent(result.Stderr, result.StderrDroppedBytes, t.stderr)
	t.lines.text(schema.EventStdout, result.Stdout)
	t.held.WriteString(result.Stderr)
	failure := schema.Exception{Name: failureNames[result.Status], Message: verdict.Sentence(result)}
	failure.Traceback = verdict.CompilerOutput(result)
	if result.Exception != nil && result.Status == schema.StatusError {
		failure = *result.Exception
	}
	t.release(failure.Traceback)
	t.note(verdict.LeftOut(result))
	if result.StateKept != nil && !*result.StateKept {
		t.note(verdict.Sentence(result))
	}
	for _, output := range result.Outputs[min(t.outputs, len(result.Outputs)):] {
		t.lines.result(output, false)
	}
	if result.Status != schema.StatusOK {
		t.lines.failure(failure)
	}
	if result.ExecutionCount > 0 {
		t.lines.send(map[string]any{"type": "number_of_executions", "execution_count": result.ExecutionCount})
	}
	t.lines.send(map[string]any{"type": "end_of_execution"})
}

// note tells on stderr what E2B's lines have no field for.
func (t *transcript) note(text string) {
	if text != "" {
		t.lines.text(schema.EventStderr, "\n[sandfleet] "+text+"\n")
	}
}

// unsent returns what a result's stream adds to the bytes already sent, and how
// many bytes the caller still misses. Events carry a long stream's start, while
// the result keeps equal parts of its start and its end.
func unsent(kept string, dropped int64, sent int) (rest string, missed int64) {
	from := min(sent, len(kept))
	if head := len(kept) / 2; dropped > 0 && sent > head {
		from = min(max(sent-int(dropped), head), len(kept))
		dropped = max(dropped-int64(sent-head), 0)
	}
	for from < len(kept) && !utf8.RuneStart(kept[from]) {
		from++
	}
	return kept[from:], dropped
}

// failureNames name the endings that have no exception.
var failureNames = map[schema.Status]string{
	schema.StatusCompileError: "CompileError",
	schema.StatusError:        "ProcessExit",
	schema.StatusTimeout:      "TimeoutError",
	schema.StatusCPULimit:     "TimeoutError",
	schema.StatusMemoryLimit:  "MemoryError",
	schema.StatusCanceled:     "KeyboardInterrupt",
	schema.StatusExpired:      "SandboxError",
	schema.StatusLost:         "SandboxError",
}
