// Package bulk reads and writes JSON that has long strings in it, with no second
// copy of those. JSON libraries hold each string twice or more, even when they stream.
package bulk

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"errors"
	"io"
	"slices"
	"unicode/utf8"
	"unsafe"

	jsonv2 "github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	jsonv1 "github.com/go-json-experiment/json/v1"
)

const (
	// Long is the length from which a string is not copied.
	Long = 1 << 10
	// pieceBytes is how much of one is converted at a time. Base64 needs a multiple of 3.
	pieceBytes = 48 << 10
)

// Bytes returns the bytes of a string, which nothing may change.
func Bytes(text string) []byte { return unsafe.Slice(unsafe.StringData(text), len(text)) }

// String returns data as a string. Nothing may change data afterwards.
func String(data []byte) string { return unsafe.String(unsafe.SliceData(data), len(data)) }

// Unquote overwrites a well-formed JSON string with its text. It fails if that is not Unicode.
func Unquote(quoted []byte) ([]byte, error) {
	rest := quoted[1 : len(quoted)-1]
	if bytes.IndexByte(rest, '\\') < 0 && utf8.Valid(rest) {
		return slices.Clip(rest), nil
	}
	var piece, plain []byte
	text := quoted[:0]
	for len(rest) > 0 {
		n := wholeCharacters(rest)
		piece, rest = append(append(append(piece[:0], '"'), rest[:n]...), '"'), rest[n:]
		var err error
		if plain, err = jsontext.AppendUnquote(plain[:0], piece); err != nil {
			return nil, err
		}
		text = append(text, plain...)
	}
	return slices.Clip(text), nil
}

// wholeCharacters returns a length of about pieceBytes that splits no character, escape or surrogate pair.
func wholeCharacters(escaped []byte) (n int) {
	for n < min(len(escaped), pieceBytes) {
		switch rest := escaped[n:]; {
		case rest[0] != '\\':
			_, size := utf8.DecodeRune(rest)
			n += size
		case rest[1] != 'u':
			n += len(`\n`)
		case rest[2]|' ' == 'd' && bytes.IndexByte([]byte("89abAB"), rest[3]) >= 0 && bytes.HasPrefix(rest[6:], []byte(`\u`)):
			n += len(`\ud83d\ude00`)
		default:
			n += len(`\u0000`)
		}
	}
	return n
}

// Unbase64 overwrites base64, padded or not, with the bytes that it stands for.
func Unbase64(text []byte) ([]byte, error) {
	text = bytes.TrimRight(text, "=\r\n")
	decoded := bytes.NewBuffer(text[:0])
	// The decoder reads ahead into a buffer of its own, and writes less than it has read.
	_, err := io.Copy(struct{ io.Writer }{decoded}, base64.NewDecoder(base64.RawStdEncoding, bytes.NewReader(text)))
	return slices.Clip(decoded.Bytes()), err
}

// Decode is encoding/json's Unmarshal, but long values share data's memory and overwrite it.
func Decode(data []byte, v any) error { return jsonv2.Unmarshal(data, v, decodeOptions) }

var decodeOptions = jsonv2.JoinOptions(jsonv1.DefaultOptionsV1(), jsonv2.WithUnmarshalers(jsonv2.JoinUnmarshalers(
	onLong(func(quoted []byte) (string, error) {
		text, err := Unquote(quoted)
		return String(text), err
	}),
	onLong(func(quoted []byte) ([]byte, error) {
		text, err := Unquote(quoted)
		if err != nil {
			return nil, err
		}
		return Unbase64(text)
	}),
	onLong(func(quoted []byte) (json.RawMessage, error) { return slices.Clip(quoted), nil }),
)))

// onLong has take decode each long string that is valid Unicode, and leaves all else to the library.
func onLong[T any](take func(quoted []byte) (T, error)) *jsonv2.Unmarshalers {
	return jsonv2.UnmarshalFromFunc(func(tokens *jsontext.Decoder, to *T) error {
		if tokens.PeekKind() != '"' || atKey(tokens) {
			return errors.ErrUnsupported
		}
		quoted, err := tokens.ReadValue()
		switch {
		case err != nil:
		case len(quoted) >= Long && quoted.IsValid():
			*to, err = take(quoted)
		default:
			err = jsonv1.Unmarshal(quoted, to)
		}
		return err
	})
}

func atKey(place interface {
	StackDepth() int
	StackIndex(int) (jsontext.Kind, int64)
}) bool {
	within, count := place.StackIndex(place.StackDepth())
	return within == '{' && count%2 == 0
}
