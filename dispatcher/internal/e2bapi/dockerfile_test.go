package e2bapi

import (
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/moby/buildkit/frontend/dockerfile/parser"
	"github.com/moby/buildkit/frontend/dockerfile/shell"
)

// reread returns the value that BuildKit gives a variable that is set to word, and the arguments of a RUN after it.
func reread(t *testing.T, word, argument string) (string, string) {
	t.Helper()
	var d dockerfile
	d.add("ENV", "A="+word)
	d.add("RUN", list(argument))
	parsed, err := parser.Parse(strings.NewReader(d.String()))
	if err != nil || len(parsed.AST.Children) != len(d.origins) {
		t.Fatalf("%q is not %d instructions: %v", d.String(), len(d.origins), err)
	}
	last := parsed.AST.Children[len(d.origins)-2:]
	env := []string{"SET=set"}
	for name, value := range lineBreaks {
		if slices.Contains(d.lines, "ARG E2B_LF E2B_CR") {
			env = append(env, name+"="+value)
		}
	}
	value, _, err := shell.NewLex('\\').ProcessWord(last[0].Next.Next.Value, shell.EnvsFromSlice(env))
	if err != nil {
		t.Fatalf("%q: %v", word, err)
	}
	return value, last[1].Next.Value
}

func FuzzTextStaysText(f *testing.F) {
	for _, text := range []string{"", `\`, "a\\\nRUN b\r\n", `" B="c`, "'", "$SET ${SET} $(id) `id`", "${A:-\"}", "<<EOF", " # \u2028\ufeff\t"} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if !utf8.ValidString(text) || strings.Contains(text, "\x00") || len(text) > 4096 {
			t.Skip("no step has such text")
		}
		if value, argument := reread(t, literal(text), text); value != text || argument != text {
			t.Errorf("%q became %q and %q", text, value, argument)
		}
		if value, _ := reread(t, expanding(text), ""); !variable.MatchString(text) && value != text {
			t.Errorf("%q became %q", text, value)
		}
	})
}

func TestOnlyVariablesAreReplaced(t *testing.T) {
	for text, want := range map[string]string{
		"/bin:$SET":                   "/bin:set",
		"${SET}x $SETé $UNSET.":       "setx seté .",
		"${UNSET:-/a b}${SET:+:$SET}": "/a b:set",
		"$(id) $1 $$ ${SET ${}":       "$(id) $1 $$ ${SET ${}",
	} {
		if got, _ := reread(t, expanding(text), ""); got != want {
			t.Errorf("%q became %q, not %q", text, got, want)
		}
	}
}
