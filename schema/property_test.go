package schema_test

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/santhosh-tekuri/jsonschema/v6"

	"github.com/sandfleet/sandfleet/schema"
)

// dice builds requests, of which about half are valid, from a fixed seed.
type dice struct{ *rand.Rand }

func pick[T any](d dice, choices ...T) T { return choices[d.IntN(len(choices))] }

// rarely returns odd once in a while, and otherwise usual.
func rarely[T any](d dice, usual T, odd ...T) T {
	if d.IntN(16) == 0 {
		return pick(d, odd...)
	}
	return usual
}

func (d dice) text() (text string) {
	for range d.IntN(6) {
		text += pick(d, "a", " ", "é", "😀", "\n", `"`, `\`, "<", "\u2028", "\x1b", "\ufffd")
	}
	return text + rarely(d, "", "\x00")
}

func (d dice) path() string {
	names := make([]string, 1+d.IntN(3))
	for i := range names {
		names[i] = rarely(d, pick(d, "a", "b", "é", "..."), "..", ".", "", "main.py")
	}
	return strings.Join(names, "/")
}

func (d dice) request() schema.Request {
	req := schema.Request{
		Code:     d.text(),
		Language: rarely(d, pick(d, "", schema.Python, schema.Bash, "fortran"), "C++"),
		Tier:     rarely(d, pick(d, schema.Tiers()...), "none"),
		Limits:   schema.Limits{TimeoutMS: rarely(d, d.Int64N(1e6), -1, 1<<62), CPUs: rarely(d, d.Float64()+1, -1, 1e-9)},
		Retry:    pick(d, nil, new(true), new(false)),
		User:     rarely(d, pick(d, "", schema.Unprivileged, schema.Root), "admin"),
		Cwd:      pick(d, "", "/tmp", "a"),
	}
	if d.IntN(4) == 0 {
		req.Command = rarely(d, []string{"ls", d.text()}, []string{}, []string{""})
		req.Code, req.Language = rarely(d, "", "1"), rarely(d, "", schema.Bash)
	}
	for i := range d.IntN(4) {
		req.Args = append(req.Args, d.text())
		req.Env = map[string]string{rarely(d, fmt.Sprint("V", i), "", "A=B"): d.text()}
		req.Files = append(req.Files, schema.InputFile{Path: d.path(), Bytes: []byte(d.text()), Mode: rarely(d, pick(d, "", "0755", "600"), "4755", "9")})
		req.Cases = append(req.Cases, schema.Case{Stdin: d.text()})
	}
	return req
}

func mustMarshal(t testing.TB, v any) []byte {
	t.Helper()
	data, err := json.Marshal(v)
	if err != nil {
		t.Fatal(err)
	}
	return data
}

func TestParsingValidationAndPublishedSchemaAgree(t *testing.T) {
	published := jsonschema.NewCompiler().MustCompile("sandfleet.schema.json")
	d, accepted := dice{rand.New(rand.NewPCG(1, 2))}, 0
	const rounds = 3000
	for range rounds {
		req := d.request()
		body := mustMarshal(t, req)
		parsed, err := schema.ParseRequest(body)
		if (err == nil) != (req.Validate() == nil) {
			t.Fatalf("%s: parsing says %v, Validate says %v", body, err, req.Validate())
		}
		if err != nil {
			continue
		}
		accepted++
		if again := mustMarshal(t, parsed); !bytes.Equal(again, body) {
			t.Fatalf("%s came back as %s", body, again)
		}
		doc, _ := jsonschema.UnmarshalJSON(bytes.NewReader(body))
		if err := published.Validate(doc); err != nil {
			t.Fatalf("%s: accepted, but the published schema says %v", body, err)
		}
		checkFilesCoexist(t, req)
	}
	if accepted < rounds/5 || accepted > rounds*4/5 {
		t.Errorf("%d of %d requests were valid; the generator no longer tests both sides", accepted, rounds)
	}
}

func checkFilesCoexist(t *testing.T, req schema.Request) {
	t.Helper()
	names := []string{req.CodeFile()}
	for _, f := range req.Files {
		name := filepath.Clean(f.Path)
		if !filepath.IsLocal(name) || name == "." {
			t.Fatalf("accepted the path %q", f.Path)
		}
		for _, other := range names {
			if strings.HasPrefix(name+"/", other+"/") || strings.HasPrefix(other+"/", name+"/") {
				t.Fatalf("accepted both %q and %q", other, f.Path)
			}
		}
		names = append(names, name)
	}
}

func TestMangledBodiesAreReadAsEncodingJSONReadsThem(t *testing.T) {
	d := dice{rand.New(rand.NewPCG(3, 4))}
	for range 20000 {
		body := mustMarshal(t, d.request())
		body[d.IntN(len(body))] = pick(d, []byte("{}[]\",:\\u0 9.-en\xff\x00")...)
		checkAgainstEncodingJSON(t, body[:rarely(d, len(body), d.IntN(len(body)))])
	}
}

func FuzzParseRequest(f *testing.F) {
	d := dice{rand.New(rand.NewPCG(5, 6))}
	for range 8 {
		f.Add(mustMarshal(f, d.request()))
	}
	f.Add([]byte(`{"code":"\ud83d\ude00","collect":["**/{a,b}[c]"],"limits":{"cpu_ms":1e3}}`))
	f.Fuzz(checkAgainstEncodingJSON)
}

func checkAgainstEncodingJSON(t *testing.T, body []byte) {
	_, err := schema.ParseSessionRequest(body)
	checkRefusalIsFit(t, err)
	got, err := schema.ParseRequest(body)
	if checkRefusalIsFit(t, err); err != nil {
		return
	}
	body = bytes.TrimPrefix(body, []byte("\ufeff"))
	if !json.Valid(body) {
		t.Fatalf("accepted %q, which is not JSON", body)
	}
	// encoding/json alone refuses 1e3 for an integer, and base64 without padding.
	var want schema.Request
	if json.Unmarshal(body, &want) == nil && !bytes.Equal(mustMarshal(t, got), mustMarshal(t, want)) {
		t.Fatalf("%q: got %+v, want %+v", body, got, want)
	}
}

func checkRefusalIsFit(t *testing.T, err error) {
	if err == nil {
		return
	}
	refusal, ok := errors.AsType[*schema.Error](err)
	if !ok || refusal.Code != schema.CodeInvalidRequest || len(refusal.Message) > 2000 ||
		!utf8.ValidString(refusal.Message) || strings.ContainsAny(refusal.Message, "\r\n\x00\x1b") {
		t.Fatalf("%q is not a short refusal of one printable line", err)
	}
}

func BenchmarkParseRequest(b *testing.B) {
	body := mustMarshal(b, schema.Request{
		Code:   strings.Repeat("for i in range(3):\n    print(\"line\", i)\n", 50),
		Limits: schema.Limits{TimeoutMS: 1000},
	})
	b.Run("strict", func(b *testing.B) {
		for b.Loop() {
			if _, err := schema.ParseRequest(body); err != nil {
				b.Fatal(err)
			}
		}
	})
	b.Run("encoding-json", func(b *testing.B) {
		for b.Loop() {
			if err := json.Unmarshal(body, new(schema.Request)); err != nil {
				b.Fatal(err)
			}
		}
	})
}
