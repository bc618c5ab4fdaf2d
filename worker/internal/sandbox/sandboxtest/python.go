package sandboxtest

import (
	"strings"
	"testing"

	"github.com/sandfleet/sandfleet/schema"
)

// python holds a warm interpreter to what a newly started `python3 main.py` does.
func (r rig) python(t *testing.T) {
	for _, c := range sameWarmAndCold {
		t.Run(c.name, func(t *testing.T) {
			warm := r.run(t, c.request)
			c.verify(t, warm)
			c.request.Warm = new(false)
			cold := r.run(t, c.request)
			c.verify(t, cold)
			equal(t, "warm stderr", warm.Stderr, cold.Stderr)
		})
	}
	r.checkAll(t,
		check{name: "OwnModuleShadowsAPreloadedOne", stdout: "mine\n", request: schema.Request{
			Code: "import random; print(random.NAME)", Files: []schema.InputFile{{Path: "random.py", Text: "NAME = 'mine'"}},
		}},
		check{name: "AnAddressSpaceLimitHasNoTemplateInIt", stdout: "10000000.0\n", request: python(`
import resource; resource.setrlimit(resource.RLIMIT_AS, (256 << 20, 256 << 20))
import numpy; print(numpy.ones(10**7).sum())`)},
		check{name: "StartupVariablesApply", stdout: "0 XYZ False\n", request: schema.Request{
			Code: "import os, sys, time; print(sys.flags.hash_randomization, time.tzname[0], 'PYTHONPATH' in os.environ)",
			Env:  map[string]string{"PYTHONHASHSEED": "0", "TZ": "XYZ-3"},
		}},
		check{name: "FindsPackagesInstalledMeanwhile", stdout: "7\n", request: python(`
import os, site
try: import absent
except ImportError: os.makedirs(site.getusersitepackages())
open(site.getusersitepackages() + "/late.py", "w").write("N = 7")
import late; print(late.N)`)},
		check{name: "Multiprocessing", stdout: "[1, 4] [1, 4]\n", request: python(`
import multiprocessing
def square(n): return n * n
def squares(method):
    with multiprocessing.get_context(method).Pool(1) as pool: return pool.map(square, [1, 2])
if __name__ == "__main__": print(squares("fork"), squares("spawn"))`)},
		check{name: "Bash", status: schema.StatusError, stdout: "main.sh x y|in\n", stderr: "oops", also: exitsWith(5), request: schema.Request{
			Language: schema.Bash, Code: `echo "$0 $1|$(cat /dev/stdin)"; echo oops >/dev/stderr; yes | head -0; exit 5`,
			Args: []string{"x y"}, Stdin: "in",
		}},
		check{name: "BashSavedOnWindows", stdout: "a\n", request: bash("\ufeffif true; then\r\n  echo a\r\nfi\r\n")},
		check{name: "BashKeepsItsOwnReturns", stdout: "kept\r\n", request: bash("cat <<E\nkept\r\nE\n")},
		check{name: "JavaScript", stdout: "a in v\n", request: schema.Request{
			Language: schema.JavaScript, Code: "console.log(process.argv[2], require('fs').readFileSync(0, 'utf8'), process.env.K)",
			Args: []string{"a"}, Stdin: "in", Env: map[string]string{"K": "v"},
		}},
	)
}

var sameWarmAndCold = []check{
	{
		name: "RunsAsMain",
		request: schema.Request{Args: []string{"", "two words"}, Env: map[string]string{"WORD": "é=1"}, Code: "\ufeff" + strings.ReplaceAll(`
import os, signal, sys
print(__name__, __file__, __spec__, sys.argv, sys.path[0], os.environ["WORD"], sorted(globals())[:4])
print(open("main.py").fileno(), sys.stdin.seekable(), sys.stdout.encoding, signal.getsignal(2).__name__)
def depth(n=1):
    try: return depth(n + 1)
    except RecursionError: return n
print(sys.getrecursionlimit() - depth() < 3)`, "\n", "\r\n")},
		stdout: "__main__ /home/user/main.py None ['main.py', '', 'two words'] /home/user é=1 " +
			"['__annotations__', '__builtins__', '__cached__', '__doc__']\n3 False utf-8 default_int_handler\nTrue\n",
	},
	{
		name: "UncaughtException", request: python("def f(): raise ValueError('bad é')\nf()"), status: schema.StatusError,
		stderr: "Traceback (most recent call last):\n  File \"/home/user/main.py\", line 2, in <module>\n",
		also: func(t *testing.T, result schema.Result) {
			exitsWith(1)(t, result)
			if result.Exception == nil {
				t.Fatal("no exception")
			}
			equal(t, "exception", *result.Exception, schema.Exception{Name: "ValueError", Message: "bad é", Traceback: result.Stderr})
		},
	},
	{
		name: "NoTraceOfIPython", stdout: "[] [] [] 1000 linecache\n", request: python(`
import builtins, linecache, numpy, sys, warnings
print([name for name in sys.modules if name.startswith(("IPython", "traitlets", "prompt_toolkit", "jedi"))],
      [name for name in ("display", "get_ipython", "__IPYTHON__", "ps1") if hasattr(builtins, name) or hasattr(sys, name)],
      [entry for entry in warnings.filters if "IPython" in repr(entry)], sys.getrecursionlimit(), linecache.checkcache.__module__)`),
	},
	{
		name: "TheStackIsTheProgramsOwn", stdout: "1 1 None False\n1\n", request: python(`
import atexit, inspect, sys, traceback
print(len(inspect.stack()), len(traceback.extract_stack()), sys.exc_info()[0], hasattr(sys, "last_value"))
atexit.register(lambda: print(len(inspect.stack())))`),
	},
	{
		name: "ModulesWrittenMeanwhileWin", stdout: "[] 1 2 3 4 0.5\n", request: python(`
import os, sys
print([name for name in ("random", "json", "heapq", "ctypes") if name in sys.modules], end=" ")
os.mkdir("json"); os.mkdir("lib")
for n, path in enumerate(("random.py", "json/__init__.py", "lib/heapq.py", "copy.py"), 1):
    with open(path, "w") as file: file.write(f"mine = {n}")
import random, json
sys.path.insert(0, "lib")
import heapq, importlib, fractions
print(random.mine, json.mine, heapq.mine, importlib.import_module("copy").mine, float(fractions.Fraction(1, 2)))`),
	},
	{
		name: "AlsoOverDataLibraries", stdout: "3 mine\n", request: python(`
from numpy.linalg import norm
with open("pandas.py", "w") as file: file.write("NAME = 'mine'")
import pandas; print(int(norm([3])), pandas.NAME)`),
	},
	{
		name: "AFinderCanRefuseAnImport", status: schema.StatusError, stderr: "ImportError: no random", request: python(`
import sys
class Guard:
    def find_spec(self, name, *_):
        if name == "random": raise ImportError("no random")
sys.meta_path.insert(0, Guard())
import random`),
	},
	{
		name: "ProfilersAndTracersMayStayOn", status: schema.StatusError, stdout: "True\n", stderr: "ZeroDivisionError", request: python(`
import cProfile, pstats, sys
profile = cProfile.Profile(); profile.enable(); sorted([]); profile.disable()
print(pstats.Stats(profile).total_calls < 5)
def trace(*_): return trace
sys.settrace(trace); sys.setprofile(trace)
1 / 0`),
	},
	{name: "AMissingModule", request: python("import absent"), status: schema.StatusError, stderr: "import absent\nModuleNotFoundError"},
	{name: "SyntaxError", request: python("print('never')\nif"), status: schema.StatusError, stderr: "SyntaxError"},
	{name: "ExitWithAMessage", request: python("raise SystemExit('why')"), status: schema.StatusError, stderr: "why\n", also: exitsWith(1)},
	{name: "ExitWithAHugeNumber", request: python("raise SystemExit(1 << 70)"), status: schema.StatusError, also: exitsWith(255)},
	{name: "TracerSeesOnlyTheProgram", request: python("import sys\nsys.settrace(lambda f, *_: print(f) if 'shutdown.py' in f.f_code.co_filename else None)\nprint(1)"), stdout: "1\n"},
	{
		// Graders do this to the code that they run.
		name: "ReplacedFunctionsDoNotChangeTheVerdict", status: schema.StatusError, stderr: "ZeroDivisionError",
		request: python(`
import builtins, os
os._exit = os.kill = os.getpid = os.getcwd = os.read = os.write = os.fstat = builtins.print = builtins.exit = None
1 / 0`),
		also: func(t *testing.T, result schema.Result) {
			if exitsWith(1)(t, result); result.Exception == nil {
				t.Error("no exception")
			}
		},
	},
	{
		name: "ExitCallsNoCallbackWhoseGlobalsAreGone",
		request: python(`
import gc, os
class Quiet:
    def __del__(self): pass
seen, quiet = [], Quiet()
gc.callbacks.append(lambda *_: seen is None and os.write(1, b"gone"))`),
	},
	{
		name: "ExitRunsThreadsHandlersAndDestructors",
		request: python(`
import atexit, ctypes, threading, time
class Noisy:
    def __del__(self): print("destructor", NAME)
NAME, noisy = "ran", Noisy()
atexit.register(print, "handler")
ctypes.CDLL(None).printf(b"C ")
threading.Thread(target=lambda: (time.sleep(0.1), print("thread"))).start()`),
		stdout: "C thread\nhandler\ndestructor ran\n",
	},
}
