package schema

import (
	"reflect"
	"slices"
	"strings"
	"sync"
)

// fields lists the JSON keys of a struct, those of embedded structs included.
type fields []structField

type structField struct {
	name  string
	index []int
	// required is true of a key that is always written, having no omit option.
	required bool
	// unless names the key that may stand in place of a required one.
	unless string
}

var fieldCache sync.Map

func fieldsOf(t reflect.Type) fields {
	if cached, ok := fieldCache.Load(t); ok {
		return cached.(fields)
	}
	var list fields
	for _, f := range reflect.VisibleFields(t) {
		if name, options, _ := strings.Cut(f.Tag.Get("json"), ","); name != "" && name != "-" {
			list = append(list, structField{name, f.Index, options == "", f.Tag.Get("unless")})
		}
	}
	fieldCache.Store(t, list)
	return list
}

func (list fields) find(key string) int {
	return slices.IndexFunc(list, func(f structField) bool { return f.name == key })
}

func (list fields) names() []string {
	names := make([]string, len(list))
	for i, f := range list {
		names[i] = f.name
	}
	return names
}

// missing refuses the object at field for the first required key that it lacks.
// The bits of set say which keys it has.
func (list fields) missing(field string, set uint64) *Error {
	for i, f := range list {
		switch {
		case !f.required || set&(1<<i) != 0:
		case f.name == "executions":
			return invalid(member(field, f.name), `is missing; add "executions": [{"code": "..."}, ...]`)
		case f.unless == "":
			return invalid(member(field, f.name), `is missing; add "%s": "..."`, f.name)
		case set&(1<<list.find(f.unless)) == 0:
			return invalid(member(field, f.name), `is missing; add "%s": "...", or %q in its place`, f.name, f.unless)
		}
	}
	return nil
}

// unknown refuses a key of the object at field, naming the likely one.
func (list fields) unknown(field, key string) *Error {
	names := list.names()
	choices := names
	if list.find("limits") >= 0 {
		choices = slices.Concat(names, fieldsOf(reflect.TypeFor[Limits]()).names())
	}
	guess := likely(key, choices)
	switch {
	case len(names) == 0:
		return invalid(member(field, key), "is not a known field; this call takes none")
	case guess == "":
		return invalid(member(field, key), "is not a known field; use one of %s", strings.Join(names, ", "))
	case list.find(guess) < 0:
		return invalid(member(field, key), `is not a known field; did you mean limits.%s, as in "limits": {"%[1]s": ...}?`, guess)
	default:
		return invalid(member(field, key), "is not a known field; did you mean %s?", member(field, guess))
	}
}

// synonyms holds what other sandboxes and common habit call our names.
var synonyms = map[string]string{
	"source": "code", "source_code": "code", "script": "code", "program": "code",
	"cmd": "command", "entrypoint": "command", "username": "user", "run_as": "user", "permissions": "mode", "executable": "mode",
	"dir": "cwd", "workdir": "cwd", "working_dir": "cwd", "working_directory": "cwd",
	"input": "stdin", "argv": "args", "arguments": "args", "env_vars": "env", "envs": "env",
	"content": "text", "contents": "text", "data": "base64", "name": "path", "filename": "path",
	"tests": "cases", "test_cases": "cases", "inputs": "cases", "session": "id", "session_id": "id",
	"jobs": "executions", "requests": "executions", "batch": "executions", "items": "executions",
	"snapshot_id": "snapshot", "tags": "labels", "on_timeout": "on_idle", "n": "count", "copies": "count", "keep_memory": "memory",
	"pids": "processes", "cpu": "cpus", "ram": "memory_mb", "memory_limit": "memory_mb", "time_limit": "timeout_ms",
	"js": "javascript", "node": "javascript", "nodejs": "javascript", "py": "python", "sh": "bash", "shell": "bash",
	"python3": "python", "c++": "cpp", "cxx": "cpp", "golang": "go", "rs": "rust", "ts": "typescript", "rb": "ruby", "rscript": "r",
	"expected_output": "expected", "output": "expected", "stdout": "expected", "answer": "expected", "epsilon": "tolerance", "fail_fast": "stop_on_failure",
	"vm": "microvm", "firecracker": "microvm", "docker": "container",
}

// likely returns the choice that word was probably meant to be, or "".
func likely(word string, choices []string) string {
	if len(word) > maxNameBytes {
		return ""
	}
	word = strings.ToLower(word)
	if slices.Contains(choices, synonyms[word]) {
		return synonyms[word]
	}
	stem, _, _ := strings.Cut(word, "_")
	best, least := "", 4
	for _, choice := range choices {
		cost := distance(word, choice)
		if cost > max(1, min(2, len(choice)/2)) {
			cost = 4
			if len(stem) >= 3 && (strings.HasPrefix(choice, stem) || strings.HasPrefix(word, choice)) {
				cost = 3
			}
		}
		if cost < least {
			best, least = choice, cost
		}
	}
	return best
}

// distance counts the edits that turn a into b.
func distance(a, b string) int {
	row := make([]int, len(b)+1)
	for j := range row {
		row[j] = j
	}
	for i := range len(a) {
		diagonal := row[0]
		row[0] = i + 1
		for j := range len(b) {
			if a[i] != b[j] {
				diagonal++
			}
			diagonal, row[j+1] = row[j+1], min(diagonal, row[j]+1, row[j+1]+1)
		}
	}
	return row[len(b)]
}
