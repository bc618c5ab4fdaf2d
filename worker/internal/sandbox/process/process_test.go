package process

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/hashicorp/go-hclog"

	"github.com/sandfleet/sandfleet/schema"
	"github.com/sandfleet/sandfleet/worker/internal/cgroup"
	"github.com/sandfleet/sandfleet/worker/internal/engine"
	"github.com/sandfleet/sandfleet/worker/internal/sandbox"
	"github.com/sandfleet/sandfleet/worker/internal/sandbox/sandboxtest"
)

func subject(name, image string) sandboxtest.Subject {
	tree, err := cgroup.Open("probe" + image)
	if err == nil {
		_ = tree.Close()
	}
	return sandboxtest.Subject{
		Name: name, Image: image, Isolation: "namespaces", NoCgroup: err != nil,
		Open: func(ctx context.Context, config sandbox.Config) (sandbox.Tier, error) {
			return Open(ctx, config, Options{})
		},
	}
}

func TestConformanceOnAnImage(t *testing.T) { sandboxtest.Run(t, subject("process (image)", "data")) }

func TestConformanceOnTheHost(t *testing.T) {
	name := "process (host)"
	if os.Geteuid() != 0 {
		name = "process (ordinary user)"
	}
	sandboxtest.Need(t, name, exec.Command("/usr/bin/python3", "-c", "import pandas, matplotlib").Run())
	sandboxtest.Run(t, subject(name, ""))
}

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

	cmd := exec.CommandContext(t.Context(), dir+"/test", "-test.run=^TestConformanceOnTheHost$")
	cmd.Dir, cmd.Env = dir, append(os.Environ(), "HOME="+dir, "TMPDIR="+dir)
	cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: 65534, Gid: 65534}}
	if output, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func start(t *testing.T, options Options) *engine.Engine {
	tier, err := Open(t.Context(), sandbox.Config{Log: hclog.NewNullLogger()}, options)
	check(t, err)
	e := engine.New(tier, 2, hclog.NewNullLogger())
	t.Cleanup(func() { check(t, e.Close()) })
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
			s, err := e.Open(t.Context(), schema.SessionRequest{}, nil, false)
			check(t, err)
			defer s.Close()
			result, err := s.Exec(t.Context(), schema.Request{Language: schema.Bash, Code: "id -u"}, nil)
			check(t, err)
			seen[result.Stdout] = true
		}
	}
	if len(seen) != 4 {
		t.Errorf("four sandboxes have the uids %v", seen)
	}
}

func TestHostShowsOnlyItsRuntime(t *testing.T) {
	got := run(t, start(t, Options{}), `import os
print([p for p in ("/root", "/var/lib", "/sys", "/etc/shadow", "/etc/ssh") if os.path.exists(p)], os.listdir("/home"))`)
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

func TestJobsGoOnAfterTheWardenDies(t *testing.T) {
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
