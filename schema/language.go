package schema

import (
	"cmp"
	"encoding/json"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// Language names the interpreter or the compiler of a program. An image may define more than those below.
type Language string

// The languages that Sandfleet knows. An empty Language means Python.
const (
	Python     Language = "python"
	Bash       Language = "bash"
	JavaScript Language = "javascript"
	C          Language = "c"
	CPP        Language = "cpp"
	Java       Language = "java"
	Go         Language = "go"
	GoTest     Language = "go_test"
	Rust       Language = "rust"
	TypeScript Language = "typescript"
	Ruby       Language = "ruby"
	PHP        Language = "php"
	Perl       Language = "perl"
	Lua        Language = "lua"
	R          Language = "r"
	Pytest     Language = "pytest"
)

var fileNames = map[Language]string{
	Python: "main.py", Bash: "main.sh", JavaScript: "main.js", C: "main.c", CPP: "main.cpp", Java: "main.java",
	Go: "main.go", GoTest: "main_test.go", Rust: "main.rs", TypeScript: "main.ts", Ruby: "main.rb", PHP: "main.php",
	Perl: "main.pl", Lua: "main.lua", R: "main.R", Pytest: "test_main.py",
}

// Languages lists those that Sandfleet knows, in order.
func Languages() []Language { return slices.Sorted(maps.Keys(fileNames)) }

// Known reports whether a language is one of Languages.
func (l Language) Known() bool { return l.FileName() != "" }

// FileName returns the name under which a program is saved in the home folder.
// It is empty for a language that only an image defines.
func (l Language) FileName() string { return fileNames[cmp.Or(l, Python)] }

// Validate returns an *Error for a name that no language can have.
func (l Language) Validate() error { return first(checkLanguage("language", l)) }

var languagePattern = regexp.MustCompile(`^[a-z][a-z0-9_]{0,31}$`)

// checkLanguage leaves it to the fleet whether an image has a language, unless the name is another for a known one.
func checkLanguage(field string, l Language) *Error {
	meant := Language(synonyms[string(l)])
	if l.Known() || languagePattern.MatchString(string(l)) && (meant == "" || !meant.Known()) {
		return nil
	}
	return checkChoice(field, l, Languages())
}

// LanguageSet holds the languages that an image can run. It is a list in JSON,
// and unlike a slice it can be compared with ==. The zero value means that
// nobody has said, as with a worker of an earlier release, and lacks no known language.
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

// Lacks reports whether a language is known to be missing. One that only an image can define is, unless it is listed.
func (s LanguageSet) Lacks(language Language) bool {
	if language == "" {
		language = Python
	}
	if s.sorted == "" {
		return !language.Known()
	}
	// Every job asks this, and few need the list to be parsed.
	return !strings.Contains(s.sorted, strconv.Quote(string(language))) && !slices.Contains(s.List(), language)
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

// MayCompile reports whether the language may have a compiler, which is for its image to say.
func (l Language) MayCompile() bool { return l != "" && l != Python && l != Bash && l != JavaScript }
