package workload

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"reflect"
	"slices"
	"strings"

	"github.com/sandfleet/sandfleet/schema"
)

// expectation is a case's "expect".
type expectation struct {
	http     int
	runs     int
	distinct bool
	clock    bool
	withinMS float64
	status   schema.Status
	checks   []check
}

// check returns what is wrong with an answer, or "".
type check func(answer object) string

func parseExpectation(written object) (expectation, error) {
	e := expectation{http: http.StatusOK, runs: 1, status: get[schema.Status](written, "status")}
	settings := map[string]any{
		"http": &e.http, "runs": &e.runs, "distinct": &e.distinct, "clock": &e.clock, "within_ms": &e.withinMS,
	}
	for _, key := range slices.Sorted(maps.Keys(written)) {
		if setting, ok := settings[key]; ok {
			if json.Unmarshal(written[key], setting) != nil {
				return e, fmt.Errorf("expect.%s: want a value of type %s", key, reflect.TypeOf(setting).Elem())
			}
			continue
		}
		c, err := newCheck(key, written[key])
		if err != nil {
			return e, fmt.Errorf("expect.%s: %w", key, err)
		}
		e.checks = append(e.checks, c)
	}
	if e.runs < 1 {
		return e, errors.New("expect.runs: want 1 or more")
	}
	return e, nil
}

func newCheck(key string, want json.RawMessage) (check, error) {
	switch key {
	case "files":
		return compare(key, want, collected, `want texts by path, such as {"out.txt": "kept"}`)
	case "dropped":
		return compare(key, want, func(answer object) bool {
			return get[int64](answer, "stdout_dropped_bytes") > 0
		}, "want true or false")
	}
	field, has := strings.CutSuffix(key, "_has")
	lacks := false
	if !has {
		field, lacks = strings.CutSuffix(key, "_lacks")
	}
	// A misspelt field would lack everything, and the case would prove nothing.
	if !slices.Contains(answerFields, field) {
		return nil, fmt.Errorf("an answer has no field %q; it has %s", field, strings.Join(answerFields, ", "))
	}
	if has || lacks {
		return contains(key, field, want, has)
	}
	return compare(key, want, func(answer object) any {
		if _, present := answer[field]; !present && string(want) == `""` {
			return ""
		}
		return get[any](answer, field)
	}, "want a JSON value")
}

// answerFields names what a result or a refusal can hold.
var answerFields = func() []string {
	names := []string{"error"}
	for _, field := range reflect.VisibleFields(reflect.TypeFor[schema.Result]()) {
		if name, _, _ := strings.Cut(field.Tag.Get("json"), ","); name != "" {
			names = append(names, name)
		}
	}
	return names
}()

func compare[T any](key string, raw json.RawMessage, read func(object) T, hint string) (check, error) {
	var want T
	if json.Unmarshal(raw, &want) != nil {
		return nil, errors.New(hint)
	}
	return func(answer object) string {
		if got := read(answer); !reflect.DeepEqual(got, want) {
			return mismatch(key, asText(raw), asText(encode(got)))
		}
		return ""
	}, nil
}

func contains(key, field string, raw json.RawMessage, wanted bool) (check, error) {
	parts := make([]string, 1)
	if json.Unmarshal(raw, &parts[0]) != nil && json.Unmarshal(raw, &parts) != nil {
		return nil, errors.New("want a text or a list of texts")
	}
	return func(answer object) string {
		got := asText(answer[field])
		for _, part := range parts {
			if strings.Contains(got, part) != wanted {
				return mismatch(key, part, got)
			}
		}
		return ""
	}, nil
}

func collected(answer object) map[string]string {
	texts := map[string]string{}
	for _, file := range get[[]schema.File](answer, "files") {
		texts[file.Path] = string([]rune(string(file.Bytes))) // Invalid bytes become U+FFFD.
	}
	return texts
}

func mismatch(key, want, got string) string {
	return fmt.Sprintf("%s: want %.80q, got %.200q", key, want, got)
}
