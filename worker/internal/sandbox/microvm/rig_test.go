package microvm

import (
	"flag"
	"fmt"
	"os"
	"strconv"
	"strings"
	"testing"

	"github.com/hashicorp/go-hclog"

	"github.com/sandfleet/sandfleet/internal/hosttest"
	"github.com/sandfleet/sandfleet/schema"
	"github.com/sandfleet/sandfleet/worker/internal/engine"
	"github.com/sandfleet/sandfleet/worker/internal/forkserver"
	"github.com/sandfleet/sandfleet/worker/internal/sandbox"
)

var vmmFlag = flag.String("vmm", QEMU, "the VMM to test")

const patientMS = 600_000

// missing says why the VMM cannot be tested here. Firecracker is tested only on
// request, so its absence is a failure and never a reason to skip.
func missing(t testing.TB) error {
	_, err := findVMM(t.Context(), Options{VMM: *vmmFlag})
	if *vmmFlag == Firecracker {
		must(t, err)
	}
	return err
}

func configure(t testing.TB) sandbox.Config {
	t.Helper()
	hosttest.Need(t, missing(t))
	return sandbox.Config{Dir: t.TempDir(), Log: hclog.New(&hclog.LoggerOptions{Output: t.Output()})}
}

// opened is a driver that has loaded the data image.
type opened struct {
	*driver
	image *sandbox.Image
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
func openTier(t testing.TB, config sandbox.Config) (opened, <-chan int) {
	t.Helper()
	image, err := sandbox.OpenImage(t.Context(), "data")
	hosttest.Need(t, err)
	d, err := Open(t.Context(), config, Options{VMM: *vmmFlag})
	must(t, err)
	must(t, d.Load(t.Context(), image))
	o := opened{d.(*driver), image}
	watcher := spy{o.vmm, make(chan int, 1<<16)}
	o.vmm = watcher
	return o, watcher.pids
}

// create returns a sandbox of the default size, which lasts as long as the test.
func create(t testing.TB, tier opened, template forkserver.Template) sandbox.Sandbox {
	t.Helper()
	made, err := tier.Create(t.Context(), sandbox.Spec{Image: tier.image, Template: template, Size: sizeFor(schema.Limits{}, 1)})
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
