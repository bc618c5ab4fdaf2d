package sandboxtest

import (
	"archive/tar"
	"os"
	"strings"
	"testing"

	"github.com/sandfleet/sandfleet/internal/hosttest"
	"github.com/sandfleet/sandfleet/internal/snapshot/snapshottest"
	"github.com/sandfleet/sandfleet/schema"
)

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
		for name, test := range map[string]func(*testing.T, layer){
			"NothingOfAColdImageRunsUnasked": here.brokenPython, "ATrustedImageGoesOnWithoutATemplate": here.oldPython,
			"AFirstJobIsLikeAnyOther": here.firstJobs, "OneImageLoadedTwice": here.loadedTwice, "UnloadLeavesNothing": here.manyImages,
			"PreloadsReachOnlyPrograms": here.preloaded, "AnImageGivesNoRoot": here.noRoot,
		} {
			t.Run(name, func(t *testing.T) {
				if s.Isolation == "firecracker" && s.Slow > 1 {
					t.Skip("each image takes a boot, which is too slow in the emulated KVM host; QEMU runs this on the same driver")
				}
				test(t, base)
			})
		}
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

// With this, any attempt at a template or at compiling fails.
const failingPython = "#!/bin/sh\necho broken >&2; exit 3\n"

func (h host) oldPython(t *testing.T, base layer) {
	hosttest.Long(t)
	if h.Isolation == "firecracker" || h.Isolation == "qemu" {
		t.Skip("a guest loads its templates as it boots, so such an image fails to load")
	}
	h.complaints.expected.Store(true)
	t.Cleanup(func() { h.complaints.expected.Store(false) })
	for _, disk := range []bool{false, true} {
		r, _ := h.load(t, true, base, packLayer(t, map[string][]byte{basePrograms[0]: []byte(failingPython)}, nil))
		for range 3 {
			check{stdout: "works\n"}.verify(t, r.run(t, schema.Request{Language: schema.Bash, Code: "echo works", Disk: disk}))
		}
		check{stdout: "works\n"}.verify(t, r.open(t, schema.SessionRequest{}).run(t, bash("echo works")))
	}
}

func (h host) brokenPython(t *testing.T, base layer) {
	outside := t.TempDir()
	files, links := map[string][]byte{basePrograms[0]: []byte(failingPython)}, map[string]*tar.Header{}
	for _, name := range []string{"/tmp", "/home", "/run", "/dev", "/etc/passwd", "/etc/hosts", "/etc/sudoers.d"} {
		files[name], links[name] = nil, &tar.Header{Typeflag: tar.TypeSymlink, Linkname: outside + name}
	}
	files["/etc/group"] = []byte("crowd:x:7:" + strings.Repeat("member,", 1<<15))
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
