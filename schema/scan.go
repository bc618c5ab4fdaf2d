package schema

import (
	"bytes"
	"encoding/json"
	"strconv"
	"unicode/utf16"
	"unicode/utf8"
)

// scanner reads JSON tokens. encoding/json alone will not do for requests: it
// ignores the case of keys, lets a repeated key win, replaces broken text
// silently, and builds a whole list before its length can be refused.
type scanner struct {
	data []byte
	pos  int
}

// peek skips white space and returns the next byte, or 0 at the end.
func (s *scanner) peek() byte {
	for ; s.pos < len(s.data); s.pos++ {
		if c := s.data[s.pos]; c != ' ' && c != '\n' && c != '\r' && c != '\t' {
			return c
		}
	}
	return 0
}

// take consumes token if it comes next.
func (s *scanner) take(token string) bool {
	if s.peek() != token[0] || !bytes.HasPrefix(s.data[s.pos:], []byte(token)) {
		return false
	}
	s.pos += len(token)
	return true
}

// syntax refuses the JSON at the present position.
func (s *scanner) syntax(want string) *Error {
	if s.pos >= len(s.data) {
		return invalid("", "is not valid JSON: it ends where %s should be", want)
	}
	line := 1 + bytes.Count(s.data[:s.pos], []byte("\n"))
	column := s.pos - bytes.LastIndexByte(s.data[:s.pos], '\n')
	found, _ := utf8.DecodeRune(s.data[s.pos:])
	return invalid("", "is not valid JSON: line %d, column %d has %q where %s should be", line, column, found, want)
}

// mismatch refuses the next value for not being what field wants.
func (s *scanner) mismatch(field, want string) *Error {
	var found string
	switch c := s.peek(); {
	case c == '{':
		found = "an object"
	case c == '[':
		found = "a list"
	case c == '"':
		found = "a string"
	case c == '-' || c >= '0' && c <= '9':
		found = "a number"
	case s.take("true") || s.take("false"):
		found = "a boolean"
	case s.take("null"):
		found = "null"
	default:
		return s.syntax(want)
	}
	return invalid(field, "is %s; it must be %s", found, want)
}

// items calls each at every item of a list or object whose opening is consumed.
func (s *scanner) items(closing string, each func(i int) *Error) *Error {
	if s.take(closing) {
		return nil
	}
	for i := 0; ; i++ {
		if err := each(i); err != nil {
			return err
		}
		if s.take(closing) {
			return nil
		}
		if !s.take(",") {
			return s.syntax("a comma or " + closing)
		}
	}
}

// key reads an object's key and the colon after it.
func (s *scanner) key(field string) (string, *Error) {
	if s.peek() != '"' {
		return "", s.syntax("a key in double quotes")
	}
	key, err := s.text(field)
	if err == nil && !s.take(":") {
		err = s.syntax("a colon")
	}
	return string(key), err
}

// number reads a number. One too large for a float64 comes back infinite.
func (s *scanner) number(field, want string) (float64, *Error) {
	if c := s.peek(); c != '-' && (c < '0' || c > '9') {
		return 0, s.mismatch(field, want)
	}
	rest := s.data[s.pos:]
	token := rest[:len(rest)-len(bytes.TrimLeft(rest, "+-.0123456789eE"))]
	if !json.Valid(token) {
		return 0, s.syntax("a well-formed number")
	}
	s.pos += len(token)
	value, _ := strconv.ParseFloat(string(token), 64)
	return value, nil
}

// text reads a string. The result may share memory with the input.
func (s *scanner) text(field string) ([]byte, *Error) {
	if !s.take(`"`) {
		return nil, s.mismatch(field, "a string")
	}
	var unescaped []byte
	for start := s.pos; s.pos < len(s.data); {
		switch c := s.data[s.pos]; {
		case c == '"':
			text := s.data[start:s.pos]
			if unescaped != nil {
				text = append(unescaped, text...)
			}
			s.pos++
			if !utf8.Valid(text) {
				return nil, notText(field)
			}
			return text, nil
		case c == '\\':
			unescaped = append(unescaped, s.data[start:s.pos]...)
			r, err := s.escape(field)
			if err != nil {
				return nil, err
			}
			unescaped, start = utf8.AppendRune(unescaped, r), s.pos
		case c < ' ':
			return nil, s.syntax(`an escape such as \n`)
		default:
			s.pos++
		}
	}
	return nil, s.syntax("a closing quote")
}

// escape reads a backslash and what it stands for.
func (s *scanner) escape(field string) (rune, *Error) {
	if r, ok := s.codeUnit(); ok {
		if !utf16.IsSurrogate(r) {
			return r, nil
		}
		low, _ := s.codeUnit()
		if r = utf16.DecodeRune(r, low); r == utf8.RuneError {
			return 0, notText(field)
		}
		return r, nil
	}
	if s.pos++; s.pos < len(s.data) {
		if i := bytes.IndexByte([]byte(`"\/bfnrt`), s.data[s.pos]); i >= 0 {
			s.pos++
			return rune("\"\\/\b\f\n\r\t"[i]), nil
		}
	}
	return 0, s.syntax("a JSON escape")
}

// codeUnit consumes \uXXXX if it comes next.
func (s *scanner) codeUnit() (rune, bool) {
	rest := s.data[s.pos:]
	if len(rest) < 6 || rest[0] != '\\' || rest[1] != 'u' {
		return 0, false
	}
	unit, err := strconv.ParseUint(string(rest[2:6]), 16, 16)
	if err != nil {
		return 0, false
	}
	s.pos += 6
	return rune(unit), true
}

func notText(field string) *Error {
	return invalid(field, "is not valid Unicode; send UTF-8 text, and other bytes as stdin_base64 or a file's base64")
}
