package sandboxtest

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/hashicorp/go-hclog"

	"github.com/sandfleet/sandfleet/schema"
	"github.com/sandfleet/sandfleet/worker/internal/engine"
	"github.com/sandfleet/sandfleet/worker/internal/sandbox"
)

// RunLanguages holds each built-in language to the same verdicts, on the subject's
// Host or else on the languages image, which is too large to be required.
func RunLanguages(t *testing.T, s Subject) {
	s.Name += ", languages"
	log := hclog.New(&hclog.LoggerOptions{Output: t.Output(), Level: hclog.Warn})
	r, err := rig{Subject: s, image: s.Host, log: log}, error(nil)
	if s.Host == nil {
		if r.image, err = sandbox.OpenImage(t.Context(), "languages"); err != nil || testing.Short() {
			report(t, s.Name, "skipped: `make test-long` builds the image and runs these")
			t.Skip("it needs the languages image, and no -short")
		}
	}
	dir, err := os.MkdirTemp("", "tier")
	must(t, err)
	defer os.RemoveAll(dir)
	defer func() {
		report(t, s.Name, map[bool]string{false: "ran and passed", true: "ran and FAILED"}[t.Failed()])
	}()
	r.driver, err = s.Open(t.Context(), sandbox.Config{Dir: dir, Log: log})
	must(t, err)
	defer r.driver.Close()
	must(t, r.driver.Load(t.Context(), r.image))
	r.engine, r.can, r.Slow = engine.New(r.driver, r.image, 2, log), r.driver.Capabilities(), max(r.Slow, 1)
	defer r.engine.Close()
	for _, language := range schema.Languages() {
		if p, listed := programs[language]; listed {
			t.Run(string(language), func(t *testing.T) { r.language(t, language, p) })
		}
	}
}

func (r rig) language(t *testing.T, language schema.Language, p samples) {
	if !r.image.Runtime.Has(language) {
		Need(t, fmt.Sprint(r.Name, ", ", language), fmt.Errorf("%s is not installed", language))
	}
	code := func(body string) schema.Request {
		return schema.Request{Language: language, Code: strings.Replace(p.frame, "BODY", body, 1)}
	}
	graded := code(p.add)
	graded.Cases = []schema.Case{{Stdin: "20 22\n", Expected: new("42")}, {Stdin: "1 2\n", Expected: new("4")}}
	if language == schema.Pytest || language == schema.GoTest { // A suite has no input or answer.
		graded.Cases = []schema.Case{{}, {Expected: new("4")}}
	}
	windows := graded
	windows.Code, windows.Cwd = "\ufeff"+strings.ReplaceAll(graded.Code, "\n", "\r\n"), "/tmp"
	for name, req := range map[string]schema.Request{"Answers": graded, "SavedOnWindows": windows} {
		t.Run(name, func(t *testing.T) { ends(t, r.run(t, req), schema.StatusWrongAnswer, "ok wrong_answer") })
	}
	if testing.Short() && (language == schema.GoTest || language == schema.Java) {
		report(t, r.Name, "skipped: `make test-long` runs the other checks of "+string(language)+", which is slow to compile")
		return
	}
	t.Run("CompileError", func(t *testing.T) {
		got, want := r.run(t, code("((( = ;")), schema.StatusError
		if p.compiles {
			want = schema.StatusCompileError
		}
		if ends(t, got, want, ""); p.compiles && (got.Compile.Status != schema.StatusError || got.Compile.Stderr == "") {
			t.Errorf("the compiler gave %+v", got.Compile)
		}
	})
	t.Run("Crash", func(t *testing.T) { ends(t, r.run(t, code(p.crash)), schema.StatusError, "") })
	t.Run("Timeout", func(t *testing.T) {
		ends(t, r.run(t, limited(code(p.spin), schema.Limits{TimeoutMS: 300})), schema.StatusTimeout, "")
	})
	t.Run("MemoryLimit", func(t *testing.T) {
		ends(t, r.run(t, limited(code(p.hoard), schema.Limits{MemoryMB: 96, OutputBytes: 16})), schema.StatusMemoryLimit, "")
	})
	t.Run("Cell", func(t *testing.T) {
		if language == schema.JavaScript {
			t.Skip("its cells share an interpreter, which the Cells checks cover")
		}
		n, cell := r.open(t, schema.SessionRequest{}), code(p.add)
		cell.Stdin = "20 22\n"
		got := n.run(t, cell)
		if ends(t, got, schema.StatusOK, ""); graded.Cases[0].Stdin != "" {
			equal(t, "stdout", strings.TrimSpace(got.Stdout), "42")
		}
		equal(t, "what is left", n.run(t, bash("ls -d cell* /tmp/.cell* 2>/dev/null; true")).Stdout, "")
	})
	for _, habit := range habits[language] {
		t.Run(habit.name, func(t *testing.T) {
			habit.request.Language = language
			got := r.run(t, habit.request)
			if got.Status == schema.StatusCompileError && habit.status != got.Status {
				t.Fatalf("the compiler gave %+v", got.Compile)
			}
			if language == schema.Pytest {
				got.Stdout = "" // It has times.
			}
			habit.verify(t, got)
		})
	}
}

// ends checks a result's status, and those of its cases.
func ends(t *testing.T, got schema.Result, status schema.Status, cases string) {
	t.Helper()
	var each []string
	passed := 0
	for _, c := range got.Cases {
		if each = append(each, string(c.Status)); c.Status == schema.StatusOK {
			passed++
		}
	}
	if got.Status != status || strings.Join(each, " ") != cases {
		t.Fatalf("got %s and %q, want %s and %q\n%.1500s\ncompile: %.1500s\ncases: %.3000s", got.Status, each, status, cases,
			fmt.Sprintf("%+v", got.Outcome), fmt.Sprintf("%+v", got.Compile), fmt.Sprintf("%+v", got.Cases))
	}
	if cases != "" {
		equal(t, "passed", *got.Passed, passed)
	}
}
