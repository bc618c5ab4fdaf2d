package sandboxtest

import (
	"strings"
	"testing"

	"github.com/sandfleet/sandfleet/schema"
)

// casesOf takes each case's input and then its expected output.
func casesOf(pairs ...string) (cases []schema.Case) {
	for i := 0; i < len(pairs); i += 2 {
		cases = append(cases, schema.Case{Stdin: pairs[i], Expected: &pairs[i+1]})
	}
	return cases
}

func (r rig) grading(t *testing.T) {
	const obey = "exec(input())"
	t.Run("Verdicts", func(t *testing.T) {
		got := r.run(t, schema.Request{Code: obey, Tolerance: 0.01, Cases: casesOf(
			"print(' 1\\n2.001')", "1 2\r\n", "print('1\\n2 4')", "1 2 3", "print(1); exit(3)", "1", "pass", "")})
		ends(t, got, schema.StatusWrongAnswer, "ok wrong_answer error ok")
		equal(t, "difference", *got.Cases[1].Difference, schema.Difference{Line: 2, Token: 3, Expected: "3", Got: "4"})
	})
	t.Run("StopOnFailure", func(t *testing.T) {
		got := r.run(t, schema.Request{Code: obey, StopOnFailure: true, Compare: schema.CompareExact, Cases: casesOf(
			"print(1)", "1\n", "print(1)", "1", "while True: pass", "")})
		ends(t, got, schema.StatusWrongAnswer, "ok wrong_answer skipped")
	})
	t.Run("AllOfALongOutputIsCompared", func(t *testing.T) {
		long := strings.Repeat("7\n", 200_000)
		got := r.run(t, schema.Request{Code: obey, Limits: schema.Limits{OutputBytes: 100}, Cases: casesOf(
			`print('7\n' * 200_000)`, long, `print('7\n' * 99_999 + '8\n' + '7\n' * 100_000)`, long)})
		ends(t, got, schema.StatusWrongAnswer, "ok wrong_answer")
		equal(t, "line", got.Cases[1].Difference.Line, 100_000)
	})
	t.Run("AnswersStayOutside", func(t *testing.T) {
		search := bash(`grep -rlsa 'needl[e]' ~ /tmp /dev/shm /proc/[0-9]*/{environ,cmdline}; echo none`)
		search.Cases, search.Checker = casesOf("", "needle", "", "needle"), &schema.Checker{Language: schema.Bash, Code: `grep -q needle "$3" && [ "$(cat "$2")" = none ]`}
		ends(t, r.run(t, search), schema.StatusOK, "ok ok")
	})
	t.Run("Checker", func(t *testing.T) {
		checker := &schema.Checker{Code: `import os, sys
given, output, expected = (open(name).read() for name in sys.argv[1:])
assert not os.path.exists("mark") and given.startswith("print")
open("mark", "w")
print("saw", len(output))
exec(expected)`, Limits: schema.Limits{TimeoutMS: 60_000 * r.Slow}}
		got := r.run(t, schema.Request{Code: obey, Checker: checker, Limits: schema.Limits{OutputBytes: 10}, Cases: casesOf(
			"print('x' * 99)", "", "print()", "exit(1)", "print()", "int(output)", "print(); exit(1)", "",
			"print()", "exit(3)", "print()", "import absent", "print()", "os.abort()")})
		ends(t, got, schema.StatusWrongAnswer, "ok wrong_answer wrong_answer error checker_error checker_error checker_error")
		equal(t, "what the checker said", got.Cases[0].Checker.Stdout, "saw 100\n")
		equal(t, "the checker of a crash", got.Cases[3].Checker, nil)
	})
	t.Run("ACheckerThatCannotStartIsNotTheProgramsDoing", func(t *testing.T) {
		got := r.run(t, schema.Request{Code: "pass", Cases: casesOf("", ""), Checker: &schema.Checker{Language: "cobol", Code: "STOP RUN."}})
		ends(t, got, schema.StatusCheckerError, "skipped")
	})
	t.Run("Fetch", func(t *testing.T) {
		got := r.run(t, schema.Request{Code: "open('/tmp/a', 'w').write('A')", Fetch: []string{"/tmp/a", "/tmp/missing", "/tmp"}})
		if len(got.Files) != 1 || got.Files[0].Path != "/tmp/a" || string(got.Files[0].Bytes) != "A" || len(got.Omitted) != 1 {
			t.Errorf("got %+v, and %q left out", got.Files, got.Omitted)
		}
	})
}
