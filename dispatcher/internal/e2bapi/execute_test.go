package e2bapi

import (
	"encoding/json"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sandfleet/sandfleet/schema"
)

// transcribe returns the kind and the text of each line that a cell gives.
func transcribe(t *testing.T, events []schema.Event, outcome schema.Outcome) (got []string) {
	t.Helper()
	w := httptest.NewRecorder()
	out := &transcript{lines: openLines(w)}
	for _, event := range events {
		out.event(event)
	}
	out.finish(schema.Result{Outcome: outcome})
	for text := range strings.Lines(w.Body.String()) {
		var line struct{ Type, Text, Name string }
		if err := json.Unmarshal([]byte(text), &line); err != nil {
			t.Fatal(err)
		}
		got = append(got, line.Type+":"+line.Text+line.Name)
	}
	return got
}

func TestLostEventsAreMadeUpFromTheResult(t *testing.T) {
	got := transcribe(t,
		[]schema.Event{{Seq: 1, Type: schema.EventStdout, Text: "a"}, {Seq: 4, Type: schema.EventStdout, Text: "c"}},
		schema.Outcome{Status: schema.StatusOK, Stdout: "abc", Outputs: []schema.Output{{"text/plain": json.RawMessage(`"v"`)}}},
	)
	if want := []string{"stdout:abc", "result:v", "end_of_execution:"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestTextWaitsForTheEndOfItsLine(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := httptest.NewRecorder()
		out := openLines(w)
		for i, step := range []struct {
			write string
			wait  time.Duration
			sent  string
		}{{"a", gatherFor, ""}, {"\n", 0, `"a\n"`}, {"b\n", 0, ""}, {"\nc", gatherFor, `"b\n\n"`}, {"", awaitLineEnd, `"c"`}} {
			out.text(schema.EventStdout, step.write)
			time.Sleep(step.wait)
			out.flushDue()
			var line struct{ Text json.RawMessage }
			if _ = json.Unmarshal(w.Body.Bytes(), &line); string(line.Text) != step.sent {
				t.Errorf("step %d sent %s, want %s", i, w.Body, step.sent)
			}
			w.Body.Reset()
		}
	})
}

func TestEveryBadEndingHasAnErrorLine(t *testing.T) {
	for _, status := range []schema.Status{
		schema.StatusError, schema.StatusTimeout, schema.StatusCPULimit, schema.StatusMemoryLimit,
		schema.StatusCanceled, schema.StatusExpired, schema.StatusLost,
	} {
		got := transcribe(t, nil, schema.Outcome{Status: status})
		if name, ok := strings.CutPrefix(got[0], "error:"); !ok || name == "" {
			t.Errorf("%s: got %q, want a named error", status, got)
		}
	}
}

func TestOnlyTablesBecomeColumns(t *testing.T) {
	for rows, want := range map[string]string{
		` [{"z": 1, "a": {"n": []}}, {"z": 2}]`: `{"z":[1,2],"a":[{"n":[]},null]}`,
		`[]`:                                    "",
		`[null]`:                                "",
		`[1]`:                                   "",
		`{"a": [1]}`:                            "",
	} {
		got, _ := columns(schema.Output{"text/html": json.RawMessage(`""`), "application/json": json.RawMessage(rows)})
		if string(got) != want {
			t.Errorf("%s: got %s, want %s", rows, got, want)
		}
	}
}

func TestAStreamOverItsCapStillGetsItsEnd(t *testing.T) {
	// The program wrote the alphabet, of which the result kept 16 letters.
	for sent, want := range map[int]struct {
		rest   string
		missed int64
	}{4: {"efghstuvwxyz", 10}, 16: {"stuvwxyz", 2}, 20: {"uvwxyz", 0}} {
		if rest, missed := unsent("abcdefghstuvwxyz", 10, sent); rest != want.rest || missed != want.missed {
			t.Errorf("after %d bytes: got %q and %d missed, want %v", sent, rest, missed, want)
		}
	}
}
