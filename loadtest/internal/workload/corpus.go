// Package workload says what to send to a fleet, and judges each answer.
package workload

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"github.com/pelletier/go-toml/v2"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// ReadCorpus returns the cases of a file: TOML if its name says so, else JSON
// objects one after another or in an array. An error names the file and the
// place in it.
func ReadCorpus(path string) ([]Case, error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, fmt.Errorf("read corpus: %w", err)
	}
	cases, err := parseCorpus(filepath.Base(path), data)
	if err != nil {
		return nil, fmt.Errorf("corpus %s: %w", path, err)
	}
	return cases, nil
}

// entry is one case as JSON, with the words that help a reader find it.
type entry struct {
	place string
	json  json.RawMessage
}

func parseCorpus(name string, data []byte) ([]Case, error) {
	data, err := plainText(data)
	if err != nil {
		return nil, err
	}
	split := jsonEntries
	if strings.EqualFold(filepath.Ext(name), ".toml") {
		split = tomlEntries
	}
	entries, err := split(data)
	if err != nil {
		return nil, err
	}
	if len(entries) == 0 {
		return nil, errors.New(`no cases; write one {"name", "request", "expect"} per line, or [[case]] tables in a .toml file`)
	}
	cases := make([]Case, len(entries))
	for i, e := range entries {
		if cases[i], err = parseCase(e.json); err != nil {
			return nil, fmt.Errorf("%s: %w", e.place, err)
		}
		cases[i].Name = cmp.Or(cases[i].Name, name+" "+e.place)
	}
	return cases, nil
}

// plainText undoes what editors add: a byte order mark, UTF-16 and CRLF.
func plainText(data []byte) ([]byte, error) {
	data, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	if err != nil {
		return nil, err
	}
	data = bytes.ReplaceAll(data, []byte("\r\n"), []byte("\n"))
	for number, line := range bytes.Split(data, []byte("\n")) {
		if !bytes.Equal(line, bytes.ToValidUTF8(line, nil)) {
			return nil, fmt.Errorf("line %d is not UTF-8; save the file as UTF-8", number+1)
		}
	}
	// Joining files that each begin with a mark leaves marks inside.
	return bytes.ReplaceAll(data, []byte("\n\uFEFF{"), []byte("\n{")), nil
}

func jsonEntries(data []byte) ([]entry, error) {
	decoder := json.NewDecoder(bytes.NewReader(data))
	if bytes.HasPrefix(bytes.TrimSpace(data), []byte("[")) {
		var list []json.RawMessage
		if err := json.Unmarshal(data, &list); err != nil {
			return nil, fmt.Errorf("not a JSON array of cases (%w); if it is TOML, name it *.toml", err)
		}
		return numbered(list), nil
	}
	var entries []entry
	for line, counted := 1, 0; ; {
		start := len(data) - len(bytes.TrimLeft(data[decoder.InputOffset():], " \t\r\n"))
		line += bytes.Count(data[counted:start], []byte("\n"))
		counted = start
		e := entry{place: fmt.Sprintf("line %d", line)}
		switch err := decoder.Decode(&e.json); {
		case errors.Is(err, io.EOF):
			return entries, nil
		case err != nil:
			return nil, fmt.Errorf("%s: not JSON: %w", e.place, err)
		}
		entries = append(entries, e)
	}
}

func tomlEntries(data []byte) ([]entry, error) {
	var file struct{ Case []map[string]any }
	if err := toml.Unmarshal(data, &file); err != nil {
		if syntax, ok := errors.AsType[*toml.DecodeError](err); ok {
			line, _ := syntax.Position()
			return nil, fmt.Errorf("line %d: %w", line, err)
		}
		return nil, err
	}
	list := make([]json.RawMessage, len(file.Case))
	for i, table := range file.Case {
		var err error
		if list[i], err = json.Marshal(table); err != nil {
			return nil, fmt.Errorf("case %d: %w", i+1, err)
		}
	}
	return numbered(list), nil
}

func numbered(list []json.RawMessage) []entry {
	entries := make([]entry, len(list))
	for i, raw := range list {
		entries[i] = entry{fmt.Sprintf("case %d", i+1), raw}
	}
	return entries
}

// Every returns each step-th case, beginning with the one at index first.
func Every(cases []Case, first, step int) []Case {
	var picked []Case
	for i := first; i < len(cases); i += step {
		picked = append(picked, cases[i])
	}
	return picked
}
