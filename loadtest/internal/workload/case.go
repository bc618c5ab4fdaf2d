package workload

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"github.com/sandfleet/sandfleet/schema"
)

// object is a JSON object whose values stay as they were written.
type object map[string]json.RawMessage

// Case is a request and what its answer must be.
type Case struct {
	Name string
	// The request is not a schema.Request, since a case may expect a refusal.
	request object
	expect  expectation
}

// NewCase returns a case that expects these fields in the request's result,
// written as in a corpus. It panics if a corpus would refuse them.
func NewCase(name string, request schema.Request, expect map[string]any) Case {
	c, err := parseCase(encode(map[string]any{"name": name, "request": request, "expect": expect}))
	if err != nil {
		panic(err)
	}
	return c
}

func parseCase(raw json.RawMessage) (Case, error) {
	var written struct {
		Name    string
		Request object
		Expect  object
		Repeat  object
	}
	if err := json.Unmarshal(raw, &written); err != nil {
		return Case{}, errors.New(`a case is an object whose "name" is text and whose "request" and "expect" are objects`)
	}
	if written.Request == nil {
		return Case{}, errors.New(`no "request"; write {"request": {"code": "print(1)"}, "expect": {"stdout": "1\n"}}`)
	}
	if written.Expect == nil {
		return Case{}, errors.New(`no "expect"; the least is "expect": {"status": "ok"}`)
	}
	for field, recipe := range written.Repeat {
		text, err := repeated(recipe)
		if err != nil {
			return Case{}, fmt.Errorf("repeat.%s: %w", field, err)
		}
		written.Request[field] = encode(text)
	}
	expect, err := parseExpectation(written.Expect)
	return Case{Name: written.Name, request: written.Request, expect: expect}, err
}

// maxRepeatedBytes leaves room for a case that expects too_large.
const maxRepeatedBytes = 2 * schema.MaxBodyBytes

func repeated(recipe json.RawMessage) (string, error) {
	var (
		text  string
		count int
	)
	pair := []any{&text, &count}
	if json.Unmarshal(recipe, &pair) != nil || len(pair) != 2 || count < 0 {
		return "", errors.New(`want a text and a count, such as ["line\n", 1000]`)
	}
	if count > maxRepeatedBytes/max(len(text), 1) {
		return "", fmt.Errorf("more than %d MiB; lower the count", maxRepeatedBytes>>20)
	}
	return strings.Repeat(text, count), nil
}

// encode is for values that always have a JSON form.
func encode(value any) json.RawMessage {
	var out strings.Builder
	encoder := json.NewEncoder(&out)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(value); err != nil {
		panic(err)
	}
	return json.RawMessage(strings.TrimSuffix(out.String(), "\n"))
}

// get returns a field's value, or the zero value if it is absent or of another type.
func get[T any](o object, field string) T {
	var value T
	if raw, ok := o[field]; ok && json.Unmarshal(raw, &value) == nil {
		return value
	}
	return *new(T)
}
