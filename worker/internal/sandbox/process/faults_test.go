package process

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/hashicorp/go-hclog"
	"golang.org/x/sys/unix"

	"github.com/sandfleet/sandfleet/internal/hosttest"
	"github.com/sandfleet/sandfleet/schema"
	"github.com/sandfleet/sandfleet/worker/internal/engine"
	"github.com/sandfleet/sandfleet/worker/internal/meter"
	"github.com/sandfleet/sandfleet/worker/internal/proc"
	"github.com/sandfleet/sandfleet/worker/internal/sandbox"
)

func TestTheSandboxThatFillsTheHostIsEnded(t *testing.T) {
	dir := t.TempDir()
	hosttest.Need(t, unix.Mount("tmpfs", dir, "tmpfs", 0, "size=512m"))
	t.Cleanup(func() { check(t, unix.Unmount(dir, unix.MNT_DETACH)) })
	driver := openIn(t, dir)
	if !driver.Capabilities().RealDisk {
		hosttest.Need(t, errors.New("no loop device"))
	}
	e := engineOf(t, driver, Options{})
	bash := func(code string) schema.Request {
		return schema.Request{Language: schema.Bash, Code: code, Limits: schema.Limits{TimeoutMS: 120_000}}
	}
	neighbour, err := e.Open(t.Context(), schema.SessionRequest{}, nil, false)
	check(t, err)
	defer neighbour.Close()
	expect := func(code, stdout string) {
		t.Helper()
		if result, err := neighbour.Exec(t.Context(), bash(code), nil); err != nil || result.Stdout != stdout {
			t.Fatalf("%s: %+v, %v", code, result, err)
		}
	}
	// Only because deleted files give their room back does this fit.
	expect("for d in {1..8}; do mkdir $d; dd if=/dev/zero of=$d/f bs=1M count=64 oflag=direct && rm $d/f; done; echo kept | tee file", "kept\n")

	const fill = "for f in {1..200}; do dd if=/dev/zero of=$f bs=4M count=1 oflag=direct; done; sleep 9999"
	job := bash(fill)
	job.Disk = true
	result, err := e.Run(t.Context(), engine.Job{Request: job})
	if err != nil || result.Status != schema.StatusError || !strings.Contains(result.Reason, "had the most") {
		t.Errorf("a job: %+v, %v", result, err)
	}
	s, err := e.Open(t.Context(), schema.SessionRequest{}, nil, false)
	check(t, err)
	defer s.Close()
	if _, err := s.Exec(t.Context(), bash(fill), nil); err == nil || !strings.Contains(err.Error(), "had the most") {
		t.Errorf("a cell: %v", err)
	}
	<-s.Done()
	expect("dd if=file iflag=direct status=none", "kept\n")
}

func TestAnAgentThatCannotStartIsReaped(t *testing.T) {
	if os.Geteuid() != 0 {
		t.Skip("only root starts agents through another process")
	}
	dir := t.TempDir()
	e := engineOf(t, openIn(t, dir), Options{})
	binaries, _ := filepath.Glob(dir + "/platform/binary/*")
	for _, binary := range binaries {
		check(t, os.Remove(binary))
	}
	_, err := e.Run(t.Context(), engine.Job{Request: schema.Request{Code: "pass", Disk: true}})
	if err == nil || !strings.Contains(err.Error(), "start this program in new namespaces") {
		t.Errorf("got %v", err)
	}
	e.Close()
	for _, task := range proc.Tasks("") {
		if task.Parent == os.Getpid() && task.Zombie {
			t.Errorf("process %d is a zombie", task.PID)
		}
	}
}

// firstProcesses returns the process 1 of each plain sandbox, which is a child of the fork server in a pid namespace beneath it.
func firstProcesses() (pids []int) {
	tasks := proc.Tasks("")
	for _, task := range tasks {
		ours := slices.ContainsFunc(tasks, func(server proc.Task) bool { return server.PID == task.Parent && server.Parent == os.Getpid() })
		if status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", task.PID)); ours && strings.Contains(string(status), "\t1\nNSpgid:") {
			pids = append(pids, task.PID)
		}
	}
	return pids
}

func TestADeadFirstProcessIsThePlatformsFault(t *testing.T) {
	kill := func(t *testing.T) {
		for _, pid := range firstProcesses() {
			_ = unix.Kill(pid, unix.SIGKILL) // its sandbox may have been destroyed
			if fd, err := unix.PidfdOpen(pid, 0); err == nil {
				for err = unix.EINTR; errors.Is(err, unix.EINTR); {
					_, err = unix.Poll([]unix.PollFd{{Fd: int32(fd), Events: unix.POLLIN}}, -1)
				}
				check(t, errors.Join(err, unix.Close(fd)))
			}
		}
	}
	request := schema.Request{Code: "import time; print(flush=True); time.sleep(9999)"}
	for name, job := range map[string]engine.Job{
		"before the program": {Request: request, Starting: func() error { kill(t); return nil }},
		"while it runs":      {Request: request, Emit: func(schema.Event) { kill(t) }},
	} {
		t.Run(name, func(t *testing.T) {
			if result, err := start(t, Options{}).Run(t.Context(), job); err == nil {
				t.Errorf("the program got the blame: %+v", result)
			}
		})
	}
}

// blinded is a driver whose meters fail at their second reading alone.
type blinded struct{ sandbox.Driver }

type blindSandbox struct {
	sandbox.Sandbox
	readings chan error
}

func (d blinded) Create(ctx context.Context, spec sandbox.Spec) (sandbox.Sandbox, error) {
	made, err := d.Driver.Create(ctx, spec)
	s := blindSandbox{made, make(chan error, 2)}
	s.readings <- nil
	s.readings <- unix.EMFILE
	close(s.readings)
	return s, err
}

func (s blindSandbox) Meter() meter.Meter                         { return s }
func (s blindSandbox) Limit(context.Context, schema.Limits) error { return nil }
func (s blindSandbox) Count(context.Context) (meter.Counters, error) {
	return meter.Counters{}, <-s.readings
}

func TestAProgramThatCannotBeMeteredIsStopped(t *testing.T) {
	e := engineOf(t, blinded{openIn(t, t.TempDir())}, Options{})
	if result, err := e.Run(t.Context(), engine.Job{Request: schema.Request{Code: "import time; time.sleep(9999)"}}); !errors.Is(err, unix.EMFILE) {
		t.Errorf("%+v, %v", result, err)
	}
}

func openIn(t testing.TB, dir string) sandbox.Driver {
	driver, err := Open(t.Context(), sandbox.Config{Dir: dir, Log: hclog.NewNullLogger()})
	check(t, err)
	t.Cleanup(func() { check(t, driver.Close()) })
	return driver
}
