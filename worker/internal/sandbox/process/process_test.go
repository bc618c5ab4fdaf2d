package process

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/hashicorp/go-hclog"

	"github.com/sandfleet/sandfleet/internal/hosttest"
	"github.com/sandfleet/sandfleet/schema"
	"github.com/sandfleet/sandfleet/worker/internal/engine"
	"github.com/sandfleet/sandfleet/worker/internal/sandbox"
	"github.com/sandfleet/sandfleet/worker/internal/sandbox/sandboxtest"
)

func TestConformanceOnAnImage(t *testing.T) {
	sandboxtest.Run(t, sandboxtest.Subject{Name: "process (image)", Image: "data", Isolation: "namespaces", Open: Open})
}

func TestConformanceOnTheHost(t *testing.T) {
	name, long := "process (host)", []string{"Snapshots"} // Root takes them on an image too.
	if os.Geteuid() != 0 {
		name, long = "process (ordinary user)", nil
	}
	sandboxtest.Need(t, name, exec.Command("/usr/bin/python3", "-c", "import pandas, matplotlib").Run())
	host, err := HostImage(t.Context(), Options{})
	check(t, err)
	sandboxtest.Run(t, sandboxtest.Subject{Name: name, Host: host, Isolation: "namespaces", Open: Open, Brief: true, AlsoLong: long})
}

func TestLanguagesOnAnImage(t *testing.T) {
	sandboxtest.RunLanguages(t, sandboxtest.Subject{Name: "process (image)", Isolation: "namespaces", Open: Open})
}

func TestLanguagesOnTheHost(t *testing.T) {
	host, err := HostImage(t.Context(), Options{Log: hclog.New(&hclog.LoggerOptions{Output: t.Output()})})
	check(t, err)
	sandboxtest.RunLanguages(t, sandboxtest.Subject{Name: "process (host)", Host: host, Isolation: "namespaces", Open: Open})
}

func TestCachedImages(t *testing.T) { sandboxtest.RunCached(t, withoutImage) }

func BenchmarkFirstJob(b *testing.B) { sandboxtest.FirstJob(b, withoutImage) }

var withoutImage = sandboxtest.Subject{Name: "process (cached)", Isolation: "namespaces", Open: Open}

// The same suite again, in a copy of this binary that has no rights and no cgroup.
func TestConformanceForAnOrdinaryUser(t *testing.T) {
	if os.Geteuid() != 0 {
		t.Skip("the other tests already run as one")
	}
	dir, err := os.MkdirTemp("", "ordinary")
	check(t, err)
	defer os.RemoveAll(dir)
	check(t, os.Chmod(dir, 0o777))
	binary, err := os.ReadFile("/proc/self/exe")
	check(t, err)
	check(t, os.WriteFile(dir+"/test", binary, 0o755))

	cmd := exec.CommandContext(t.Context(), dir+"/test", "-test.run=^(TestConformanceOnTheHost|TestCachedImages)$", fmt.Sprint("-test.short=", testing.Short()))
	cmd.Dir, cmd.Env = dir, append(os.Environ(), "HOME="+dir, "TMPDIR="+dir)
	cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: 65534, Gid: 65534}}
	if output, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func start(t testing.TB, options Options) *engine.Engine {
	return engineOf(t, openIn(t, t.TempDir()), options)
}

func engineOf(t testing.TB, driver sandbox.Driver, options Options) *engine.Engine {
	image, err := HostImage(t.Context(), options)
	check(t, err)
	e := engine.New(driver, image, 2, hclog.NewNullLogger())
	t.Cleanup(e.Close)
	return e
}

func run(t *testing.T, e *engine.Engine, code string) string {
	t.Helper()
	result, err := e.Run(t.Context(), engine.Job{Request: schema.Request{Code: code}})
	check(t, err)
	return result.Stdout + result.Stderr
}

func TestLiveSandboxesHaveDifferentUIDs(t *testing.T) {
	if os.Geteuid() != 0 {
		t.Skip("only root has uids to give")
	}
	seen := map[string]bool{}
	for _, e := range []*engine.Engine{start(t, Options{}), start(t, Options{})} {
		for range 2 {
			// A job lasts while the next is made, and a session until the end.
			seen[run(t, e, "import os; print(os.getuid())")] = true
			s, err := e.Open(t.Context(), schema.SessionRequest{}, nil, false)
			check(t, err)
			defer s.Close()
		}
	}
	sessions, _ := filepath.Glob("/proc/[0-9]*/uid_map")
	for _, file := range sessions {
		if mapping, _ := os.ReadFile(file); strings.HasSuffix(string(mapping), " 65535\n") && isChild(filepath.Dir(file)) {
			seen[string(mapping)] = true
		}
	}
	if len(seen) < 8 {
		t.Errorf("four jobs and four sessions have the ids %v", seen)
	}
}

// Only a sandbox's first fork fetches pages, so a job's second case shows what the first was spared.
func TestTheNextSandboxInLineHasTakenItsPageFaults(t *testing.T) {
	if os.Geteuid() != 0 {
		t.Skip("only a sandbox with a cgroup fetches pages")
	}
	const code = `from resource import getrusage
before = getrusage(0).ru_minflt
import pandas
pandas.DataFrame({"a": [1, 2], "b": ["x", "y"]}).groupby("b").sum()
print(getrusage(0).ru_minflt - before, end="")`
	result, err := start(t, Options{}).Run(t.Context(), engine.Job{Request: schema.Request{Code: code, Cases: make([]schema.Case, 2)}})
	check(t, err)
	fetched, err1 := strconv.Atoi(result.Cases[0].Stdout)
	plain, err2 := strconv.Atoi(result.Cases[1].Stdout)
	if err1 != nil || err2 != nil || fetched > plain/2 {
		t.Errorf("%d faults with fetched pages and %d without: %+v", fetched, plain, result.Cases)
	}
}

func isChild(dir string) bool {
	status, _ := os.ReadFile(dir + "/status")
	return strings.Contains(string(status), fmt.Sprintf("\nPPid:\t%d\n", os.Getpid()))
}

func TestHostRuntimesFindTheirSettings(t *testing.T) {
	if _, err := os.Stat("/usr/bin/javac"); err != nil {
		hosttest.Need(t, err)
	}
	e := start(t, Options{})
	for _, disk := range []bool{false, true} {
		result, err := e.Run(t.Context(), engine.Job{Request: schema.Request{
			Language: schema.Bash, Code: "/usr/bin/javac A.java && /usr/bin/java A", Disk: disk, Limits: schema.Limits{TimeoutMS: 120_000, MemoryMB: 1024},
			Files: []schema.InputFile{{Path: "A.java", Text: `class A { public static void main(String[] a) throws Exception {
				System.out.println(java.security.MessageDigest.getInstance("SHA-256").digest().length); } }`}},
		}})
		if err != nil || result.Stdout != "32\n" {
			t.Errorf("with disk %t: got %q, %v", disk, result.Stdout+result.Stderr, err)
		}
	}
}

// /root itself is there if a toolchain is, as rustup's may be.
func TestHostShowsOnlyItsRuntime(t *testing.T) {
	got := run(t, start(t, Options{}), `import os
print([p for p in ("/root/.profile", "/root/.cache", "/var/lib", "/sys", "/etc/shadow", "/etc/ssh") if os.path.exists(p)], os.listdir("/home"))`)
	if got != "[] ['user']\n" {
		t.Error(got)
	}
}

func TestPythonOfAVirtualEnvironment(t *testing.T) {
	dir := t.TempDir()
	check(t, exec.Command("/usr/bin/python3", "-m", "venv", "--without-pip", dir+"/env").Run())
	packages, _ := filepath.Glob(dir + "/env/lib/*/site-packages")
	check(t, os.WriteFile(packages[0]+"/extra.py", []byte("N = 5"), 0o644))
	check(t, os.WriteFile(dir+"/private", nil, 0o644))
	got := run(t, start(t, Options{Python: dir + "/env/bin/python"}), "import extra, os, sys; print(extra.N, os.listdir(sys.prefix + '/..'))")
	if got != "5 ['env']\n" {
		t.Error(got)
	}
}

func TestJobsGoOnAfterTheForkServerDies(t *testing.T) {
	e := start(t, Options{})
	check(t, e.Ready(t.Context()))
	children, _ := filepath.Glob("/proc/self/task/*/children")
	killed := 0
	for _, list := range children {
		pids, _ := os.ReadFile(list)
		for pid := range strings.FieldsSeq(string(pids)) {
			check(t, exec.Command("kill", "-9", pid).Run())
			killed++
		}
	}
	if killed == 0 {
		t.Skip("this kernel does not list children")
	}
	// A job that meets the death head-on is a platform fault, and is run again.
	for range 5 {
		result, err := e.Run(t.Context(), engine.Job{Request: schema.Request{Code: "print('again')"}})
		if err == nil {
			if result.Stdout != "again\n" {
				t.Errorf("the program got the blame: %+v", result)
			}
			return
		}
	}
	t.Error("the tier did not recover")
}

func TestProbeNamesAMissingInterpreter(t *testing.T) {
	probe := Probe(t.Context(), Options{Python: "/no/such/python"})
	if probe.Usable || !strings.Contains(probe.Reason, "/no/such/python") || !strings.Contains(probe.Fix, "--python") {
		t.Errorf("%+v", probe)
	}
}
