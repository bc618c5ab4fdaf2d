package microvm

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/hashicorp/go-hclog"
	"golang.org/x/sys/unix"

	"github.com/sandfleet/sandfleet/internal/hosttest"
	"github.com/sandfleet/sandfleet/schema"
	"github.com/sandfleet/sandfleet/vmimages"
	"github.com/sandfleet/sandfleet/vmimages/guestos"
	"github.com/sandfleet/sandfleet/worker/internal/engine"
	"github.com/sandfleet/sandfleet/worker/internal/forkserver"
	"github.com/sandfleet/sandfleet/worker/internal/sandbox"
	"github.com/sandfleet/sandfleet/worker/internal/sandbox/sandboxtest"
)

func TestConformance(t *testing.T) { sandboxtest.Run(t, subject(t)) }

func TestLanguages(t *testing.T) { sandboxtest.RunLanguages(t, subject(t)) }

func TestCachedImages(t *testing.T) {
	s := subject(t)
	installed, err := vmimages.OpenStore()
	must(t, err)
	kernel, err := guestos.OpenKernel(t.Context(), installed)
	must(t, err)
	// This store has only the kernel, which saves downloading it again.
	store := t.TempDir()
	t.Setenv(vmimages.StoreEnv, store)
	derived, dir := filepath.Join(store, "derived"), filepath.Dir(kernel.Path)
	must(t, errors.Join(os.Mkdir(derived, 0o755), os.Symlink(dir, filepath.Join(derived, filepath.Base(dir)))))
	sandboxtest.RunCached(t, s)
	if stored, err := os.ReadDir(derived); err != nil || len(stored) != 1 {
		t.Errorf("the store has %v: %v", stored, err)
	}
}

func subject(t *testing.T) sandboxtest.Subject {
	name := "microvm (" + *vmmFlag + ")"
	sandboxtest.Need(t, name, missing(t))
	slow := int64(10)
	if *vmmFlag == Firecracker {
		slow = map[bool]int64{false: 1, true: 30}[hostIsEmulated()]
	}
	return sandboxtest.Subject{
		Name: name, Image: "data", Isolation: *vmmFlag, Slow: slow, Brief: true, AlsoLong: []string{"Egress"},
		Open: func(ctx context.Context, config sandbox.Config) (sandbox.Driver, error) {
			return Open(ctx, config, Options{VMM: *vmmFlag})
		},
	}
}

func TestProbeBoots(t *testing.T) {
	hosttest.Need(t, missing(t))
	if probe := Probe(t.Context(), Options{VMM: *vmmFlag}); !probe.Usable {
		t.Fatalf("%s: %s", probe.Reason, probe.Fix)
	}
}

func TestSnapshotOutlivesItsWorker(t *testing.T) {
	first, _ := openTier(t, configure(t))
	must(t, first.Close())
	var log strings.Builder
	config := configure(t)
	config.Log = hclog.New(&hclog.LoggerOptions{Output: &log})
	second, _ := openTier(t, config)
	must(t, second.Close())
	if strings.Contains(log.String(), "booting") {
		t.Errorf("the second worker booted a guest:\n%s", &log)
	}
}

func TestGuest(t *testing.T) {
	config := configure(t)
	tier, _ := openTier(t, config)
	e := engine.New(tier, tier.image, 1, config.Log)
	defer func() { e.Close(); must(t, tier.Close()) }()

	t.Run("copies draw different bytes from the kernel", func(t *testing.T) {
		const code = "import os; print(os.urandom(16).hex())"
		if a, b := run(t, e, code, schema.Limits{}), run(t, e, code, schema.Limits{}); len(a.Stdout) != 33 || a.Stdout == b.Stdout {
			t.Errorf("got %q and %q", a.Stdout, b.Stdout)
		}
	})
	t.Run("has a kernel of its own and no network device", func(t *testing.T) {
		got := run(t, e, "import os, socket; print(os.uname().release, socket.if_nameindex())", schema.Limits{})
		if want := tier.kernel.Release + " [(1, 'lo')]\n"; got.Stdout != want {
			t.Errorf("got %q, want %q", got.Stdout+got.Stderr, want)
		}
	})
	t.Run("gets Firecracker's own kernel arguments", func(t *testing.T) {
		if *vmmFlag != Firecracker {
			t.Skip("QEMU adds none")
		}
		got := run(t, e, "print(open('/proc/cmdline').read())", schema.Limits{})
		if kernels, _, _ := strings.Cut(got.Stdout, " -- "); !strings.Contains(kernels, " pci=off") {
			t.Errorf("got %q", got.Stdout+got.Stderr)
		}
	})
	t.Run("a program at the top of its class meets its own limit first", func(t *testing.T) {
		hosttest.Long(t)
		if hostIsEmulated() {
			t.Skip("filling the memory is too slow in the emulated KVM host; QEMU runs this on the same guest")
		}
		const code = "import pandas\nheld = b'x' * (480 << 20)\nprint('fits')\nmore = b'x' * (64 << 20)"
		got := run(t, e, code, schema.Limits{MemoryMB: smallestClassMB})
		if got.Stdout != "fits\n" || got.Status != schema.StatusMemoryLimit {
			t.Errorf("got %s, %q", got.Status, got.Stdout+got.Stderr)
		}
	})
}

func TestVMMIsConfined(t *testing.T) {
	tier, pids := openTier(t, configure(t))
	t.Cleanup(func() { must(t, tier.Close()) })
	create(t, tier, forkserver.Plain)
	create(t, tier, forkserver.Plain)
	first, second := <-pids, <-pids
	if groups := proc(t, first, "cgroup"); tier.cgroups != nil && !strings.Contains(groups, "/sandfleet-vm-") {
		t.Errorf("the VMM is in the worker's cgroup:\n%s", groups)
	}
	if *vmmFlag != Firecracker {
		return
	}
	status := proc(t, first, "status")
	if uid := field(t, status, "Uid:"); uid < firstJailUID || uid == field(t, proc(t, second, "status"), "Uid:") || field(t, status, "CapEff:") != 0 {
		t.Errorf("the VMM lacks an unprivileged uid of its own:\n%s", status)
	}
	for _, kind := range []string{"net", "mnt", "ipc"} {
		ours, _ := os.Readlink("/proc/self/ns/" + kind)
		if theirs, err := os.Readlink(fmt.Sprintf("/proc/%d/ns/%s", first, kind)); err != nil || theirs == ours {
			t.Errorf("the VMM shares the worker's %s namespace (%v)", kind, err)
		}
	}
	for line := range strings.Lines(proc(t, first, "mountinfo")) {
		if mount := strings.Fields(line); mount[4] != "/" && !strings.HasPrefix(mount[5], "ro") {
			t.Errorf("the VMM can write to %s", mount[4])
		}
	}
	if jails, err := os.ReadDir(tier.jailDir()); err != nil || len(jails) > 0 {
		t.Errorf("the host can see the jail: %v, %v", jails, err)
	}
}

const doomedVariable = "SANDFLEET_TEST_DOOMED_DIR"

// beDoomedWorker prints the pid of a VMM, and waits to be killed.
func beDoomedWorker(t *testing.T, dir string) {
	config := configure(t)
	must(t, os.RemoveAll(filepath.Dir(config.Dir))) // no clean-up will run
	config.Dir, config.Log = dir, hclog.NewNullLogger()
	tier, pids := openTier(t, config)
	create(t, tier, forkserver.Plain)
	fmt.Println(<-pids)
	_, _ = io.Copy(io.Discard, os.Stdin)
}

func TestKilledWorkerLeavesNothing(t *testing.T) {
	if dir := os.Getenv(doomedVariable); dir != "" {
		beDoomedWorker(t, dir)
		return
	}
	config := configure(t)
	worker := exec.CommandContext(t.Context(), os.Args[0], "-test.run", "^"+t.Name()+"$", "-vmm", *vmmFlag)
	worker.Env = append(os.Environ(), doomedVariable+"="+config.Dir)
	_, err := worker.StdinPipe()
	must(t, err)
	stdout, err := worker.StdoutPipe()
	must(t, err)
	must(t, worker.Start())
	var pid int
	_, err = fmt.Fscanln(bufio.NewReader(stdout), &pid)
	must(t, err)
	vmm, err := unix.PidfdOpen(pid, 0)
	must(t, err)
	defer unix.Close(vmm)

	must(t, worker.Process.Kill())
	_ = worker.Wait()
	ended, err := 0, error(unix.EINTR)
	for errors.Is(err, unix.EINTR) {
		ended, err = unix.Poll([]unix.PollFd{{Fd: int32(vmm), Events: unix.POLLIN}}, 60_000)
	}
	if ended != 1 {
		t.Errorf("the VMM outlived its worker (%v)", err)
	}
	// The dead worker's cgroup has the same name, so only a sweep lets it be made again.
	next, _ := openTier(t, config)
	if next.cgroups == nil && os.Geteuid() == 0 {
		t.Error("the next worker could not make its cgroup")
	}
	must(t, next.Close())
}
