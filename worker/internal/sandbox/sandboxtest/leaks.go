package sandboxtest

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sandfleet/sandfleet/schema"
	"github.com/sandfleet/sandfleet/worker/internal/forkserver"
	"github.com/sandfleet/sandfleet/worker/internal/proc"
	"github.com/sandfleet/sandfleet/worker/internal/sandbox"
)

// inventory lists what this test process holds on the host.
type inventory struct {
	// held has processes, mounts, disks and descriptors.
	held []string
	// folders are those under the tier's own, such as jails.
	folders []string
	cgroups []string
}

func takeInventory(t *testing.T, dir string) (all inventory) {
	// Daemons that a tier starts must stay among this process's descendants.
	must(t, unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0))
	time.Sleep(time.Nanosecond) // a first timer opens the runtime's own descriptors
	own, _ := os.ReadFile("/proc/self/cgroup")
	for _, pid := range descendants() {
		name, _ := os.ReadFile(fmt.Sprintf("/proc/%d/comm", pid))
		all.held = append(all.held, fmt.Sprintf("process %d %s", pid, name))
		groups, _ := os.ReadFile(fmt.Sprintf("/proc/%d/cgroup", pid))
		for line := range strings.Lines(string(groups)) {
			// Under cgroup v1, a process that is ending shows the root.
			if fields := strings.SplitN(strings.TrimSpace(line), ":", 3); !strings.Contains(string(own), line) && fields[2] != "/" {
				all.cgroups = append(all.cgroups, filepath.Join("/sys/fs/cgroup", fields[1], fields[2]))
			}
		}
	}
	mounts, _ := os.ReadFile("/proc/self/mounts")
	for line := range strings.Lines(string(mounts)) {
		if strings.Contains(line, dir) {
			all.held = append(all.held, "mount "+line)
		}
	}
	loops, _ := filepath.Glob("/sys/block/loop*/loop/backing_file")
	for _, loop := range loops {
		if file, _ := os.ReadFile(loop); strings.Contains(string(file), dir) {
			all.held = append(all.held, "loop device "+string(file))
		}
	}
	disks, _ := filepath.Glob(dir + "/disks/*")
	all.held = append(all.held, disks...)
	fds, _ := filepath.Glob("/proc/self/fd/*")
	for _, fd := range fds {
		if target, err := os.Readlink(fd); err == nil {
			all.held = append(all.held, "descriptor "+filepath.Base(fd)+" "+target)
			if strings.HasPrefix(target, "/sys/fs/cgroup/") { // a tree of cgroups is locked while in use
				all.cgroups = append(all.cgroups, folders(target)...)
			}
		}
	}
	all.folders = folders(dir)
	return all
}

func folders(root string) (found []string) {
	_ = filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() {
			found = append(found, path)
		}
		return nil
	})
	return found
}

func descendants() []int {
	tasks, family := proc.Tasks(""), []int{os.Getpid()}
	for i := 0; i < len(family); i++ {
		for _, task := range tasks {
			if task.Parent == family[i] && !task.Zombie {
				family = append(family, task.PID)
			}
		}
	}
	return family[1:]
}

func added(before, after []string) string {
	after = slices.DeleteFunc(after, func(item string) bool { return slices.Contains(before, item) })
	if len(after) == 0 {
		return ""
	}
	return "left behind:\n" + strings.Join(after, "\n")
}

func (i inventory) all() []string { return slices.Concat(i.held, i.folders, i.cgroups) }

func expectClosed(t *testing.T, before inventory, cgroups []string, dir string) {
	eventually(t, func() string {
		after := takeInventory(t, dir)
		for _, group := range cgroups {
			if _, err := os.Stat(group); err == nil {
				after.held = append(after.held, "cgroup "+group)
			}
		}
		return added(before.held, after.held)
	})
}

var errInjected = errors.New("injected failure")

// faults records the steps of making a sandbox, and fails a chosen one.
type faults struct {
	mu      sync.Mutex
	steps   []string
	failing string
}

func (f *faults) ask(step string) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.steps = append(f.steps, step)
	if step == f.failing {
		return errInjected
	}
	return nil
}

// fail picks the step to fail from now on, and returns the steps since the last call.
func (f *faults) fail(step string) (steps []string) {
	f.mu.Lock()
	defer f.mu.Unlock()
	steps, f.steps, f.failing = f.steps, nil, step
	return steps
}

func (r rig) failedCreation(t *testing.T, faults *faults, dir string) {
	for name, disk := range map[string]bool{"Plain": false, "WithADisk": true} {
		spec := sandbox.Spec{Image: r.image, Template: forkserver.Plain, Disk: disk, Root: disk}
		spec.Size = r.driver.Size(spec, schema.DefaultLimits())
		t.Run(name, func(t *testing.T) { r.failEachStep(t, spec, faults, dir) })
	}
}

func (r rig) failEachStep(t *testing.T, spec sandbox.Spec, faults *faults, dir string) {
	create := func() (sandbox.Sandbox, error) { return r.driver.Create(t.Context(), spec) }
	var steps []string
	for range 2 { // the first may also build what all later ones share
		faults.fail("")
		made, err := create()
		must(t, err)
		must(t, made.Destroy())
		steps = faults.fail("")
	}
	if len(steps) == 0 {
		t.Fatal("the tier names no steps")
	}
	defer faults.fail("")
	before := takeInventory(t, dir).all()
	for _, step := range steps {
		t.Run(step, func(t *testing.T) {
			faults.fail(step)
			if _, err := create(); !errors.Is(err, errInjected) {
				t.Fatalf("got %v, want the injected failure", err)
			}
			eventually(t, func() string { return added(before, takeInventory(t, dir).all()) })
		})
	}
}
