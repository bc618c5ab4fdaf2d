package microvm

import (
	"flag"
	"fmt"
	"os"
	"strconv"
	"strings"
	"testing"

	"github.com/hashicorp/go-hclog"

	"github.com/sandfleet/sandfleet/schema"
	"github.com/sandfleet/sandfleet/vmimages"
	"github.com/sandfleet/sandfleet/worker/internal/engine"
	"github.com/sandfleet/sandfleet/worker/internal/guest"
	"github.com/sandfleet/sandfleet/worker/internal/sandbox"
)

var vmmFlag = flag.String("vmm", QEMU, "the VMM to test")

const patientMS = 600_000

// configure returns a Config for the data image. It skips the test if the host
// lacks something, unless that would hide a fault: in CI, or once asked for Firecracker.
func configure(t testing.TB) sandbox.Config {
	t.Helper()
	store, err := vmimages.OpenStore()
	must(t, err)
	image, err := store.Get("data")
	if err == nil {
		_, err = findVMM(t.Context(), Options{VMM: *vmmFlag})
	}
	if err != nil && os.Getenv("CI") == "" && *vmmFlag == QEMU {
		t.Skip("the microvm tier is skipped: ", err)
	}
	must(t, err)
	root, err := store.Root(t.Context(), image)
	must(t, err)
	return sandbox.Config{
		Dir: t.TempDir(), Root: root, Image: image, Log: hclog.New(&hclog.LoggerOptions{Output: t.Output()}),
		Runtime: guest.Runtime{Languages: image.Manifest.Languages, Preload: image.Manifest.Preload, Env: image.Manifest.Env},
	}
}

// spy remembers the VMMs that a tier starts.
type spy struct {
	vmm
	pids chan int
}

func (s spy) launch(m machine) (vm, error) {
	v, err := s.vmm.launch(m)
	if err == nil {
		s.pids <- v.child().cmd.Process.Pid
	}
	return v, err
}

// openTier returns a tier that the caller closes, and the pid of each VMM that it starts.
func openTier(t testing.TB, config sandbox.Config) (*tier, <-chan int) {
	t.Helper()
	opened, err := Open(t.Context(), config, Options{VMM: *vmmFlag})
	must(t, err)
	microvm := opened.(*tier)
	watcher := spy{microvm.vmm, make(chan int, 1<<16)}
	microvm.vmm = watcher
	return microvm, watcher.pids
}

// create returns a sandbox of the default size, which lasts as long as the test.
func create(t testing.TB, tier *tier, template guest.Template) sandbox.Sandbox {
	t.Helper()
	made, err := tier.Create(t.Context(), tier.Size(schema.Limits{}), template)
	must(t, err)
	t.Cleanup(func() { must(t, made.Destroy()) })
	return made
}

func run(t testing.TB, e *engine.Engine, code string, limits schema.Limits) schema.Result {
	t.Helper()
	limits.TimeoutMS = patientMS
	result, err := e.Run(t.Context(), engine.Job{Request: schema.Request{Code: code, Limits: limits}})
	must(t, err)
	return result
}

func proc(t testing.TB, pid int, name string) string {
	t.Helper()
	content, err := os.ReadFile(fmt.Sprintf("/proc/%d/%s", pid, name))
	must(t, err)
	return string(content)
}

// field returns the number that follows a label at the start of a line.
func field(t testing.TB, text, label string) int64 {
	t.Helper()
	_, rest, _ := strings.Cut(text, "\n"+label)
	n, err := strconv.ParseInt(strings.Fields(rest + " missing")[0], 10, 64)
	must(t, err)
	return n
}
