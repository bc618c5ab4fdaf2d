package engine

import (
	"bytes"
	"context"
	"encoding/json"
	"flag"
	"strings"
	"testing"
	"unicode/utf8"

	"go.uber.org/goleak"
	"pgregory.net/rapid"

	"github.com/sandfleet/sandfleet/schema"
)

func TestMain(m *testing.M) {
	_ = flag.Set("rapid.seed", "1") // the command line can still pick another
	goleak.VerifyTestMain(m)
}

// record feeds data to a recorder in pieces of any size, and returns the outcome and the streamed text.
func record(t *rapid.T, data []byte, limit int, b *budget) (schema.Outcome, string) {
	var streamed strings.Builder
	r := newRecorder(context.Background(), execution{
		limits: schema.Limits{OutputBytes: int64(limit)}, budget: b,
		emit: func(event schema.Event) { streamed.WriteString(event.Text) },
	})
	for len(data) > 0 {
		n := rapid.IntRange(1, len(data)).Draw(t, "piece")
		r.Stdout(data[:n])
		data = data[n:]
	}
	outcome, err := r.outcome()
	if err != nil {
		t.Fatal(err)
	}
	return outcome, streamed.String()
}

func TestCapKeepsWholeCharactersOfHeadAndTail(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		text := strings.Repeat(rapid.String().Draw(t, "text"), rapid.IntRange(1, 400).Draw(t, "times"))
		limit := rapid.IntRange(1, 300).Draw(t, "limit")
		got, streamed := record(t, []byte(text), limit, newBudget(schema.Request{}))

		if got.StdoutBytes != nil || len(got.Stdout) > limit || len(got.Stdout) < min(len(text), limit-6) {
			t.Fatalf("kept %q", got.Stdout)
		}
		head := min(limit/2, len(text))
		for head < len(text) && !utf8.RuneStart(text[head]) {
			head--
		}
		if want := text[:head] + text[head+int(got.StdoutDroppedBytes):]; got.Stdout != want {
			t.Fatalf("kept %q, want %q", got.Stdout, want)
		}
		if !strings.HasPrefix(text, streamed) || len(streamed) < min(len(text), limit-3) {
			t.Fatalf("streamed %q", streamed)
		}
	})
}

func TestInvalidBytesSurvive(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		data := append(rapid.SliceOf(rapid.Byte()).Draw(t, "data"), 0xe2)
		got, streamed := record(t, data, 1<<20, newBudget(schema.Request{}))
		if !bytes.Equal(got.StdoutBytes, data) || !utf8.ValidString(got.Stdout) || streamed != got.Stdout {
			t.Fatalf("got %q as %q, streamed %q", got.StdoutBytes, got.Stdout, streamed)
		}
	})
}

func TestOutputShrinksToFitTheResult(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		data := rapid.SliceOfN(rapid.Byte(), 0, 400).Draw(t, "data")
		room := rapid.Int64Range(0, 1000).Draw(t, "room")
		b := &budget{room: room, roomForNames: 100}
		got, _ := record(t, data, 1<<20, b)
		text, _ := json.Marshal(got.Stdout)
		if size := int64(len(text)-2) + base64Size(len(got.StdoutBytes)); size > room {
			t.Fatalf("%d bytes in a room of %d", size, room)
		}
		if (got.StdoutDroppedBytes > 0) != (len(b.omissions()) > 0) {
			t.Fatalf("dropped %d, omitted %v", got.StdoutDroppedBytes, b.omissions())
		}
	})
}

func FuzzParseOutput(f *testing.F) {
	f.Add([]byte(`{"text/plain": "<", "application/json": [1]}`))
	f.Add([]byte(`{"image/png": 1}`))
	f.Add([]byte(`{"a": null}`))
	f.Fuzz(func(t *testing.T, bundle []byte) {
		output, size := parseOutput(bundle)
		if encoded, err := json.Marshal(output); output != nil && (err != nil || int64(len(encoded)) > size) {
			t.Errorf("%d bytes counted as %d: %v", len(encoded), size, err)
		}
	})
}
