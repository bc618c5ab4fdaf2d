package schema

import (
	"bytes"
	"errors"
	"io"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/sandfleet/sandfleet/internal/bulk"
)

// reader takes a body apart token by token, and words each fault for the
// caller. encoding/json will not do for requests: it ignores the case of keys,
// lets a repeated key win, replaces broken text silently, and builds a whole
// list before its length can be refused.
type reader struct {
	data   []byte
	tokens *jsontext.Decoder
	// inPlace lets long strings be decoded over themselves.
	inPlace bool
	// What is before counted may have been overwritten. It had so many line ends, and its last line began at lineStart.
	counted, lineEnds, lineStart int
}

// newReader leaves repeated keys and broken text to those who know the field's name.
func newReader(data []byte, inPlace bool) *reader {
	return &reader{data: data, inPlace: inPlace, tokens: jsontext.NewDecoder(bytes.NewBuffer(data), jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))}
}

// take consumes the next token if it is a well-formed one of this kind.
func (r *reader) take(kind jsontext.Kind) bool {
	if r.tokens.PeekKind() != kind {
		return false
	}
	_, err := r.tokens.ReadToken()
	return err == nil
}

// items calls each at every item of a list or object whose opening is consumed.
func (r *reader) items(closing jsontext.Kind, each func(i int) *Error) *Error {
	for i := 0; !r.take(closing); i++ {
		if err := each(i); err != nil {
			return err
		}
	}
	return nil
}

func (r *reader) key(field string) (string, *Error) {
	if r.tokens.PeekKind() != '"' {
		return "", r.syntax("a key in double quotes")
	}
	key, err := r.unquote(field, false)
	if at := r.skipSpace(int(r.tokens.InputOffset())); err == nil && !bytes.HasPrefix(r.data[at:], []byte(":")) {
		err = r.syntaxAt(at, "a colon")
	}
	return string(key), err
}

// text reads a string. The result may share memory with the input.
func (r *reader) text(field string) ([]byte, *Error) { return r.unquote(field, r.inPlace) }

// owns reports whether a result of text may be kept, or written to.
func (r *reader) owns(text []byte) bool { return r.inPlace && len(text) >= bulk.Long }

func (r *reader) keep(text []byte) string {
	if r.owns(text) {
		return bulk.String(text)
	}
	return string(text)
}

func (r *reader) unquote(field string, overwrite bool) ([]byte, *Error) {
	if r.tokens.PeekKind() != '"' {
		return nil, r.mismatch(field, "a string")
	}
	quoted, err := r.tokens.ReadValue()
	if err != nil {
		return nil, r.brokenString(err)
	}
	text := quoted[1 : len(quoted)-1]
	if overwrite && r.owns(text) {
		r.countLines(int(r.tokens.InputOffset()))
		text, err = bulk.Unquote(quoted)
	} else if bytes.IndexByte(text, '\\') >= 0 || !utf8.Valid(text) {
		text, err = jsontext.AppendUnquote(nil, quoted)
	}
	if err != nil {
		return nil, notText(field)
	}
	return text, nil
}

// number reads a number. One too large for a float64 comes back infinite.
func (r *reader) number(field string) (float64, *Error) {
	if r.tokens.PeekKind() != '0' {
		return 0, r.mismatch(field, "a number")
	}
	digits, err := r.tokens.ReadValue()
	end := int(r.tokens.InputOffset())
	switch {
	case err != nil:
		return 0, r.syntax("a well-formed number")
	case end < len(r.data) && strings.IndexByte("+-.0123456789eE", r.data[end]) >= 0: // as in 01
		return 0, r.syntaxAt(end-len(digits), "a well-formed number")
	}
	value, _ := strconv.ParseFloat(string(digits), 64)
	return value, nil
}

// end refuses whatever follows the body's one value.
func (r *reader) end() *Error {
	if at := r.skipSpace(int(r.tokens.InputOffset())); at < len(r.data) {
		return r.syntaxAt(at, "the end of its one object")
	}
	return nil
}

// mismatch refuses the next value for not being what field wants.
func (r *reader) mismatch(field, want string) *Error {
	found := map[jsontext.Kind]string{'{': "an object", '[': "a list", '"': "a string", '0': "a number"}[r.tokens.PeekKind()]
	switch {
	case found != "":
	case r.take('t') || r.take('f'):
		found = "a boolean"
	case r.take('n'):
		found = "null"
	default:
		return r.syntax(want)
	}
	return invalid(field, "is %s; it must be %s", found, want)
}

// syntax refuses the next token, or the lack of the comma or colon before it.
func (r *reader) syntax(want string) *Error {
	at := r.skipSpace(int(r.tokens.InputOffset()))
	var separator, name string
	switch within, count := r.tokens.StackIndex(r.tokens.StackDepth()); {
	case count == 0:
	case within == '[':
		separator, name = ",", "a comma or ]"
	case count%2 == 0:
		separator, name = ",", "a comma or }"
	default:
		separator, name = ":", "a colon"
	}
	if !bytes.HasPrefix(r.data[at:], []byte(separator)) {
		return r.syntaxAt(at, name)
	}
	return r.syntaxAt(r.skipSpace(at+len(separator)), want)
}

func (r *reader) brokenString(err error) *Error {
	fault, ok := errors.AsType[*jsontext.SyntacticError](err)
	if !ok || errors.Is(err, io.ErrUnexpectedEOF) {
		return r.syntaxAt(len(r.data), "a closing quote")
	}
	at := int(fault.ByteOffset)
	if bytes.HasPrefix(r.data[at:], []byte(`\`)) {
		return r.syntaxAt(at+1, "a JSON escape")
	}
	return r.syntaxAt(at, `an escape such as \n`)
}

func (r *reader) syntaxAt(at int, want string) *Error {
	if at >= len(r.data) {
		return invalid("", "is not valid JSON: it ends where %s should be", want)
	}
	r.countLines(at)
	found, _ := utf8.DecodeRune(r.data[at:])
	return invalid("", "is not valid JSON: line %d, column %d has %q where %s should be", 1+r.lineEnds, 1+at-r.lineStart, found, want)
}

func (r *reader) countLines(to int) {
	passed := r.data[r.counted:to]
	if i := bytes.LastIndexByte(passed, '\n'); i >= 0 {
		r.lineEnds, r.lineStart = r.lineEnds+bytes.Count(passed, []byte("\n")), r.counted+i+1
	}
	r.counted = to
}

func (r *reader) skipSpace(from int) int {
	return len(r.data) - len(bytes.TrimLeft(r.data[from:], jsonSpace))
}

const jsonSpace = " \t\r\n"

func notText(field string) *Error {
	return invalid(field, "is not valid Unicode; send UTF-8 text, and other bytes as stdin_base64 or a file's base64")
}
