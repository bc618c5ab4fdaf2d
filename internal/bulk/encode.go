package bulk

import (
	"bytes"
	"crypto/rand"
	"encoding/base64"
	"encoding/json"
	"errors"
	"io"
	"sync"
	"unicode/utf8"

	jsonv2 "github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	jsonv1 "github.com/go-json-experiment/json/v1"
)

// JSON is an encoded value and a line end. Its long strings are encoded only as
// they are read, so the value must not change meanwhile.
type JSON struct {
	// outline has a gap in place of each of long.
	outline []byte
	long    []func() io.Reader
}

// gap is secret, so that no short string can pass for one.
var gap = rand.Text()

// Encode gives the bytes of encoding/json's Encoder, with no escapes for HTML.
func Encode(v any) (JSON, error) { return encode(v, false) }

// EncodeForHTML gives them with those escapes.
func EncodeForHTML(v any) (JSON, error) { return encode(v, true) }

// encoder is pooled, since its options learn the types that they meet.
type encoder struct {
	options jsonv2.Options
	html    bool
	long    []func() io.Reader
	// copied counts the bytes of long values that went into the outline.
	copied int
}

// mostCopied is how much of a value's long strings is encoded at once all the same. For a
// program of a few KiB, that is far quicker than one pass to count the bytes and another to write them.
const mostCopied = 32 << 10

func (e *encoder) copies(size int) bool {
	if size < Long {
		return true
	}
	if e.copied+size > mostCopied {
		return false
	}
	e.copied += size
	return true
}

var encoders = sync.Pool{New: func() any {
	e := &encoder{}
	e.options = jsonv2.JoinOptions(jsonv1.DefaultOptionsV1(), jsonv2.WithMarshalers(jsonv2.JoinMarshalers(
		jsonv2.MarshalToFunc(e.text), jsonv2.MarshalToFunc(e.bytes), jsonv2.MarshalToFunc(e.raw))))
	return e
}}

func encode(v any, html bool) (JSON, error) {
	e := encoders.Get().(*encoder)
	defer func() {
		e.long, e.copied = nil, 0
		encoders.Put(e)
	}()
	e.html = html
	outline, err := jsonv2.Marshal(v, e.options, jsontext.EscapeForHTML(html))
	return JSON{append(outline, '\n'), e.long}, err
}

func (e *encoder) leaveGap(tokens *jsontext.Encoder, content func() io.Reader) error {
	e.long = append(e.long, content)
	return tokens.WriteToken(jsontext.String(gap))
}

func (e *encoder) text(tokens *jsontext.Encoder, value *string) error {
	if e.copies(len(*value)) || atKey(tokens) {
		return errors.ErrUnsupported
	}
	text, html := *value, e.html
	return e.leaveGap(tokens, func() io.Reader {
		return &pieces{rest: Bytes(text), convert: func(to *bytes.Buffer, rest []byte) (n int) {
			n = min(len(rest), pieceBytes)
			for most := n + utf8.UTFMax; n < min(len(rest), most) && !utf8.RuneStart(rest[n]); {
				n++
			}
			quoter := json.NewEncoder(to)
			quoter.SetEscapeHTML(html)
			_ = quoter.Encode(String(rest[:n])) // Any string encodes.
			to.Truncate(to.Len() - len("\"\n"))
			to.Next(len(`"`))
			return n
		}}
	})
}

func (e *encoder) bytes(tokens *jsontext.Encoder, value *[]byte) error {
	data := *value
	if e.copies(len(data)) {
		return errors.ErrUnsupported
	}
	return e.leaveGap(tokens, func() io.Reader {
		return &pieces{rest: data, convert: func(to *bytes.Buffer, rest []byte) int {
			n := min(len(rest), pieceBytes)
			to.Write(base64.StdEncoding.AppendEncode(to.AvailableBuffer(), rest[:n]))
			return n
		}}
	})
}

func (e *encoder) raw(tokens *jsontext.Encoder, value *json.RawMessage) error {
	raw := *value
	if e.copies(len(raw)) || e.html || raw[0] != '"' || raw[len(raw)-1] != '"' || !json.Valid(raw) {
		return errors.ErrUnsupported
	}
	return e.leaveGap(tokens, func() io.Reader { return bytes.NewReader(raw[1 : len(raw)-1]) })
}

// pieces converts its input as it is read.
type pieces struct {
	rest    []byte
	ready   bytes.Buffer
	convert func(to *bytes.Buffer, rest []byte) (used int)
}

func (p *pieces) Read(into []byte) (int, error) {
	if p.ready.Len() == 0 && len(p.rest) > 0 {
		p.ready.Reset()
		p.rest = p.rest[p.convert(&p.ready, p.rest):]
	}
	return p.ready.Read(into)
}

// Reader returns the bytes from their start.
func (j JSON) Reader() io.Reader {
	parts, rest := make([]io.Reader, 0, 2*len(j.long)+1), j.outline
	for _, content := range j.long {
		var before []byte
		before, rest, _ = bytes.Cut(rest, Bytes(gap))
		parts = append(parts, bytes.NewReader(before), content())
	}
	return io.MultiReader(append(parts, bytes.NewReader(rest))...)
}

// WriteTo writes the bytes.
func (j JSON) WriteTo(w io.Writer) (int64, error) {
	if len(j.long) == 0 {
		n, err := w.Write(j.outline)
		return int64(n), err
	}
	return io.Copy(w, j.Reader())
}

// Size counts the bytes, which for long strings takes as long as writing them.
func (j JSON) Size() int64 {
	n, _ := j.WriteTo(io.Discard)
	return n
}
