package sandboxtest

import (
	"context"
	"strings"
	"testing"

	"github.com/sandfleet/sandfleet/schema"
	"github.com/sandfleet/sandfleet/worker/internal/engine"
)

// notebook is a session of the subject.
type notebook struct {
	*engine.Session
	rig rig
}

func (r rig) open(t *testing.T, req schema.SessionRequest) notebook {
	t.Helper()
	s, err := r.engine.Open(t.Context(), req, nil, true)
	must(t, err)
	t.Cleanup(s.Close)
	return notebook{s, r}
}

func (n notebook) run(t *testing.T, req schema.Request) schema.Result {
	t.Helper()
	result, err := n.Exec(t.Context(), n.rig.stretch(req), nil)
	must(t, err)
	return result
}

// checkAll runs the checks as cells, one after another.
func (n notebook) checkAll(t *testing.T, checks ...check) {
	for _, c := range checks {
		t.Run(c.name, func(t *testing.T) { c.verify(t, n.run(t, c.request)) })
	}
}

// shows checks the outputs' values of one MIME type, joined by |.
func shows(mime, want string) func(*testing.T, schema.Result) {
	return func(t *testing.T, result schema.Result) {
		t.Helper()
		var got []string
		for _, output := range result.Outputs {
			got = append(got, string(output[mime]))
		}
		equal(t, mime, strings.Join(got, "|"), want)
	}
}

func keepsState(want bool) func(*testing.T, schema.Result) {
	return func(t *testing.T, result schema.Result) {
		t.Helper()
		equal(t, "state kept", *result.StateKept, want)
	}
}

func javascript(code string) schema.Request {
	return schema.Request{Language: schema.JavaScript, Code: code}
}

func (r rig) cells(t *testing.T) {
	n := r.open(t, schema.SessionRequest{Env: map[string]string{"KEPT": "k"}})
	n.checkAll(t,
		check{name: "Assign", request: python("x = 6\nopen('f', 'w').write('file');"), also: shows("text/plain", "")},
		check{name: "LastExpression", request: python("display('a'); x * 7"), also: shows("text/plain", `"'a'"|"42"`)},
		check{name: "Await", stdout: "1 2\n", request: python(
			"import asyncio\na = await asyncio.sleep(0, 1)\nb = asyncio.run(asyncio.sleep(0, 2))\nprint(a, b)")},
		check{name: "CloseStdout", request: python("import sys; sys.stdout.close()")},
		check{name: "StdoutIsOpenAgain", stdout: "é\n", request: python("print('é')")},
		check{name: "Magics", stdout: "6 file\n['it']\n!not\n", request: python(
			"%matplotlib inline\nif x:\n    !echo {x} $(cat f)\nlines = !echo \"it\" # it's\nprint(lines)\nprint('''\\\n!not''')")},
		check{
			name: "IndentedCellThatImportsIPython", also: shows("text/markdown", `"*a*"`),
			request: python("\n    from IPython.display import Markdown, display\n    display(Markdown('*a*'), raw=False)"),
		},
		check{name: "PythonByItsShortName", request: bash("python -c 'print(1)'"), stdout: "1\n"},
		check{name: "Shell", request: bash("cat f; echo $KEPT"), stdout: "filek\n"},
		check{name: "InputsLastOneCell", stdout: "in ['a'] v\n", request: schema.Request{
			Code: "import os, sys; print(input(), sys.argv[1:], os.environ['K'])", Stdin: "in", Args: []string{"a"}, Env: map[string]string{"K": "v"},
		}},
		check{name: "AndNoLonger", request: python("print(repr(sys.stdin.read()), 'K' in os.environ)"), stdout: "'' False\n"},
		check{
			name: "Exception", request: python("x += 1\n{}['k']"), status: schema.StatusError,
			stderr: "line 2, in <module>\n    {}['k']\n",
			also:   func(t *testing.T, got schema.Result) { equal(t, "name", got.Exception.Name, "KeyError") },
		},
		check{name: "ExitEndsOnlyTheCell", request: python("exit(3)"), status: schema.StatusError, also: exitsWith(3)},
		check{name: "OtherContext", request: schema.Request{Code: "print('x' in globals())", Context: "other"}, stdout: "False\n"},
		check{name: "StateSurvivedAllThat", request: python("print(x)"), stdout: "7\n", also: keepsState(true)},
		check{name: "OpenFigure", request: python("import matplotlib.pyplot as plt\nplt.figure(figsize=(1, 1)); plt.plot([1]);"), also: pictures(1)},
		check{name: "Image", request: python("from PIL import Image\nImage.new('RGB', (2, 2))"), also: pictures(1)},
		check{
			name: "DataFrame",
			request: python(`import decimal, pandas as pd
pd.DataFrame({"t": pd.to_datetime(["2020-01-02", None]), "d": [decimal.Decimal("0.10"), None], "f": [1.5, float("nan")]}, ["a", "b"])`),
			also: shows("application/json",
				`[{"index": "a", "t": "2020-01-02T00:00:00", "d": "0.10", "f": 1.5}, {"index": "b", "t": null, "d": null, "f": null}]`),
		},
		check{
			name: "Unrenderable", request: python("class Bad:\n    __repr__ = _repr_html_ = lambda self: 1 / 0\nBad()"),
			also: shows("text/plain", `"<Bad object, whose repr raised ZeroDivisionError>"`),
		},
		check{name: "JavaScript", request: javascript("let n = await Promise.resolve(20); console.log(require('fs').readFileSync('f', 'utf8'))"), stdout: "file\n"},
		check{name: "JavaScriptKeepsVariables", request: javascript("n + 1"), also: shows("text/plain", `"21"`)},
		check{name: "JavaScriptThrows", request: javascript("null.x"), status: schema.StatusError, stderr: "TypeError"},
		check{name: "ListsAreJSONToo", request: python("{'a': [1, float('nan')]}"), also: shows("application/json", `{"a": [1, null]}`)},
	)
	t.Run("Charts", n.charts)
	t.Run("IPython", n.ipython)
	t.Run("Imports", n.imports)
	t.Run("TypeScript", n.typescript)
	t.Run("Peaks", n.peaks)
	n.checkAll(t,
		check{name: "Crash", request: python("os._exit(9)"), status: schema.StatusError, also: keepsState(false)},
		check{name: "FilesOutliveIt", request: python("print('x' in globals(), open('f').read())"), stdout: "False file\n", also: isNumber(1)},
		check{name: "CellsAreCounted", request: python("pass"), also: isNumber(2)},
	)
}

func isNumber(want int) func(*testing.T, schema.Result) {
	return func(t *testing.T, result schema.Result) {
		t.Helper()
		equal(t, "execution count", result.ExecutionCount, want)
	}
}

func (n notebook) peaks(t *testing.T) {
	const spike = 160 << 20
	// The first cell frees its memory, and ends only after the second has.
	var during schema.Result
	first, err := n.Exec(t.Context(), n.rig.stretch(python(`import os, time
b = b"x" * (160 << 20); time.sleep(0.3); del b; time.sleep(0.1); print("freed", end="")
while not os.path.exists("ended"): time.sleep(0.01)`)), func(schema.Event) { during = n.run(t, bash("touch ended")) })
	must(t, err)
	for name, later := range map[string]schema.Result{"beside": during, "after": n.run(t, python("pass"))} {
		if high, low := first.Usage.PeakMemoryBytes, later.Usage.PeakMemoryBytes; high < spike || low > high-spike/2 {
			t.Errorf("a cell that took %d MiB has a peak of %d, and an idle one %s it %d", spike>>20, high>>20, name, low>>20)
		}
	}
}

// cancelAtOutput runs a cell and cancels it once it prints.
func (n notebook) cancelAtOutput(t *testing.T, req schema.Request) schema.Result {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	result, err := n.Exec(ctx, n.rig.stretch(req), func(schema.Event) { cancel() })
	must(t, err)
	equal(t, "status", result.Status, schema.StatusCanceled)
	return result
}

func (r rig) interrupts(t *testing.T) {
	const sleepers = "cat /proc/[0-9]*/cmdline 2>/dev/null | tr '\\0' ' ' | grep -o 'sleep 90[0-9][0-9]'"
	n := r.open(t, schema.SessionRequest{Limits: schema.Limits{MemoryMB: 64}})
	n.checkAll(t,
		check{name: "StartAServer", request: python("import os, subprocess, time\nserver = subprocess.Popen(['sleep', '9001'])")},
		check{
			name: "Timeout", status: schema.StatusTimeout, stdout: "partial\n", stderr: "KeyboardInterrupt", also: keepsState(true),
			request: limited(python("x = 1; print('partial'); os.system('setsid sleep 9002 &')\nwhile True: time.sleep(1)"), schema.Limits{TimeoutMS: 1500}),
		},
	)
	t.Run("Cancel", func(t *testing.T) {
		keepsState(true)(t, n.cancelAtOutput(t, python("!echo go; sleep 9003")))
		keepsState(true)(t, n.cancelAtOutput(t, bash("sleep 9004 & echo go; wait")))
		keepsState(true)(t, n.cancelAtOutput(t, javascript("console.log('go'); for (;;);")))
	})
	n.checkAll(t,
		check{name: "OnlyWhatTheyStartedHasEnded", request: bash(sleepers), stdout: "sleep 9001\n"},
		check{name: "VariablesRemain", request: python("print(x)"), stdout: "1\n"},
	)
	t.Run("CellThatIgnoresInterrupts", func(t *testing.T) {
		keepsState(false)(t, n.cancelAtOutput(t, python("import signal; signal.signal(2, signal.SIG_IGN); print(1); time.sleep(9999)")))
		// Whoever canceled may never see that result, so the next one says it too.
		keepsState(false)(t, n.run(t, python("pass")))
		keepsState(true)(t, n.run(t, python("pass")))
	})
	n.checkAll(t, check{
		name: "OutOfMemory", status: schema.StatusMemoryLimit, also: keepsState(false),
		request: python("import time; open('saved', 'w').write('work'); b = b'x' * (128 << 20); time.sleep(9999)"),
	})
	equal(t, "the saved file", n.read(t, "saved"), "work")
}
