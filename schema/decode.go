package schema

import (
	"bytes"
	"encoding/base64"
	"math"
	"reflect"
	"strings"

	"github.com/sandfleet/sandfleet/internal/bulk"
)

// ParseRequest decodes and validates a one-shot request. Here and in the other
// parsers, an error is an *Error that names the field and the fix.
func ParseRequest(data []byte) (Request, error) { return parse(data, Request.Validate) }

// ParseCell decodes and validates a request that runs in a session.
func ParseCell(data []byte) (Request, error) { return parse(data, Request.ValidateCell) }

// ParseSessionRequest decodes and validates a request for a session.
func ParseSessionRequest(data []byte) (SessionRequest, error) {
	return parse(data, SessionRequest.Validate)
}

// ParseLifetimes decodes and validates the body that extends a session.
func ParseLifetimes(data []byte) (Lifetimes, error) { return parse(data, Lifetimes.Validate) }

// ParsePause decodes the body that pauses a session.
func ParsePause(data []byte) (PauseRequest, error) {
	return parse(data, func(PauseRequest) error { return nil })
}

// ParseSnapshotRequest decodes and validates a request for a snapshot.
func ParseSnapshotRequest(data []byte) (SnapshotRequest, error) {
	return parse(data, SnapshotRequest.Validate)
}

// ParseFork decodes and validates the body that forks a session.
func ParseFork(data []byte) (ForkRequest, error) { return parse(data, ForkRequest.Validate) }

// ParseRollback decodes and validates the body that rolls a session back.
func ParseRollback(data []byte) (RollbackRequest, error) {
	return parse(data, RollbackRequest.Validate)
}

func parse[T any](data []byte, validate func(T) error) (T, error) {
	var value T
	if err := Unmarshal(data, &value); err != nil {
		return value, err
	}
	return value, validate(value)
}

// Unmarshal decodes a JSON object into the struct that v points to, which is
// one of this package's requests or is built like them. It refuses unknown,
// repeated and missing required keys, and numbers and counts out of bounds. A
// null field counts as absent, no data as {}, and a UTF-8 byte order mark is
// skipped. It does not call Validate.
func Unmarshal(data []byte, v any) error { return unmarshal(data, v, false) }

// UnmarshalInPlace is Unmarshal for a caller that gives data up. Long values share its memory and overwrite it.
func UnmarshalInPlace(data []byte, v any) error { return unmarshal(data, v, true) }

func unmarshal(data []byte, v any, inPlace bool) error {
	if len(data) > MaxBodyBytes {
		return TooLarge()
	}
	if bytes.HasPrefix(data, []byte("\xff\xfe")) || bytes.HasPrefix(data, []byte("\xfe\xff")) {
		return invalid("", "is UTF-16; save or send it as UTF-8")
	}
	if data = bytes.TrimPrefix(data, []byte("\ufeff")); len(bytes.TrimLeft(data, jsonSpace)) == 0 {
		data = []byte("{}")
	}
	r := newReader(data, inPlace)
	if err := r.decodeStruct("", reflect.ValueOf(v).Elem()); err != nil {
		return err
	}
	return first(r.end())
}

// TooLarge returns the refusal of a body over MaxBodyBytes.
func TooLarge() *Error {
	return Errorf(CodeTooLarge, "the body is over %d MiB; upload large files to a session instead", MaxBodyBytes>>20)
}

// decode reads the value at the path field, whose last key is name. Only v's
// type leads deeper, so no input can nest further than the type does.
func (r *reader) decode(field, name string, v reflect.Value) *Error {
	switch v.Kind() {
	case reflect.Pointer:
		v.Set(reflect.New(v.Type().Elem()))
		return r.decode(field, name, v.Elem())
	case reflect.Struct:
		return r.decodeStruct(field, v)
	case reflect.Map:
		return r.decodeMap(field, name, v)
	case reflect.Slice:
		if v.Type().Elem().Kind() == reflect.Uint8 {
			return r.decodeBase64(field, v)
		}
		return r.decodeList(field, name, v)
	case reflect.String:
		text, err := r.text(field)
		v.SetString(r.keep(text))
		return err
	case reflect.Bool:
		if v.SetBool(r.take('t')); !v.Bool() && !r.take('f') {
			return r.mismatch(field, "true or false")
		}
		return nil
	default:
		return r.decodeNumber(field, name, v)
	}
}

func (r *reader) decodeStruct(field string, v reflect.Value) *Error {
	if !r.take('{') {
		return r.mismatch(field, "a JSON object")
	}
	known := fieldsOf(v.Type())
	var seen, set uint64
	err := r.items('}', func(int) *Error {
		key, err := r.key(field)
		if err != nil {
			return err
		}
		i := known.find(key)
		if i < 0 {
			return known.unknown(field, key)
		}
		if seen&(1<<i) != 0 {
			return repeated(field, key)
		}
		if seen |= 1 << i; r.take('n') {
			return nil
		}
		set |= 1 << i
		return r.decode(join(field, key), key, v.FieldByIndex(known[i].index))
	})
	if err != nil {
		return err
	}
	return known.missing(field, set)
}

func (r *reader) decodeMap(field, name string, v reflect.Value) *Error {
	if !r.take('{') {
		return r.mismatch(field, "an object of strings")
	}
	entries := map[string]string{}
	v.Set(reflect.ValueOf(entries).Convert(v.Type()))
	return r.items('}', func(i int) *Error {
		if err := checkCount(field, name, i+1); err != nil {
			return err
		}
		key, err := r.key(field)
		if err != nil {
			return err
		}
		if _, ok := entries[key]; ok {
			return repeated(field, key)
		}
		text, err := r.text(member(field, key))
		entries[key] = string(text)
		return err
	})
}

func (r *reader) decodeList(field, name string, v reflect.Value) *Error {
	if !r.take('[') {
		return r.mismatch(field, "a list")
	}
	v.Set(reflect.MakeSlice(v.Type(), 0, 0))
	return r.items(']', func(i int) *Error {
		if err := checkCount(field, name, i+1); err != nil {
			return err
		}
		v.Grow(1)
		v.SetLen(i + 1)
		return r.decode(index(field, i), "", v.Index(i))
	})
}

func (r *reader) decodeBase64(field string, v reflect.Value) *Error {
	text, err := r.text(field)
	if err != nil {
		return err
	}
	var decoded []byte
	var bad error
	if r.owns(text) {
		decoded, bad = bulk.Unbase64(text)
	} else {
		decoded, bad = base64.RawStdEncoding.AppendDecode(nil, bytes.TrimRight(text, "=\r\n"))
	}
	if bad != nil {
		return invalid(field, "is not base64 (%v); use the standard alphabet, with + and /", bad)
	}
	if decoded == nil && strings.HasSuffix(field, "expected_base64") { // Here alone, empty differs from absent.
		decoded = []byte{}
	}
	v.SetBytes(decoded)
	return nil
}

func (r *reader) decodeNumber(field, name string, v reflect.Value) *Error {
	value, err := r.number(field)
	if err == nil {
		err = checkSpan(field, name, value)
	}
	switch {
	case err != nil:
		return err
	case v.CanFloat():
		v.SetFloat(value)
	case value != math.Trunc(value) || math.Abs(value) > 1<<53:
		return invalid(field, "is %s; it must be a whole number", number(value))
	default:
		v.SetInt(int64(value))
	}
	return nil
}

func repeated(field, key string) *Error {
	return invalid(member(field, key), "appears twice; keep one")
}
