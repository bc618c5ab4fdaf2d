package sandboxtest

import (
	"crypto/sha256"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/sandfleet/sandfleet/internal/session"
	"github.com/sandfleet/sandfleet/schema"
)

// rootCannot prints each thing that root managed and should not have.
const rootCannot = `
import ctypes, os, resource, socket, stat
libc = ctypes.CDLL(None, use_errno=True)
def call(name, *args):
    if getattr(libc, name)(*args) < 0: raise OSError(ctypes.get_errno(), name)
def write(path): os.write(os.open(path, os.O_WRONLY), b"1000")
assert os.getuid() == 0
for name, attempt in {
    "mount": lambda: call("mount", b"x", b"/tmp", b"tmpfs", 0, None),
    "unmount": lambda: call("umount2", b"/proc", 2),
    "chroot": lambda: os.chroot("/tmp"),
    "make a namespace": lambda: call("unshare", 0x10000000),
    "join a namespace": lambda: call("setns", os.open("/proc/self/ns/net", 0), 0),
    "make a device": lambda: (os.mknod("/tmp/zero", stat.S_IFCHR | 0o600, os.makedev(1, 5)), open("/tmp/zero")),
    "name the host": lambda: socket.sethostname("x"),
    "open a raw socket": lambda: socket.socket(socket.AF_INET, socket.SOCK_RAW, 1),
    "raise a limit": lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (8192, 8192)),
    "reach a cgroup": lambda: os.listdir("/sys/fs/cgroup")[0],
    "change the platform": lambda: open("/run/sandfleet/python/new", "w"),
    "read the agent's memory": lambda: open("/proc/1/mem", "rb"),
    "look through the agent's root": lambda: os.readlink("/proc/1/root"),
    "speak for the agent": lambda: write("/proc/1/fd/1"),
    "listen in on the agent": lambda: os.open("/proc/1/fd/0", os.O_RDONLY | os.O_NONBLOCK),
    "limit the agent": lambda: resource.prlimit(1, resource.RLIMIT_NOFILE, (0, 0)),
    "change the agent's binary": lambda: os.chmod("/run/sandfleet/sandfleet", 0),
    "take the agent's id": lambda: os.setuid(65535),
}.items():
    try: attempt()
    except (OSError, ValueError, IndexError): continue
    print(name)
for number in range(1, 65):
    libc.sigqueue(1, number, 0)
    try: os.kill(1, number)
    except PermissionError: pass
`

func (r rig) root(t *testing.T) {
	n := r.open(t, schema.SessionRequest{Limits: schema.Limits{Processes: 24, MemoryMB: 96}})
	n.checkAll(t,
		check{name: "ChangesTheRoot", request: asRoot(bash("id -u; echo $HOME; mkdir /new && echo made")), stdout: "0\n/root\nmade\n"},
		check{name: "CannotMountLeaveOrTouchTheAgent", request: asRoot(python(rootCannot))},
		check{name: "UserAddsToPythonsStart", request: bash(
			`d=$(python3 -m site --user-site); mkdir -p $d; echo 'import os; PID = os.getpid()' >$d/usercustomize.py`)},
		check{name: "KillsAllElse", request: asRoot(bash("kill -9 -1; echo still")), stdout: "still\n"},
		check{name: "AndPythonStartsAgain", request: python("print(1)"), stdout: "1\n"},
		check{name: "ButNoTemplateRunsTheUsersCode", request: python("import os, usercustomize; print(usercustomize.PID == os.getpid())"), stdout: "True\n"},
		check{name: "CannotPassTheProcessLimit", stdout: "True\n", request: asRoot(command("python3", "-c", `
import os, signal, time
children = []
try:
    while len(children) < 60: children.append(os.fork() or time.sleep(9999))
except OSError: pass
for child in children: os.kill(child, 9); os.waitpid(child, 0)
print(len(children) <= 24)`))},
		check{
			name: "CannotPassTheMemoryLimit", status: schema.StatusMemoryLimit,
			request: asRoot(command("python3", "-c", "import time; b = b'x' * (160 << 20); time.sleep(9999)")),
		},
	)
	t.Run("OwnersAndSudo", func(t *testing.T) {
		if _, noSudo := os.Stat("/usr/bin/sudo"); !r.can.Owners || r.Image == "" && noSudo != nil {
			t.Skip("sudo needs a worker that is root, and with no image the host's own")
		}
		check{stdout: "root user\nuser\n0 kept in\n3\n"}.verify(t, n.run(t, bash(`
echo $(stat -c %U /usr/bin/env ~); touch /usr/bin/mine 2>/dev/null || id -un
echo in | WORD=kept sudo sh -c 'touch /usr/bin/mine; echo $(id -u) $WORD $(cat)'; sudo sh -c 'exit 3'; echo $?`)))
	})
	r.checkAll(t, check{
		name: "CannotForgeAVerdict", status: schema.StatusError, also: exitsWith(4),
		request: asRoot(python(`
import glob, os
for target in [63, *glob.glob("/proc/*/fd/63"), *(f"/proc/1/fd/{n}" for n in range(32))]:
    try:
        fd = target if target == 63 else os.open(target, os.O_WRONLY | os.O_NONBLOCK)
        if not any(os.path.sameopenfile(fd, own) for own in (1, 2)):  # gVisor shows it the agent's ends of those
            os.write(fd, b"d\0\0\0\x010")
    except OSError: pass
os._exit(4)`)),
	})
	t.Run("NeedsConsent", r.rootNeedsConsent)
	t.Run("InstallsADebianPackage", r.installsAPackage)
}

func (r rig) rootNeedsConsent(t *testing.T) {
	s, err := r.engine.Open(t.Context(), schema.SessionRequest{}, nil, false)
	must(t, err)
	defer s.Close()
	_, err = s.Exec(t.Context(), asRoot(bash("true")), nil)
	refused(t, "cell", err, schema.CodeForbidden)
	_, err = s.Start(t.Context(), session.Command{Argv: []string{"true"}, User: schema.Root})
	refused(t, "command", err, schema.CodeForbidden)
	refused(t, "file call", s.As(schema.Root).Mkdir(t.Context(), "/new"), schema.CodeForbidden)
	notebook{s, r}.checkAll(t,
		check{name: "SudoFromAFork", request: python("import os; print(os.system('sudo -n id 2>/dev/null') != 0)"), stdout: "True\n"},
		check{name: "SudoFromACommand", request: bash("sudo -n id 2>/dev/null || grep CapBnd /proc/self/status"), stdout: "CapBnd:\t0000000000000000\n"},
	)
}

func (r rig) installsAPackage(t *testing.T) {
	if !r.can.Owners || r.Image == "" {
		t.Skip("apt-get needs an image, and a worker that is root")
	}
	repository := httptest.NewServer(http.FileServer(http.Dir(debianRepository(t))))
	defer repository.Close()
	network := r.network(t, fmt.Sprintf("allow = [%q]\nenv = { REPOSITORY = %q }", repository.Listener.Addr(), repository.URL), "")
	s, err := r.engine.Open(t.Context(), schema.SessionRequest{}, network.Network, true)
	must(t, err)
	defer s.Close()
	result := notebook{s, r}.run(t, limited(bash(`set -e
sudo rm -f /etc/apt/sources.list.d/*
echo "deb [trusted=yes] $REPOSITORY ./" | sudo tee /etc/apt/sources.list >/dev/null
sudo apt-get update >&2
sudo apt-get install -y greeter >&2
greet; stat -c %U /var/lib/greeter`), schema.Limits{TimeoutMS: 120_000}))
	check{stdout: "hello\ngreeter\n", stderr: "Setting up greeter"}.verify(t, result)
}

// debianRepository returns a folder with one package, which adds a program and an account.
func debianRepository(t *testing.T) string {
	const control = "Package: greeter\nVersion: 1\nArchitecture: all\nMaintainer: Sandfleet\nDescription: greets\n"
	dir, source := t.TempDir(), t.TempDir()
	for name, text := range map[string]string{
		"DEBIAN/control":  control,
		"DEBIAN/postinst": "#!/bin/sh\nset -e\nuseradd --system greeter\ninstall -d -o greeter /var/lib/greeter\n",
		"usr/bin/greet":   "#!/bin/sh\necho hello\n",
	} {
		must(t, os.MkdirAll(source+"/"+name[:strings.LastIndexByte(name, '/')], 0o755))
		must(t, os.WriteFile(source+"/"+name, []byte(text), 0o755))
	}
	must(t, os.Chmod(source, 0o755))
	if output, err := exec.Command("dpkg-deb", "--root-owner-group", "-Zgzip", "--build", source, dir+"/greeter.deb").CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, output)
	}
	deb, err := os.ReadFile(dir + "/greeter.deb")
	must(t, err)
	must(t, os.WriteFile(dir+"/Packages", fmt.Appendf(nil, "%sFilename: greeter.deb\nSize: %d\nSHA256: %x\n", control, len(deb), sha256.Sum256(deb)), 0o644))
	return dir
}
