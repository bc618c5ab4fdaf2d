package sandboxtest

import (
	"context"
	"fmt"
	"strings"
	"testing"

	"github.com/sandfleet/sandfleet/schema"
	"github.com/sandfleet/sandfleet/worker/internal/engine"
)

// burst prints until Python has gone over to the agent's buffer, however long the agent takes to
// answer, and then the numbers below n. It shows as those numbers, after some dots.
const burst = `
import os, subprocess, sys, time
def burst(n):
    while "BufferedWriter" not in repr(sys.stdout.buffer.write): sys.stdout.write(".")
    for i in range(n): print(i)
`

func numbers(n int) string {
	var text strings.Builder
	for i := range n {
		fmt.Fprintln(&text, i)
	}
	return text.String()
}

func withoutDots(result schema.Result) schema.Result {
	result.Stdout = strings.ReplaceAll(result.Stdout, ".", "")
	return result
}

// printing holds a program that prints much to all that holds for one which prints little.
func (r rig) printing(t *testing.T) {
	some, many := numbers(300), numbers(30_000)
	for _, c := range []check{
		{name: "MoreThanTheBufferHolds", request: python("burst(30_000); print('x' * 200_000); burst(300)"), stdout: many + strings.Repeat("x", 200_000) + "\n" + some},
		{name: "NothingIsLostAtAKill", request: python("burst(300); os.kill(os.getpid(), 9)"), stdout: some, status: schema.StatusError},
		{name: "NorWhenMemoryRunsOut", request: limited(python("burst(300); a = b'x' * (1 << 30); time.sleep(9999)"), schema.Limits{MemoryMB: 64}), stdout: some, status: schema.StatusMemoryLimit},
		{name: "NorAtAnExec", request: python("burst(300); os.execvp('echo', ['echo', 'next'])"), stdout: some + "next\n"},
		{
			name: "InOrderWithChildren", stdout: some + "a\nb\n" + some + "c\nd\n" + some + "e\nf\n" + some + "g\nh\ni\n",
			request: python(`
burst(300); os.system("echo a"); print("b")
burst(300); subprocess.run(["echo", "c"]); print("d")
burst(300); kept = sys.stdout.buffer.write
if not os.fork(): kept(b"e\n"); os._exit(0)
os.wait(); print("f")
child = subprocess.Popen(["sh", "-c", "read x; echo h"], stdin=subprocess.PIPE)
for i in range(300): print(i)
print("g"); child.communicate(b"\n"); print("i")`),
		},
		{
			name: "InOrderWithWritesAfterAFlush", stdout: strings.Repeat("0\na\nb\n", 20),
			request: python("for _ in range(20): burst(1); sys.stdout.flush(); os.write(1, b'a\\n'); print('b')"),
		},
		{
			name: "FollowsARedirection", stdout: some + "300\n",
			request: python(`
burst(300); sys.stdout.flush(); saved = os.dup(1); os.dup2(os.open("file", os.O_WRONLY | os.O_CREAT), 1)
for i in range(300): print(i)
sys.stdout.flush(); os.dup2(saved, 1); print(len(open("file").readlines()))`),
		},
		{
			name: "SurvivesExceptionsFromSignals", stdout: "end\n",
			request: python(`
import signal
armed = False
def ring(*_):
    global armed
    if armed: armed = False; raise TimeoutError
burst(0); signal.signal(signal.SIGALRM, ring); signal.setitimer(signal.ITIMER_REAL, .001, .001)
for _ in range(300):
    try: armed = True; sys.stdout.write("." * 3000); armed = False
    except TimeoutError: pass
signal.alarm(0); print("end")`),
		},
		{
			name: "ATracerSeesOnlyTheProgram", stdout: "a\n['greet']\n",
			request: python(`
def greet(): print("a", flush=True)
calls = []
sys.settrace(lambda frame, *_: calls.append(frame.f_code.co_name)); greet(); sys.settrace(None); print(calls)`),
		},
		{
			name: "ASignalHandlerPrintsWhileTheBufferIsEmptied", stdout: "handled\nend\n",
			request: python(`
import signal
def ring(_, frame):
    if frame.f_code.co_name == "_empty" and not rung: rung.append(1); print("handled")
rung = []; signal.signal(signal.SIGALRM, ring); signal.setitimer(signal.ITIMER_REAL, .0003, .0003)
while not rung: burst(0); sys.stdout.write("." * 30_000)
signal.alarm(0); print("end")`),
		},
		{
			name: "AWriteToThePipeDuringTheSwitchStaysFirst", stdout: "a\nb\nTrue\n",
			request: python(`
import threading
from _sandfleet import output
burst(0); sys.stdout.flush(); is_next = output._buffer.is_next
def interrupted():
    while not is_next(): pass
    other = threading.Thread(target=print, args="a"); other.start(); other.join()
    return True
output._buffer.is_next = interrupted
sys.stdout.write("b\n"); print(sys.stdout.buffer.write is output.write)`),
		},
		{
			name: "KeepsAWriteThatTheProgramPutInPlace", stdout: strings.Repeat("b", 3000),
			request: python(`
own = sys.stdout.buffer.write; sys.stdout.buffer.write = lambda data: own(b"b")
for _ in range(3000): sys.stdout.write("a"); sys.stdout.flush()`),
		},
		{
			name: "AWrongWriteHasItsOwnTraceback", status: schema.StatusError, request: python("sys.stdout.buffer.write('text')"), stderr: "TypeError",
			also: func(t *testing.T, got schema.Result) { equal(t, "frames", strings.Count(got.Stderr, "  File "), 1) },
		},
	} {
		c.request.Code = burst + c.request.Code
		t.Run(c.name, func(t *testing.T) {
			c.verify(t, withoutDots(r.run(t, c.request)))
			c.request.Warm = new(false)
			c.verify(t, withoutDots(r.run(t, c.request)))
		})
	}

	t.Run("ArrivesWhileItRuns", func(t *testing.T) {
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		var streamed string
		result := r.runJob(ctx, t, engine.Job{Request: python(burst + "burst(300); time.sleep(9999)"), Emit: func(event schema.Event) {
			if streamed += event.Text; strings.HasSuffix(streamed, some) {
				cancel()
			}
		}})
		check{status: schema.StatusCanceled, stdout: some}.verify(t, withoutDots(result))
	})
	t.Run("EachCellHasItsOwn", func(t *testing.T) {
		n := r.open(t, schema.SessionRequest{})
		check{stdout: some}.verify(t, withoutDots(n.run(t, python(burst+"burst(300)"))))
		check{stdout: many + "a\nb\n"}.verify(t, withoutDots(n.run(t, python("burst(30_000)\n!echo a\nprint('b')"))))
		traced := "seen = []; sys.setprofile(lambda frame, *_: seen.append(frame.f_code.co_name)); print('a', flush=True); sys.setprofile(None)\n"
		check{stdout: "a\nFalse\n"}.verify(t, n.run(t, python(traced+"print('write' in seen or '_pause' in seen)")))
	})
}
