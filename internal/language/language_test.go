package language

import (
	"slices"
	"strings"
	"testing"

	"github.com/sandfleet/sandfleet/schema"
)

func TestBuiltinLanguagesMeetTheRulesOfAnImagesOwn(t *testing.T) {
	for _, name := range schema.Languages() {
		d := Builtin()[name]
		if d.Name != string(name) || d.File != name.FileName() {
			t.Errorf("%s is defined as %s, in %s", name, d.Name, d.File)
		}
		if err := d.Check(); err != nil && !slices.Contains([]schema.Language{schema.Python, schema.Bash, schema.JavaScript}, name) {
			t.Error(err)
		}
	}
}

func TestCheckNamesEachFault(t *testing.T) {
	for says, spoil := range map[string]func(*Definition){
		"lower-case":         func(d *Definition) { d.Name = "Zig" },
		"short name":         func(d *Definition) { d.Name = "js" },
		"cannot be replaced": func(d *Definition) { d.Name = "bash" },
		"must be main.c":     func(d *Definition) { d.Name = "c" },
		"detect":             func(d *Definition) { d.Detect = nil },
		"plain name, such":   func(d *Definition) { d.File = "" },
		"in files":           func(d *Definition) { d.Files = map[string]string{"../x": ""} },
		"run must":           func(d *Definition) { d.Run = nil },
		"like must":          func(d *Definition) { d.Like = "perl" },
		"no pattern":         func(d *Definition) { d.Sources = []string{"["} },
		"in env":             func(d *Definition) { d.Env = map[string]string{"A=": ""} },
		"short regular":      func(d *Definition) { d.OutOfMemory = &Ending{"1", ".{0,1000}!"} },
		"$SOURCES once":      func(d *Definition) { d.Run = []string{"x", "$SOURCES", "$SOURCES"} },
		"64 entries":         func(d *Definition) { d.Detect = slices.Repeat(d.Detect, 65) },
		"out_of_memory":      func(d *Definition) { d.OutOfMemory = &Ending{"1", "("} },
	} {
		d := Definition{Name: "zig", Detect: []string{"zig"}, File: "main.zig", Run: []string{"$TOOL"}}
		spoil(&d)
		if err := d.Check(); err == nil || !strings.Contains(err.Error(), says) {
			t.Errorf("got %v, want %q", err, says)
		}
	}
}

func TestOnlyASitesVariablesAreExpandedAndOnlyOnce(t *testing.T) {
	d := Definition{Run: []string{"$BIN/x", "-m${HEAP_MB}m", "$0 $HOME $SOURCE", "$SOURCES"}}
	got := d.RunCommand(Site{Tool: "/bin/t", Sources: []string{"a", "./$TOOL b"}, Limits: schema.DefaultLimits()}).Args
	if want := []string{"/bin/x", "-m448m", "$0 $HOME a", "a", "./$TOOL b"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}
