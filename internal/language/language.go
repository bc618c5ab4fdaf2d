// Package language describes each language as data: how to find its toolchain,
// compile a program, run it, and warm the toolchain up.
package language

import (
	"errors"
	"fmt"
	"io/fs"
	"path"
	"regexp"
	"regexp/syntax"
	"slices"
	"strings"

	"github.com/sandfleet/sandfleet/schema"
)

// Definition is one language. Site lists the variables that its scripts and words can use.
type Definition struct {
	Name string `hcl:"name,label" json:"-"`
	// Detect lists commands, best first. An image that has one has the language.
	Detect []string `hcl:"detect" json:"detect"`
	// File is the name under which the code is saved.
	File string `hcl:"file" json:"file"`
	// Sources has patterns for the names of a request's files that belong to the program.
	Sources []string `hcl:"sources,optional" json:"sources,omitempty"`
	// Compile is a script for sh -e. Its arguments are the code's file and the other
	// sources. Only what it leaves in $BUILD reaches the program.
	Compile string `hcl:"compile,optional" json:"compile,omitempty"`
	// Run is the program's command. Python and Bash have none, since the agent starts them.
	Run []string `hcl:"run,optional" json:"run,omitempty"`
	// Env is for both, unless the request sets the same names.
	Env map[string]string `hcl:"env,optional" json:"env,omitempty"`
	// Warm is a script for sh -e that fills $WARM, once for an image or a host.
	// Compile and Run must also work without that folder.
	Warm string `hcl:"warm,optional" json:"warm,omitempty"`
	// Standby is a script for sh -e that starts a compiler ahead, in a sandbox that
	// waits for its one job. Compile must also work without it.
	Standby string `hcl:"standby,optional" json:"standby,omitempty"`
	// Files are put in $KIT for the scripts, by name.
	Files map[string]string `hcl:"files,optional" json:"files,omitempty"`
	// OutOfMemory is for a runtime that gives up before the kernel would kill it.
	OutOfMemory *Ending `hcl:"out_of_memory,block" json:"out_of_memory,omitempty"`

	// Like names the built-in language whose warm-up this one shares.
	Like schema.Language `hcl:"like,optional" json:"like,omitempty"`
	// Locate is a script for a host whose command is outside /usr, and may be a shim.
	// It prints the real command, and then each folder that this needs.
	Locate string `hcl:"locate,optional" json:"-"`
}

// Ending is one way for a program to fail.
type Ending struct {
	// With is an exit code or the name of a signal.
	With string `hcl:"with" json:"with"`
	// Says is a regular expression for what it writes to stderr.
	Says string `hcl:"says" json:"says"`
}

// Matches reports whether a program ended in this way.
func (e *Ending) Matches(o schema.Outcome, stderr []byte) bool {
	if e == nil || e.With != o.Signal && (o.ExitCode == nil || e.With != fmt.Sprint(*o.ExitCode)) {
		return false
	}
	said, _ := regexp.Match("(?m)"+e.Says, stderr) // Check has compiled it.
	return said
}

// An image's definitions are a tenant's input, and a worker follows them outside any sandbox.
const mostWords, mostPatternSteps = 64, 1000

var variablePattern = regexp.MustCompile(`^[A-Za-z_]\w*$`)

// Check returns every fault of a language that an image defines.
func (d Definition) Check() error {
	var problems []error
	need := func(ok bool, format string, args ...any) {
		if !ok {
			problems = append(problems, fmt.Errorf("language %.40q: %s", d.Name, fmt.Sprintf(format, args...)))
		}
	}
	name := schema.Language(d.Name)
	plain := func(name string) bool {
		return fs.ValidPath(name) && name != "." && !strings.ContainsAny(name, "/\x00")
	}
	need(d.Name != "" && name.Validate() == nil, "a name is up to 32 lower-case letters, digits and _, and no short name of a built-in language")
	need(!slices.Contains([]schema.Language{schema.Python, schema.Bash, schema.JavaScript}, name), "it cannot be replaced; choose another name")
	need(len(d.Detect) > 0 && !slices.Contains(d.Detect, ""), "detect must list the command that shows it to be installed")
	need(plain(d.File) && !strings.ContainsAny(d.File[:1], "-@"), "file must be a plain name, such as main.c")
	need(!name.Known() || d.File == name.FileName(), "file must be %s, as for the built-in language", name.FileName())
	need(len(d.Run) > 0 && d.Run[0] != "", "run must list a command and its arguments")
	need(max(len(d.Detect), len(d.Sources), len(d.Run), len(d.Env), len(d.Files)) <= mostWords, "a list may have %d entries", mostWords)
	need(!slices.Contains(d.Run[slices.Index(d.Run, "$SOURCES")+1:], "$SOURCES"), "run may have $SOURCES once")
	need(d.Like == "" || d.Warm == "" && Builtin()[d.Like].Warm != "", "like must name a built-in language that has a warm-up, in place of warm")
	for _, pattern := range d.Sources {
		_, err := path.Match(pattern, "")
		need(err == nil, "%.80q in sources is no pattern", pattern)
	}
	for name := range d.Files {
		need(plain(name), "%.80q in files is no plain name", name)
	}
	for name := range d.Env {
		need(variablePattern.MatchString(name), "%.80q in env is not the name of a variable", name)
	}
	if d.OutOfMemory != nil {
		need(isSmallPattern(d.OutOfMemory.Says) && d.OutOfMemory.With != "",
			"out_of_memory needs an exit code or a signal in with, and a short regular expression in says")
	}
	return errors.Join(problems...)
}

func isSmallPattern(text string) bool {
	parsed, err := syntax.Parse(text, syntax.Perl)
	if err != nil {
		return false
	}
	program, err := syntax.Compile(parsed.Simplify())
	return err == nil && len(program.Inst) <= mostPatternSteps
}

// Compiles reports whether the language has a compile step.
func (d Definition) Compiles() bool { return d.Compile != "" }

// Reports reports whether a run leaves a JUnit report of its tests.
func (d Definition) Reports() bool {
	return slices.ContainsFunc(d.Run, func(word string) bool { return strings.Contains(word, "$REPORT") })
}

// IsSource reports whether a request's file belongs to the program.
func (d Definition) IsSource(file string) bool {
	return slices.ContainsFunc(d.Sources, func(pattern string) bool {
		matches, _ := path.Match(pattern, path.Base(file))
		return matches
	})
}
