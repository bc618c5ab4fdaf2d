package sandboxtest

import (
	"archive/tar"
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/hashicorp/go-hclog"

	"github.com/sandfleet/sandfleet/internal/snapshot/snapshottest"
	"github.com/sandfleet/sandfleet/schema"
	"github.com/sandfleet/sandfleet/vmimages"
	"github.com/sandfleet/sandfleet/worker/internal/engine"
	"github.com/sandfleet/sandfleet/worker/internal/forkserver"
	"github.com/sandfleet/sandfleet/worker/internal/sandbox"
)

// host is a worker that has no image until it fetches one.
type host struct {
	rig
	dir   string
	cache *vmimages.Cache
}

// complaints fails a test whose driver gets over a fault by taking a slower way.
type complaints struct{ testing.TB }

func (c complaints) Write(line []byte) (int, error) {
	if bytes.Contains(line, []byte(" error=")) {
		c.Fail()
	}
	return c.Output().Write(line)
}

func newHost(t testing.TB, s Subject, cacheBytes int64) host {
	dir, err := os.MkdirTemp("", "tier")
	must(t, err)
	t.Cleanup(func() { must(t, os.RemoveAll(dir)) })
	h := host{rig: rig{Subject: s, log: hclog.New(&hclog.LoggerOptions{Output: complaints{t}, Level: hclog.Warn})}, dir: dir}
	h.cache, err = vmimages.NewCache(filepath.Join(t.TempDir(), "cache"), cacheBytes)
	must(t, err)
	h.driver, err = s.Open(t.Context(), sandbox.Config{Dir: dir, Log: h.log})
	must(t, err)
	t.Cleanup(func() { must(t, h.driver.Close()) })
	h.Slow = max(h.Slow, 1)
	return h
}

// load does what a worker does for an image of the catalogue. The test's end unloads it too.
func (h host) load(t testing.TB, trusted bool, layers ...layer) (r rig, unload func()) {
	cached, err := h.cache.Get(t.Context(), remote(layers...))
	must(t, err)
	r = h.rig
	r.image = sandbox.CachedImage(cached, trusted)
	r.engine = engine.New(r.driver, r.image, 1, r.log)
	unload = sync.OnceFunc(func() {
		r.engine.Close()
		must(t, r.driver.Unload(r.image))
		cached.Release()
	})
	t.Cleanup(unload)
	must(t, r.driver.Load(t.Context(), r.image))
	return r, unload
}

// RunCached checks a tier on images from a vmimages.Cache. It needs no installed image.
func RunCached(t *testing.T, s Subject) {
	s.long(func(t *testing.T) {
		base, here, there := baseLayer(t), newHost(t, s, 0), newHost(t, s, 0)
		for name, trusted := range map[string]bool{"Cold": false, "Trusted": true} {
			t.Run(name, func(t *testing.T) {
				task := taskLayer(t, name)
				r, _ := here.load(t, trusted, base, task)
				t.Run("Jobs", func(t *testing.T) { r.cachedJobs(t, name, trusted) })
				other, _ := there.load(t, trusted, base, task)
				t.Run("Sessions", func(t *testing.T) { r.cachedSessions(t, other, name) })
			})
		}
		t.Run("NothingOfAColdImageRunsUnasked", func(t *testing.T) { here.brokenPython(t, base) })
		t.Run("AFirstJobIsLikeAnyOther", func(t *testing.T) { here.firstJobs(t, base) })
		t.Run("OneImageLoadedTwice", func(t *testing.T) { here.loadedTwice(t, base) })
		t.Run("UnloadLeavesNothing", func(t *testing.T) { here.manyImages(t, base) })
	})(t)
}

const (
	readTask = "print(open('/app/task').read())"
	isWarm   = "import sys; print('_sandfleet.template' in sys.modules)"
)

func (r rig) cachedJobs(t *testing.T, task string, trusted bool) {
	cases := python("import os; print(int(input()) * 2, os.path.exists('mark')); open('mark', 'w').close()")
	cases.Cases = []schema.Case{{Stdin: "1\n"}, {Stdin: "2\n"}}
	r.checkAll(t,
		check{name: "First", request: python(readTask), stdout: task + "\n"},
		check{name: "WarmOnlyIfTrusted", request: python(isWarm), stdout: map[bool]string{false: "False\n", true: "True\n"}[trusted]},
		check{name: "Command", request: schema.Request{Command: []string{"cat", "/app/task"}}, stdout: task},
		check{name: "TheImageIsReadOnly", request: python("open('/app/task', 'w')"), status: schema.StatusError, stderr: "Error"},
		check{name: "RootChangesItsCopy", request: asRoot(bash("echo -n ! >> /app/task; cat /app/task")), stdout: task + "!"},
		check{name: "Cases", request: cases, also: func(t *testing.T, result schema.Result) {
			equal(t, "output", result.Cases[0].Stdout+result.Cases[1].Stdout, "2 False\n4 False\n")
		}},
		check{name: "MemoryLimit", request: limited(python("import time; b = b'x' * (96 << 20); time.sleep(9999)"), schema.Limits{MemoryMB: 48}), status: schema.StatusMemoryLimit})
}

func (r rig) cachedSessions(t *testing.T, other rig, task string) {
	bucket := t.TempDir()
	here, there := worker{r, snapshottest.Open(t, bucket)}, worker{other, snapshottest.Open(t, bucket)}
	n := r.open(t, schema.SessionRequest{})
	check{stdout: task + "\n"}.verify(t, n.run(t, python("kept = 41; open('/tmp/file', 'w').write('file'); print(open('task').read())")))
	check{also: shows("text/plain", `"42"`)}.verify(t, n.run(t, python("kept + 1")))
	offer, whyNot := r.engine.Memory()
	moved := there.resume(t, schema.Limits{}, nil, there.origin(t, here.pause(t, n), true), offer != "")
	check{stdout: "file" + task}.verify(t, moved.run(t, bash("cat /tmp/file /app/task")))
	if offer == "" {
		t.Skip("the memory is not checked: " + whyNot)
	}
	check{stdout: "41\n", also: keepsState(true)}.verify(t, moved.run(t, python("import decimal; print(kept)")))
}

// With this Python, any attempt at a template or at compiling would fail.
func (h host) brokenPython(t *testing.T, base layer) {
	outside := t.TempDir()
	files, links := map[string][]byte{basePrograms[0]: []byte("#!/bin/sh\necho broken >&2; exit 3\n")}, map[string]*tar.Header{}
	for _, name := range []string{"/tmp", "/home", "/run", "/dev", "/etc/passwd", "/etc/hosts", "/etc/sudoers.d"} {
		files[name], links[name] = nil, &tar.Header{Typeflag: tar.TypeSymlink, Linkname: outside + name}
	}
	r, _ := h.load(t, false, base, taskLayer(t, "task"), packLayer(t, files, links))
	must(t, r.engine.Ready(t.Context()))
	check{stdout: "task"}.verify(t, r.run(t, bash("cat /app/task")))
	check{status: schema.StatusError, stderr: "broken", also: exitsWith(3)}.verify(t, r.run(t, python("")))
	check{stdout: "task"}.verify(t, r.open(t, schema.SessionRequest{}).run(t, bash("echo > /tmp/file; cat task")))
	written, err := os.ReadDir(outside)
	must(t, err)
	equal(t, "the files made through its links", len(written), 0)
}

// describeSandbox prints what walls a program in, less the numbers that differ between any two sandboxes.
const describeSandbox = `
import grp, os, pwd
print(pwd.getpwuid(os.getuid())[0], grp.getgrgid(os.getgid())[0], os.getcwd(), sorted(os.listdir("/")), sorted(os.environ.items()))
print([(os.stat(path).st_uid == os.getuid(), oct(os.stat(path).st_mode)) for path in ("/", "/app/task", "/tmp", "/home/user")])
print(sorted((m[4], m[5], m[m.index("-") + 1]) for m in map(str.split, open("/proc/self/mountinfo"))))
print([line for line in open("/proc/self/status") if line.startswith(("Cap", "Seccomp", "NoNewPrivs", "SigIgn", "SigBlk"))], os.listdir("/proc/self/fd"))
try: open("big", "wb").write(bytes(9 << 20))
except OSError as error: print(error.strerror)`

// A driver may start the first sandbox of an image before it knows the image.
func (h host) firstJobs(t *testing.T, base layer) {
	r, _ := h.load(t, false, base, taskLayer(t, "first"))
	req := limited(python(describeSandbox), schema.Limits{DiskMB: 8})
	first := r.run(t, req)
	equal(t, "the disk filled", strings.HasSuffix(first.Stdout, "No space left on device\n"), true)
	check{stdout: first.Stdout}.verify(t, r.run(t, req))
}

func (h host) loadedTwice(t *testing.T, base layer) {
	task := taskLayer(t, "same")
	stays, _ := h.load(t, true, base, task)
	n := stays.open(t, schema.SessionRequest{})
	for _, trusted := range []bool{true, false} {
		goes, unload := h.load(t, trusted, base, task)
		for range 2 {
			check{stdout: "same\n"}.verify(t, goes.run(t, python(readTask)))
		}
		unload()
		check{stdout: "same\n"}.verify(t, stays.run(t, python(readTask)))
		check{stdout: "same\n"}.verify(t, n.run(t, python(readTask)))
	}
}

func (h host) manyImages(t *testing.T, base layer) {
	kept, err := h.cache.Get(t.Context(), remote(base))
	must(t, err)
	defer kept.Release()
	use := func(i int) {
		task := fmt.Sprint(i)
		r, unload := h.load(t, i%2 == 0, base, taskLayer(t, task))
		defer unload()
		for range 2 {
			check{stdout: task + "\n"}.verify(t, r.run(t, python(readTask)))
		}
		n := r.open(t, schema.SessionRequest{})
		defer n.Close()
		check{stdout: task + "\n"}.verify(t, n.run(t, python(readTask)))
	}
	used, count := h.cache.Used(), 40
	if testing.Short() || h.Slow > 1 {
		count = 2
	}
	use(0) // the first may also make what all later ones share
	before := h.census(t, base)
	for i := range count {
		use(1 + i)
	}
	equal(t, "the cache's bytes", h.cache.Used(), used)
	eventually(t, func() string {
		for kind, now := range h.census(t, base) {
			if now > before[kind] {
				return fmt.Sprintf("%d %s became %d", before[kind], kind, now)
			}
		}
		return ""
	})
}

// census counts what the worker holds. Its sandbox takes any that the driver has started ahead, which would come and go.
func (h host) census(t *testing.T, base layer) map[string]int {
	r, unload := h.load(t, false, base)
	defer unload()
	spec := sandbox.Spec{Image: r.image, Template: forkserver.Plain, Cold: true}
	spec.Size = r.driver.Size(spec, schema.DefaultLimits())
	made, err := r.driver.Create(t.Context(), spec)
	must(t, err)
	defer func() { must(t, made.Destroy()) }()
	held := takeInventory(t, h.dir)
	slices.Sort(held.cgroups)
	return map[string]int{
		"goroutines": runtime.NumGoroutine(), "processes, mounts and descriptors": len(held.held),
		"folders": len(held.folders), "cgroups": len(slices.Compact(held.cgroups)),
	}
}
