package schema

import (
	"encoding/json"
	"slices"
	"strconv"
	"strings"
)

// Language names the interpreter that runs a program.
type Language string

// The languages. An empty Language means Python.
const (
	Python     Language = "python"
	Bash       Language = "bash"
	JavaScript Language = "javascript"
)

// FileName returns the name under which a program is saved in the home folder.
func (l Language) FileName() string {
	switch l {
	case Bash:
		return "main.sh"
	case JavaScript:
		return "main.js"
	default:
		return "main.py"
	}
}

// LanguageSet holds the languages that an image can run. It is a list in JSON,
// and unlike a slice it can be compared with ==. The zero value means that
// nobody has said, as with a worker of an earlier release, and lacks nothing.
type LanguageSet struct{ sorted string }

// NewLanguageSet returns the set of exactly these languages, which may be none.
func NewLanguageSet(languages ...Language) LanguageSet {
	sorted := append([]Language{}, languages...)
	slices.Sort(sorted)
	encoded, _ := json.Marshal(slices.Compact(sorted)) // Strings encode.
	return LanguageSet{string(encoded)}
}

// List returns the languages in order. It is nil only for the zero value.
func (s LanguageSet) List() []Language {
	var list []Language
	_ = json.Unmarshal([]byte(s.sorted), &list) // Only the zero value fails.
	return list
}

// Lacks reports whether a language is known to be missing.
func (s LanguageSet) Lacks(language Language) bool {
	if language == "" {
		language = Python
	}
	// Every job asks this, and few need the list to be parsed.
	return s.sorted != "" && !strings.Contains(s.sorted, strconv.Quote(string(language))) && !slices.Contains(s.List(), language)
}

// MarshalJSON writes a list, or null for the zero value.
func (s LanguageSet) MarshalJSON() ([]byte, error) { return json.Marshal(s.List()) }

// UnmarshalJSON reads what MarshalJSON writes.
func (s *LanguageSet) UnmarshalJSON(data []byte) error {
	var list []Language
	err := json.Unmarshal(data, &list)
	if err == nil && list != nil {
		*s = NewLanguageSet(list...)
	}
	return err
}
