package container

import (
	"bufio"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/sandfleet/sandfleet/internal/hosttest"
	"github.com/sandfleet/sandfleet/schema"
	"github.com/sandfleet/sandfleet/worker/internal/agentclient"
	pb "github.com/sandfleet/sandfleet/worker/internal/agentproto"
	"github.com/sandfleet/sandfleet/worker/internal/forkserver"
	"github.com/sandfleet/sandfleet/worker/internal/sandbox"
	"github.com/sandfleet/sandfleet/worker/internal/selfexe"
)

func init() { selfexe.Register("doomed-worker", doomedWorker) }

// doomedWorker holds busy containers until it is killed. Its arguments are its
// folder, containerd's socket and the runtime.
func doomedWorker() error {
	ctx := context.Background()
	o, err := load(ctx, os.Args[1], Options{Socket: os.Args[2], Runtime: os.Args[3]})
	if err != nil {
		return err
	}
	for n, disk := range []bool{false, true, false} {
		if i, _ := o.load(ctx, o.image); n == 2 {
			_ = o.takeCheckpoint(ctx, i, o.specOf(forkserver.Plain)) // where that works, the last is a copy
		}
		_, client, err := o.connect(ctx, disk)
		if err == nil {
			_, err = client.Start(ctx, &pb.Program{Mode: pb.Program_COMMAND, Args: []string{"sleep", "300"}}, "", nil)
		}
		if err != nil {
			return err
		}
	}
	fmt.Println(o.run.name)
	time.Sleep(5 * time.Minute)
	return o.Close()
}

// opened is a driver that has loaded the base image.
type opened struct {
	*driver
	image *sandbox.Image
}

func load(ctx context.Context, dir string, options Options) (opened, error) {
	image, err := sandbox.OpenImage(ctx, "base")
	if err != nil {
		return opened{}, err
	}
	d, err := Open(ctx, sandbox.Config{Dir: dir, Log: hclog.New(&hclog.LoggerOptions{Level: hclog.Warn})}, options)
	if err != nil {
		return opened{}, err
	}
	return opened{d.(*driver), image}, d.Load(ctx, image)
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func open(t testing.TB, options Options) opened {
	t.Helper()
	_, err := inspect(options)
	hosttest.Need(t, err)
	_, err = sandbox.OpenImage(t.Context(), "base")
	hosttest.Need(t, err)
	o, err := load(t.Context(), t.TempDir(), options)
	if o.driver != nil {
		t.Cleanup(func() { check(t, o.Close()) })
	}
	check(t, err)
	return o
}

func (o opened) connect(ctx context.Context, disk bool) (sandbox.Sandbox, *agentclient.Client, error) {
	spec := sandbox.Spec{Image: o.image, Template: forkserver.Plain, Disk: disk}
	spec.Size = o.Size(spec, schema.DefaultLimits())
	made, err := o.Create(ctx, spec)
	if err != nil {
		return nil, nil, err
	}
	client, err := agentclient.Connect(ctx, made.Dial)
	return made, client, err
}

func newSandbox(t testing.TB, from opened) (sandbox.Sandbox, *agentclient.Client) {
	t.Helper()
	made, client, err := from.connect(t.Context(), false)
	check(t, err)
	t.Cleanup(func() {
		client.Close()
		check(t, made.Destroy())
	})
	return made, client
}

func python(t testing.TB, client *agentclient.Client, code string) string {
	t.Helper()
	process, err := client.Start(t.Context(), &pb.Program{Language: string(schema.Python)}, code, nil)
	check(t, err)
	var printed transcript
	_, err = process.Wait(t.Context(), &printed)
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

// traces lists all that the host still has of a run folder.
func traces(name string) (found []string) {
	digits := strings.TrimPrefix(name, runPrefix)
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
	folders, _ := filepath.Glob(filepath.Join(runDir, name))
	return append(found, folders...)
}

func loopsUnder(dir string) bool {
	loops, _ := filepath.Glob("/sys/block/loop*/loop/backing_file")
	return slices.ContainsFunc(loops, func(loop string) bool {
		file, _ := os.ReadFile(loop)
		return strings.Contains(string(file), dir)
	})
}

func TestAKilledWorkerLeavesNothingRunningAndTheNextSweeps(t *testing.T) {
	for _, daemon := range []string{"private", "shared", "gvisor"} {
		t.Run(daemon, func(t *testing.T) {
			bystander, options := open(t, Options{}), Options{}
			_, survivor := newSandbox(t, bystander)
			if daemon == "shared" {
				options.Socket = bystander.run.path(socketName)
			}
			if daemon == "gvisor" {
				options.Runtime = daemon
				_, err := inspect(options)
				hosttest.Need(t, err)
			}
			dir := t.TempDir()
			worker := exec.CommandContext(t.Context(), "/proc/self/exe", dir, options.Socket, options.Runtime)
			worker.Env, worker.Stderr = append(os.Environ(), selfexe.RoleVariable+"=doomed-worker"), os.Stderr
			out, err := worker.StdoutPipe()
			check(t, err)
			check(t, worker.Start())
			name, err := bufio.NewReader(out).ReadString('\n')
			check(t, err)
			name = strings.TrimSpace(name)

			inside := func() []int { return processes("cgroup", "sandfleet."+strings.TrimPrefix(name, runPrefix)) }
			if len(inside()) == 0 {
				t.Error("the worker has no container")
			}
			if !loopsUnder(dir) {
				t.Error("the worker has no loop device")
			}
			check(t, worker.Process.Kill())
			_ = worker.Wait()
			eventually(t, "the container has ended", func() bool { return len(inside()) == 0 })

			open(t, options)
			eventually(t, "the sweep has left nothing", func() bool { return len(traces(name)) == 0 && !loopsUnder(dir) })
			if got := python(t, survivor, "print(1)"); got != "1\n" {
				t.Errorf("another worker's container printed %q", got)
			}
		})
	}
}

func TestCloseLeavesNothingOfThePrivateDaemon(t *testing.T) {
	opened := open(t, Options{})
	made, _ := newSandbox(t, opened)
	if len(traces(opened.run.name)) == 0 {
		t.Fatal("an open tier has no traces, so this test cannot see any")
	}
	check(t, made.Destroy())
	check(t, opened.Close())
	if left, _ := os.ReadDir(opened.Dir); len(left) > 0 || len(traces(opened.run.name)) > 0 {
		t.Errorf("left: %v, %v", left, traces(opened.run.name))
	}
}

func TestSandboxesOutliveACrashOfContainerd(t *testing.T) {
	opened := open(t, Options{})
	_, before := newSandbox(t, opened)
	daemons := processes("cmdline", opened.run.path("config.toml"))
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
