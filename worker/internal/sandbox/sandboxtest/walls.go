package sandboxtest

import (
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/sandfleet/sandfleet/schema"
)

func (r rig) walls(t *testing.T) {
	t.Setenv("WORKER_SECRET", "1")
	r.checkAll(t,
		check{name: "NoPrivileges", stdout: "True user /home/user 0 0 1 2\n", request: python(`
import ctypes, os, pwd
status = dict(line.split(":") for line in open("/proc/self/status") if line.count(":") == 1)
me = pwd.getpwuid(os.getuid())
print(0 not in (*os.getresuid(), *os.getresgid(), *os.getgroups()), me.pw_name, me.pw_dir,
      int(status["CapPrm"], 16), int(status["CapBnd"], 16), ctypes.CDLL(None).prctl(39, 0, 0, 0, 0), int(status["Seccomp"]))`)},
		check{name: "NothingOfTheHost", stdout: "[] [] False True\n", request: python(`
import os
writable = [d for d in ("/", "/usr", "/etc", "/home", "/run/sandfleet/python") if os.access(d, os.W_OK)]
# gVisor shows any process's variables. The agent's are then to hold nothing of the worker's.
try: peeked = "SECRET" in open("/proc/1/environ").read() or not os.path.exists("/proc/sentry-meminfo")
except OSError: peeked = False
print(writable, [name for name in os.environ if "SECRET" in name or "SANDFLEET" in name], peeked,
      sum(name.isdigit() for name in os.listdir("/proc")) < 6)`)},
		check{name: "OnlyLoopback", stdout: "['lo'] b'up'\n", request: python(`
import socket
server = socket.create_server(("localhost", 0))
socket.create_connection(server.getsockname()).send(b"up")
routes = {line.split()[0] for line in open("/proc/net/route")} - {"Iface"}
print(sorted({"lo"} | routes), server.accept()[0].recv(2))`)},
		check{name: "DangerousCallsAreRefused", stdout: "[]\n", request: python(`
import ctypes, errno, platform
libc = ctypes.CDLL(None, use_errno=True)
bpf, keyctl = {"x86_64": (321, 250), "aarch64": (280, 219)}[platform.machine()]
calls = {
    "user namespace": lambda: libc.unshare(0x10000000), "mount": lambda: libc.mount(b"x", b"/tmp", b"tmpfs", 0, None),
    "io_uring": lambda: libc.syscall(425, 0, None), "bpf": lambda: libc.syscall(bpf, -1, None, 0),
    "keyctl": lambda: libc.syscall(keyctl, -1), "ptrace": lambda: libc.ptrace(-1, 0, None, None),
    "vsock": lambda: libc.socket(40, -1, 0), "netfilter": lambda: libc.socket(16, 3, 12),
}
print([name for name, call in calls.items() if call() != -1 or ctypes.get_errno() not in (errno.EPERM, errno.ENOSYS)])`)},
		check{name: "UsualDevices", stdout: "4 True\n", request: python(`
import os
open("/dev/null", "w").write("x")
print(len(open("/dev/urandom", "rb").read(4)), os.isatty(os.openpty()[1]))`)},
	)
	t.Run("EachSandboxIsNew", r.eachIsNew)
}

func (r rig) eachIsNew(t *testing.T) {
	seen := map[string]bool{}
	for range 3 {
		began := time.Now()
		result := r.run(t, python(`
import numpy, os, random, sys, time
marks = [d + "/mark" for d in ("/home/user", "/tmp", "/dev/shm")]
assert not any(map(os.path.exists, marks)) and not hasattr(numpy, "mark")
numpy.mark = [open(path, "w") for path in marks]
print(int(time.time()), random.random(), numpy.random.rand(), os.urandom(8).hex())`))
		words := strings.Fields(result.Stdout)
		if result.Status != schema.StatusOK || len(words) != 4 {
			t.Fatalf("%s: %s", result.Status, result.Stderr)
		}
		if clock, _ := strconv.ParseInt(words[0], 10, 64); clock < began.Unix()-2 || clock > time.Now().Unix()+2 {
			t.Errorf("the clock read %d at %d", clock, began.Unix())
		}
		for _, number := range words[1:] {
			equal(t, number+" drawn before", seen[number], false)
			seen[number] = true
		}
	}
}
