package container

import (
	"bufio"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/sandfleet/sandfleet/internal/hosttest"
	"github.com/sandfleet/sandfleet/schema"
	"github.com/sandfleet/sandfleet/worker/internal/guest"
	"github.com/sandfleet/sandfleet/worker/internal/sandbox"
	"github.com/sandfleet/sandfleet/worker/internal/selfexe"
)

func init() { selfexe.Register("doomed-worker", doomedWorker) }

// doomedWorker holds a busy container until it is killed. Its arguments are its
// folder and containerd's socket.
func doomedWorker() error {
	ctx := context.Background()
	config, err := sandbox.NewConfig(ctx, "base", os.Args[1], hclog.NewNullLogger())
	if err != nil {
		return err
	}
	opened, err := Open(ctx, config, Options{Socket: os.Args[2]})
	if err != nil {
		return err
	}
	_, client, err := connectTo(ctx, opened)
	if err != nil {
		return err
	}
	if _, err := client.Start(ctx, guest.Program{Mode: guest.Command, Args: []string{"sleep", "300"}}, "", nil); err != nil {
		return err
	}
	fmt.Println(opened.(*tier).lair.name)
	time.Sleep(5 * time.Minute)
	return opened.Close()
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func open(t testing.TB, options Options) *tier {
	t.Helper()
	_, err := inspect(options)
	hosttest.Need(t, err)
	config, err := sandbox.NewConfig(t.Context(), "base", t.TempDir(), hclog.NewNullLogger())
	hosttest.Need(t, err)
	opened, err := Open(t.Context(), config, options)
	check(t, err)
	t.Cleanup(func() { check(t, opened.Close()) })
	return opened.(*tier)
}

func connectTo(ctx context.Context, from sandbox.Tier) (sandbox.Sandbox, *guest.Client, error) {
	made, err := from.Create(ctx, sandbox.Size{}, guest.Plain)
	if err != nil {
		return made, nil, err
	}
	client, err := guest.NewClient(made.Conn)
	return made, client, err
}

func newSandbox(t testing.TB, from sandbox.Tier) (sandbox.Sandbox, *guest.Client) {
	t.Helper()
	made, client, err := connectTo(t.Context(), from)
	check(t, err)
	t.Cleanup(func() {
		client.Close()
		check(t, made.Destroy())
	})
	return made, client
}

func python(t testing.TB, client *guest.Client, code string) string {
	t.Helper()
	process, err := client.Start(t.Context(), guest.Program{Mode: guest.Script, Language: schema.Python}, code, nil)
	check(t, err)
	var printed transcript
	_, err = process.Wait(&printed)
	check(t, err)
	return printed.stdout.String() + printed.stderr.String()
}

func eventually(t *testing.T, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !done(); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("gave up waiting until " + what)
		}
	}
}

// processes returns the pids whose file under /proc has the text.
func processes(file, text string) (pids []int) {
	paths, _ := filepath.Glob("/proc/[0-9]*/" + file)
	for _, path := range paths {
		data, _ := os.ReadFile(path)
		stat, _ := os.ReadFile(filepath.Join(filepath.Dir(path), "stat"))
		if strings.Contains(string(data), text) && !strings.Contains(string(stat), ") Z ") {
			var pid int
			_, _ = fmt.Sscanf(path, "/proc/%d/", &pid)
			pids = append(pids, pid)
		}
	}
	return pids
}

// traces lists all that the host still has of a lair.
func traces(lair string) (found []string) {
	digits := strings.TrimPrefix(lair, lairPrefix)
	for _, file := range []string{"cgroup", "cmdline"} {
		for _, pid := range processes(file, digits) {
			found = append(found, fmt.Sprint("process ", pid))
		}
	}
	if mounts, _ := os.ReadFile("/proc/self/mounts"); strings.Contains(string(mounts), digits) {
		found = append(found, "mounts")
	}
	_ = filepath.WalkDir("/sys/fs/cgroup", func(path string, entry os.DirEntry, _ error) error {
		if strings.Contains(entry.Name(), digits) {
			found = append(found, path)
		}
		return nil
	})
	folders, _ := filepath.Glob(filepath.Join(runDir, lair))
	return append(found, folders...)
}

func TestAKilledWorkerLeavesNothingRunningAndTheNextSweeps(t *testing.T) {
	for _, daemon := range []string{"private", "shared"} {
		t.Run(daemon, func(t *testing.T) {
			bystander, options := open(t, Options{}), Options{}
			_, survivor := newSandbox(t, bystander)
			if daemon == "shared" {
				options.Socket = bystander.lair.path(socketName)
			}
			worker := exec.CommandContext(t.Context(), "/proc/self/exe", t.TempDir(), options.Socket)
			worker.Env, worker.Stderr = append(os.Environ(), selfexe.RoleVariable+"=doomed-worker"), os.Stderr
			out, err := worker.StdoutPipe()
			check(t, err)
			check(t, worker.Start())
			lair, err := bufio.NewReader(out).ReadString('\n')
			check(t, err)
			lair = strings.TrimSpace(lair)

			inside := func() []int { return processes("cgroup", "sandfleet."+strings.TrimPrefix(lair, lairPrefix)) }
			if len(inside()) == 0 {
				t.Error("the worker has no container")
			}
			check(t, worker.Process.Kill())
			_ = worker.Wait()
			eventually(t, "the container has ended", func() bool { return len(inside()) == 0 })

			open(t, options)
			eventually(t, "the sweep has left nothing", func() bool { return len(traces(lair)) == 0 })
			if got := python(t, survivor, "print(1)"); got != "1\n" {
				t.Errorf("another worker's container printed %q", got)
			}
		})
	}
}

func TestCloseLeavesNothingOfThePrivateDaemon(t *testing.T) {
	opened := open(t, Options{})
	made, _ := newSandbox(t, opened)
	if len(traces(opened.lair.name)) == 0 {
		t.Fatal("an open tier has no traces, so this test cannot see any")
	}
	check(t, made.Destroy())
	check(t, opened.Close())
	if left, _ := os.ReadDir(opened.Dir); len(left) > 0 || len(traces(opened.lair.name)) > 0 {
		t.Errorf("left: %v, %v", left, traces(opened.lair.name))
	}
}

func TestSandboxesOutliveACrashOfContainerd(t *testing.T) {
	opened := open(t, Options{})
	_, before := newSandbox(t, opened)
	daemons := processes("cmdline", opened.lair.path("config.toml"))
	if len(daemons) != 1 {
		t.Fatalf("found daemons %v", daemons)
	}
	check(t, syscall.Kill(daemons[0], syscall.SIGKILL))
	if got := python(t, before, "print(1)"); got != "1\n" {
		t.Errorf("the older container printed %q", got)
	}
	_, after := newSandbox(t, opened)
	if got := python(t, after, "print(2)"); got != "2\n" {
		t.Errorf("a new container printed %q", got)
	}
}

func TestEachContainerHasItsOwnUser(t *testing.T) {
	opened, seen := open(t, Options{}), map[string]bool{}
	for range 2 {
		_, client := newSandbox(t, opened)
		got := python(t, client, "import grp, os, pwd; print(pwd.getpwuid(os.getuid())[0], grp.getgrgid(os.getgid())[0], os.getuid())")
		if !strings.HasPrefix(got, "user user 21") || seen[got] {
			t.Errorf("got %q after %v", got, seen)
		}
		seen[got] = true
	}
}

func TestProbeNamesABadSocket(t *testing.T) {
	_, err := inspect(Options{})
	hosttest.Need(t, err)
	socket := filepath.Join(t.TempDir(), "absent.sock")
	if probe := Probe(t.Context(), Options{Socket: socket}); probe.Usable || !strings.Contains(probe.Reason, socket) || probe.Fix == "" {
		t.Errorf("got %+v", probe)
	}
}

// BenchmarkLifetime is all that one job costs, most of it off the reply path.
func BenchmarkLifetime(b *testing.B) {
	opened := open(b, Options{})
	for b.Loop() {
		made, client, err := connectTo(b.Context(), opened)
		check(b, err)
		python(b, client, "print(1)")
		client.Close()
		check(b, made.Destroy())
	}
}
