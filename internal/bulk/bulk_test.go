package bulk_test

import (
	"bytes"
	"encoding/json"
	"io"
	"reflect"
	"runtime"
	"strings"
	"testing"

	"github.com/sandfleet/sandfleet/internal/bulk"
	"github.com/sandfleet/sandfleet/schema"
)

type document struct {
	Request schema.Request `json:"request"`
	Result  schema.Result  `json:"result"`
}

func documentOf(text string) document {
	quoted, _ := json.Marshal(text)
	return document{
		schema.Request{
			Code: text, Stdin: "<short>", Tolerance: 1e-9, Env: map[string]string{text: text, "z": "", "a": text},
			Files: []schema.InputFile{{Bytes: []byte(text)}}, Cases: []schema.Case{{Expected: &text, ExpectedBytes: []byte{}, Args: []string{}}},
		},
		schema.Result{Outcome: schema.Outcome{Stdout: text, Outputs: []schema.Output{{"text/plain": quoted, "json": []byte(`[1, 2]`)}}}},
	}
}

// Each unit is repeated after a few letters, so that every byte of it falls on the end of a piece.
var units = []string{"x", "\n", `\`, `\u`, `"`, "é", "€", "😀", "<&>", "\u2028", "\x00", "\ufffd"}

func eachText(visit func(text string)) {
	for _, unit := range units {
		for lead := range 4 {
			for _, size := range []int{1, 2 << 10, 100 << 10} {
				visit("abc"[:lead] + strings.Repeat(unit, size/len(unit)+1))
			}
		}
	}
}

// The digests of idempotency keys are stored, so the bytes may never change.
func TestEncodeGivesTheBytesOfEncodingJSON(t *testing.T) {
	eachText(func(text string) {
		for html, encode := range map[bool]func(any) (bulk.JSON, error){false: bulk.Encode, true: bulk.EncodeForHTML} {
			var want, got bytes.Buffer
			reference := json.NewEncoder(&want)
			reference.SetEscapeHTML(html)
			_ = reference.Encode(documentOf(text))
			encoded, err := encode(documentOf(text))
			if _, _ = encoded.WriteTo(&got); err != nil || got.String() != want.String() || encoded.Size() != int64(want.Len()) {
				t.Fatalf("%.20q of %d bytes, html %v: error %v, got\n%.300s\nwant\n%.300s", text, len(text), html, err, &got, &want)
			}
		}
	})
}

func TestDecodeGivesTheValueOfEncodingJSON(t *testing.T) {
	compare := func(data []byte) {
		var want, got document
		wantErr := json.Unmarshal(data, &want)
		if err := bulk.Decode(bytes.Clone(data), &got); (err != nil) != (wantErr != nil) || err == nil && !reflect.DeepEqual(got, want) {
			t.Fatalf("%.80q of %d bytes: errors %v and %v, or other values", data, len(data), err, wantErr)
		}
	}
	eachText(func(text string) {
		data, _ := json.Marshal(documentOf(text))
		compare(data)
	})
	for _, unit := range []string{`\ud83d\ude00`, `\uD83D\uDE00`, `\ud83d`, `\ude00`, `\ud83d\n`, `\\ud83d`, "\xff", `QUJD\r\n`, `\/`, `QUJD`, `Q`} {
		for lead := range 12 {
			long := strings.Repeat("A", lead) + strings.Repeat(unit, 60<<10/len(unit))
			compare([]byte(`{"request": {"CODE": "` + long + `", "stdin": null, "unknown": 1}}`))
		}
	}
	for _, long := range []string{strings.Repeat(`QUJD\r\n`, 9999) + "QQ==", strings.Repeat(`QU\/D`, 9999), strings.Repeat(`QU D`, 9999)} {
		compare([]byte(`{"request": {"stdin_base64": "` + long + `"}}`))
	}
}

func TestALongStringIsNeverCopied(t *testing.T) {
	const size = 8 << 20
	text := strings.Repeat("line\n", size/5)
	data, _ := json.Marshal(schema.Request{Code: text, StdinBytes: []byte(text)})
	for name, decode := range map[string]func([]byte, any) error{"Decode": bulk.Decode, "UnmarshalInPlace": schema.UnmarshalInPlace} {
		own := bytes.Clone(data)
		var before, after runtime.MemStats
		var req schema.Request
		runtime.ReadMemStats(&before)
		if err := decode(own, &req); err != nil {
			t.Fatal(err)
		}
		encoded, _ := bulk.Encode(req)
		written, _ := encoded.WriteTo(io.Discard)
		runtime.ReadMemStats(&after)
		if req.Code != text || string(req.StdinBytes) != text || written != int64(len(data)+1) {
			t.Errorf("%s changed the request", name)
		}
		if made := after.TotalAlloc - before.TotalAlloc; made > size {
			t.Errorf("%s and Encode allocated %d bytes", name, made)
		}
	}
}
