package sandboxtest

import (
	"testing"

	"github.com/sandfleet/sandfleet/schema"
)

func raises(name string) func(*testing.T, schema.Result) {
	return func(t *testing.T, result schema.Result) {
		t.Helper()
		if result.Exception == nil {
			t.Fatal("no exception")
		}
		equal(t, "exception", result.Exception.Name, name)
	}
}

// ipython checks what only the real one gives a cell.
func (n notebook) ipython(t *testing.T) {
	if n.rig.Image == "" && n.run(t, bash("python3 -c 'import IPython'")).Status != schema.StatusOK {
		t.Skip("the host's Python has no IPython")
	}
	in := func(code string) schema.Request { return schema.Request{Code: code, Context: "ipython"} }
	n.checkAll(t,
		check{name: "Shell", stdout: "True 1\n", request: in("from IPython import InteractiveShell\nprint(isinstance(get_ipython(), InteractiveShell), len(In) - 1)")},
		check{name: "TaskInOneCell", request: in("import asyncio\nt = asyncio.create_task(asyncio.sleep(0, 4)); await t"), also: shows("text/plain", `"4"`)},
		check{name: "StartATask", request: in(`import os
async def answer():
    while not os.path.exists("asked"): await asyncio.sleep(0.01)
    open("answered", "w").close()
    return 5
t = asyncio.create_task(answer())`)},
		check{name: "ItAdvancesBetweenCells", request: bash("touch asked; until [ -e answered ]; do sleep 0.01; done")},
		check{name: "AndTheNextAwaitsIt", request: in("await t + Out[2]"), also: shows("text/plain", `"9"`)},
		check{name: "Capture", request: in("%%capture kept\nprint(await asyncio.sleep(0, 'a'))\n!echo b\ndisplay(3)")},
		check{name: "WhatWasCaptured", stdout: "'a\\nb\\n' 3\n", request: in("print(repr(kept.stdout), kept.outputs[0].data['text/plain'])")},
		check{name: "Timeit", stdout: "2\n", request: in("timed = %timeit -q -o -n 1 -r 2 pass\nprint(timed.repeat)")},
		check{name: "TimeMayAwait", request: in("%%capture\n%%time\nwaited = await asyncio.sleep(0, 6)")},
		check{name: "AndAssigns", request: in("waited"), also: shows("text/plain", `"6"`)},
		check{name: "Run", stdout: "__main__ a\n8\n", request: in(
			"open('ran.py', 'w').write('import sys; print(__name__, sys.argv[1]); y = 8')\n%run ran.py a\nprint(y)")},
		check{
			name: "RunFails", status: schema.StatusError, stderr: "ran.py\", line 1, in <module>\n", also: raises("IndexError"),
			request: in("%run ran.py"),
		},
		check{name: "Autoreload", request: in(
			"%load_ext autoreload\n%autoreload 2\nopen('lib.py', 'w').write('def f(): return 1'); os.utime('lib.py', (1, 1))\nfrom lib import f")},
		check{name: "ChangeTheModule", request: in("open('lib.py', 'w').write('def f(): return 22');")},
		check{name: "ItWasReloaded", stdout: "22\n", request: in("print(f())\n%autoreload 0")},
		check{name: "AStringKeepsItsPrompts", stdout: "\n>>> 1\n", request: in("print('''\n>>> 1''')")},
		check{name: "UnknownMagic", request: in("%nothing"), status: schema.StatusError, stderr: "%nothing", also: raises("UsageError")},
		check{name: "NothingRunsBeforeASyntaxError", request: in("print(1)\nreturn"), status: schema.StatusError, stderr: "SyntaxError"},
		check{name: "NoProfileIsWritten", request: bash("ls -d .ipython 2>/dev/null; true")},
	)
	t.Run("AnInterruptCancelsOnlyItsCellsTasks", func(t *testing.T) {
		check{}.verify(t, n.run(t, in("older = asyncio.create_task(asyncio.sleep(9999))")))
		n.cancelAtOutput(t, in("newer = asyncio.create_task(asyncio.sleep(9999)); print('go')\nawait asyncio.sleep(9999)"))
		check{stdout: "False True\n"}.verify(t, n.run(t, in("print(older.done(), newer.cancelled())")))
	})
	t.Run("AnInterruptInsideAsyncioSparesOlderTasks", func(t *testing.T) {
		// It is asyncio.wait that runs through the map, and so raises the signal.
		check{}.verify(t, n.run(t, in(`import itertools, signal
go = asyncio.Event()
async def steady():
    await go.wait()
    await asyncio.wait(itertools.chain(filter(None, map(signal.raise_signal, [signal.SIGINT])), [older]))
spared = asyncio.create_task(steady())`)))
		check{status: schema.StatusError, stderr: "KeyboardInterrupt"}.verify(t, n.run(t, in("go.set(); await asyncio.sleep(9999)")))
		check{stdout: "False\n"}.verify(t, n.run(t, in("print(spared.done())")))
	})
	t.Run("ColdBesideAModuleThatItImports", func(t *testing.T) {
		check{stdout: "True\n"}.verify(t, n.run(t, schema.Request{
			Code: "print(get_ipython() is not None)", Context: "cold", Env: map[string]string{"TZ": "UTC"},
			Files: []schema.InputFile{{Path: "timeit.py", Text: "1 / 0"}},
		}))
	})
}
