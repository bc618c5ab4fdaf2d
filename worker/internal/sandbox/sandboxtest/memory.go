package sandboxtest

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/sandfleet/sandfleet/internal/session"
	"github.com/sandfleet/sandfleet/schema"
	"github.com/sandfleet/sandfleet/worker/internal/criu"
)

const holdMemory = `
import os, pandas, numpy, queue, random, subprocess, threading, time
frame = pandas.DataFrame({"n": range(100_000)})
ballast = b"x" * (64 << 20)
child = subprocess.Popen(["cat"], stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0)
asked, answered = queue.Queue(), queue.Queue()
def double():
    while True: answered.put(2 * asked.get())
threading.Thread(target=double, daemon=True).start()
log = open("log", "a", buffering=1); log.write("a")
random.seed(7); began = time.monotonic()`

const useMemory = `
child.stdin.write(b"echo\n"); asked.put(21)
print(frame.n.sum(), child.stdout.readline(), answered.get(), time.monotonic() > began)`

const memoryWorks = "4999950000 b'echo\\n' 42 True\n"

var memoryLimits = schema.Limits{MemoryMB: 192}

func (p pair) memory(t *testing.T) {
	offer, whyNot := p.here.engine.Memory()
	if offer == "" {
		saved := p.here.save(t, p.here.open(t, schema.SessionRequest{}), true)
		equal(t, "the reason", saved.WhyNoMemory, whyNot)
		report(t, p.here.Name+", memory", "skipped: "+whyNot)
		t.Skip(whyNot)
	}
	n := p.here.open(t, schema.SessionRequest{Limits: memoryLimits})
	check{}.verify(t, n.run(t, python(holdMemory)))
	printsMuch := func(t *testing.T, n notebook) {
		check{stdout: numbers(20_000)}.verify(t, withoutDots(n.run(t, schema.Request{Code: burst + "burst(20_000)", Context: "prints"})))
	}
	printsMuch(t, n)
	check{}.verify(t, n.run(t, javascript("globalThis.kept = 5; undefined")))
	pid, err := n.Start(t.Context(), session.Command{Argv: []string{"sh", "-c", "id -u; cat"}, Stdin: true, User: schema.Root})
	must(t, err)
	first := p.here.save(t, n, true)
	equal(t, "why no memory", first.WhyNoMemory, "")
	t.Run("TheSessionRunsOn", func(t *testing.T) { check{stdout: memoryWorks}.verify(t, n.run(t, python(useMemory))) })
	t.Run("Changes", p.here.long(func(t *testing.T) { p.changes(t, n) }))
	t.Run("Forks", p.here.long(func(t *testing.T) { p.forks(t, first) }))
	t.Run("OtherLimitsTakeTheFiles", func(t *testing.T) {
		larger := p.here.resume(t, schema.Limits{MemoryMB: 256}, nil, p.here.origin(t, first, false), false)
		equal(t, "says why", strings.Contains(larger.WhyNoMemory(), "limits"), true)
	})

	moved := p.there.resume(t, memoryLimits, nil, p.there.origin(t, p.here.pause(t, n), true), true)
	moved.checkAll(t, check{name: "Moved", request: python(useMemory), stdout: memoryWorks, also: keepsState(true)})
	printsMuch(t, moved)
	must(t, moved.DeleteContext(t.Context(), "prints"))
	back := p.here.resume(t, memoryLimits, nil, p.here.origin(t, p.there.pause(t, moved), true), true)
	back.checkAll(t,
		check{name: "MovedBack", request: python(useMemory), stdout: memoryWorks},
		check{name: "ASeedOfItsOwnHolds", request: python("print(random.randrange(1000))"), stdout: "331\n"},
		check{name: "AnOpenFileGoesOn", request: python("log.write('b\\n'); print(open('log').read(), end='')"), stdout: "ab\n"},
		check{name: "JavaScript", request: javascript("console.log(kept)"), stdout: "5\n"},
		check{name: "NewInterpretersStart", request: schema.Request{Code: "print(1)", Context: "new"}, stdout: "1\n"},
		check{name: "RootIsStillWalledIn", request: asRoot(schema.Request{Code: rootCannot, Context: "new"})},
	)
	must(t, back.DeleteContext(t.Context(), "new")) // its interpreters would take from the room below
	t.Run("ACommandGoesOn", func(t *testing.T) {
		equal(t, "busy", back.Busy(t.Context()), true)
		must(t, back.Input(t.Context(), pid, []byte("typed"), true))
		output := ""
		exit, err := back.Attach(t.Context(), pid, func(event schema.Event) { output += event.Text })
		must(t, err)
		equal(t, "output", fmt.Sprint(output, exit, back.Busy(t.Context())), "0\ntyped{0 0} false")
	})
	back.checkAll(t,
		check{name: "ItHasTheRoomThatItHad", request: python("more = b'y' * (48 << 20)")},
		check{name: "AndNoMore", request: python("most = b'z' * (112 << 20); time.sleep(9999)"), status: schema.StatusMemoryLimit})
	t.Run("Network", p.here.long(p.network))
	t.Run("TerminalsAndWatches", p.here.long(p.interactive))
	t.Run("Inotify", p.here.long(p.inotify))
	t.Run("DeletedFile", p.here.long(p.deletedFile))
}

// A dev server watches its sources, both folders and files.
func (p pair) inotify(t *testing.T) {
	n := p.here.open(t, schema.SessionRequest{})
	check{}.verify(t, n.run(t, python(`
import ctypes, os, select
os.mkdir("src"); open("main.js", "w").close()
libc = ctypes.CDLL(None); watches = [libc.inotify_init() for _ in range(3)]
for watch, path in zip(watches, (b"src", b"main.js", b"/usr/bin/env")): assert libc.inotify_add_watch(watch, path, 0x102) > 0`)))
	saved := p.here.save(t, n, true)
	equal(t, "why no memory", saved.WhyNoMemory, "")
	moved := p.there.resume(t, schema.Limits{}, nil, p.there.origin(t, saved, true), true)
	check{stdout: "2\n"}.verify(t, moved.run(t, python(`os.system("touch src/new; echo >main.js"); print(len(select.select(watches, [], [], 0)[0]))`)))
}

// Some releases of runsc cannot save this. They must then say so, and do the session no harm.
func (p pair) deletedFile(t *testing.T) {
	n := p.here.open(t, schema.SessionRequest{})
	check{}.verify(t, n.run(t, python(`import tempfile; unnamed = tempfile.TemporaryFile(buffering=0); unnamed.write(b"kept");`)))
	saved := p.here.save(t, n, true)
	if p.here.Isolation != "runsc" || !strings.Contains(saved.WhyNoMemory, "deleted file") {
		n = p.here.resume(t, schema.Limits{}, nil, p.here.origin(t, saved, true), true)
	}
	check{stdout: "b'kept'\n"}.verify(t, n.run(t, python("unnamed.seek(0); print(unnamed.read()); unnamed.close()")))
	equal(t, "why no memory, once it is closed", p.here.save(t, n, true).WhyNoMemory, "")
}

func (p pair) changes(t *testing.T, n notebook) {
	changed := func() bool { return n.Changed(t.Context()) }
	equal(t, "changed by a cell", changed(), true)
	check{}.verify(t, n.run(t, bash("mkfifo go; (read < go; echo late > late) >/dev/null 2>&1 &")))
	// An interpreter's own timers may still fire for a while.
	eventually(t, func() string {
		if p.here.save(t, n, false); changed() {
			return "a session in which nothing runs has changed"
		}
		return ""
	})
	check{}.verify(t, n.run(t, bash("(sleep 1; echo > go) >/dev/null 2>&1 &")))
	p.here.save(t, n, false)
	eventually(t, func() string {
		if _, err := n.Stat(t.Context(), "late"); err != nil {
			return err.Error()
		}
		return ""
	})
	equal(t, "changed by a background process", changed(), true)
}

func (p pair) forks(t *testing.T, from taken) {
	drawn := map[string]bool{}
	for range 2 {
		fork := p.here.resume(t, memoryLimits, nil, p.here.origin(t, from, false), true)
		check{stdout: memoryWorks + "False\n"}.verify(t, fork.run(t, python(useMemory+"\nprint(os.path.exists('mine')); open('mine', 'w').close()")))
		before := time.Now()
		words := strings.Fields(fork.run(t, python("print(time.time(), random.random(), numpy.random.rand(), os.urandom(8).hex())")).Stdout)
		if now, _ := strconv.ParseFloat(words[0], 64); now < float64(before.Unix()-1) || now > float64(time.Now().Unix()+2) {
			t.Errorf("its clock says %.0f at %d", now, before.Unix())
		}
		for _, number := range append(words[1:], fork.run(t, javascript("console.log(Math.random())")).Stdout) {
			drawn[number] = true
		}
		fork.Close()
	}
	equal(t, "distinct numbers", len(drawn), 8)
}

const holdServer = `
import http.server, os, socket, threading, urllib.request
class Counter(http.server.BaseHTTPRequestHandler):
    count = 0
    def log_message(*_): pass
    def do_GET(self):
        Counter.count += 1
        self.send_response(200); self.end_headers(); self.wfile.write(b"%d" % Counter.count)
server = http.server.HTTPServer(("127.0.0.1", 8000), Counter)
threading.Thread(target=server.serve_forever, daemon=True).start()
local = socket.socket(socket.AF_UNIX); local.bind("/tmp/local.sock"); local.listen()
def fetch():
    socket.socket(socket.AF_UNIX).connect("/tmp/local.sock"); local.accept()[0].close()
    print(*(urllib.request.urlopen(url).read().decode() for url in ("http://localhost:8000", os.environ["OUTSIDE"])))
fetch()`

func (p pair) network(t *testing.T) {
	outside := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "outside") }))
	defer outside.Close()
	profile := fmt.Sprintf("allow = [%q]\nenv = { OUTSIDE = %q }", outside.Listener.Addr(), outside.URL)
	s, err := p.here.engine.Open(t.Context(), schema.SessionRequest{}, p.here.network(t, profile, "").Network, true)
	must(t, err)
	defer s.Close()
	n := notebook{s, p.here.rig}
	check{stdout: "1 outside\n"}.verify(t, n.run(t, python(holdServer)))
	saved := p.here.save(t, n, true)
	check{stdout: "2 outside\n"}.verify(t, n.run(t, python("fetch()")))
	if saved.WhyNoMemory != "" && p.here.usesOldCRIU() {
		report(t, p.here.Name+", servers", "skipped: keeping a listening server needs CRIU 4.2")
		t.Skip(saved.WhyNoMemory)
	}
	moved := p.there.resume(t, schema.Limits{}, p.there.network(t, profile, "").Network, p.there.origin(t, saved, true), true)
	check{stdout: "2 outside\n"}.verify(t, moved.run(t, python("fetch()")))
}

func (r rig) usesOldCRIU() bool {
	tool, err := criu.Find()
	return (r.Isolation == "namespaces" || r.Isolation == "runc") && err == nil && tool.Old
}
