//go:build linux

package e2e

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/sandfleet/sandfleet/client"
	"github.com/sandfleet/sandfleet/e2e/fleettest"
	"github.com/sandfleet/sandfleet/internal/hosttest"
	"github.com/sandfleet/sandfleet/schema"
)

// oneProcessor is where these tests compete, which leaves the others to other tests.
func oneProcessor(t *testing.T) (processor int) {
	var allowed unix.CPUSet
	check(t, unix.SchedGetaffinity(0, &allowed))
	for !allowed.IsSet(processor) {
		processor++
	}
	return processor
}

// computing defines compute(seconds), on one processor.
func computing(processor int) string {
	return fmt.Sprintf(`import os, time
os.sched_setaffinity(0, [%d])
def compute(seconds):
    end = time.process_time() + seconds
    while time.process_time() < end: pass
`, processor)
}

// It compares the work that each side got done in the same time, which other load does not change.
func TestSpinningSessionsCrowdOutNoOtherTenant(t *testing.T) {
	t.Parallel()
	if os.Geteuid() != 0 {
		t.Skip("shares need a cgroup")
	}
	policy := fleettest.PolicyFile(t, tenantBlock("a", "")+tenantBlock("b", ""))
	fleet := fleettest.DevWithEnv(t, []string{"GOMAXPROCS=2"}, "--config", policy)
	a, b := connect(t, fleet.URL, client.WithAPIKey("a-key")), connect(t, fleet.URL, client.WithAPIKey("b-key"))
	prelude, patient := computing(oneProcessor(t)), schema.Limits{TimeoutMS: testTimeout.Milliseconds()}
	quiet := open(t, b, schema.SessionRequest{Limits: patient})
	cell(t, quiet, prelude)
	var noisy []*client.Session
	for range 8 {
		noisy = append(noisy, open(t, a, schema.SessionRequest{Limits: patient}))
		cell(t, noisy[len(noisy)-1], prelude+"stamps = []")
	}
	for _, s := range noisy {
		begin(t, s.Stream, python("print()\nwhile not os.path.exists('stop'): compute(0.002); stamps.append(time.monotonic())"))
	}
	const work = "compute(0.05); began = time.monotonic(); compute(0.1); print([began, time.monotonic()])"
	job := expect(t, b, submit(t, b, schema.Request{Code: prelude + work, Limits: patient}), schema.StatusOK)
	other := cell(t, quiet, work)

	numbers := func(result schema.Result) (list []float64) {
		check(t, json.Unmarshal([]byte(result.Stdout), &list))
		return list
	}
	var stamps []float64
	for _, s := range noisy {
		_, err := s.Upload(t.Context(), "stop", strings.NewReader(""))
		check(t, err)
	}
	for _, s := range noisy {
		stamps = append(stamps, numbers(cell(t, s, "print(stamps)"))...)
	}
	// Beside 100 ms of each, the sessions are due 25 ms and 100 ms. With equal weights they would get 800.
	for name, c := range map[string]struct {
		window []float64
		mostMS int
	}{"job": {numbers(job), 200}, "cell": {numbers(other), 400}} {
		got := 0
		for _, at := range stamps {
			if c.window[0] < at && at < c.window[1] {
				got += 2
			}
		}
		if t.Logf("beside the %s: %d ms", name, got); got > c.mostMS {
			t.Errorf("the sessions got %d ms while the %s got 100", got, name)
		}
	}
}

func TestWaitForAProcessorIsGivenBack(t *testing.T) {
	t.Parallel()
	processor := oneProcessor(t)
	c := connect(t, fleettest.Dev(t).URL)
	s, limits := open(t, c, schema.SessionRequest{}), schema.Limits{TimeoutMS: 400}
	cell(t, s, computing(processor))
	hosttest.Spin(t, 6, processor)
	work := schema.Request{Code: computing(processor) + "compute(0.1)", Limits: limits}
	inSession, err := s.Run(t.Context(), work)
	check(t, err)
	job := expect(t, c, submit(t, c, work), schema.StatusOK)
	work.Cases = []schema.Case{{}}
	for name, got := range map[string]schema.Result{"cell": inSession, "job": job, "batch": expect(t, c, submit(t, c, work), schema.StatusOK)} {
		if t.Logf("%s: %+v", name, got.Timing); got.Status != schema.StatusOK || got.Timing.CPUWaitMS == 0 || got.Timing.CPUWaitMS > got.Timing.RunMS {
			t.Errorf("the %s ended %s, after %+v", name, got.Status, got.Timing)
		}
	}
}

func TestWaitPastTheBoundIsThePlatformsFault(t *testing.T) {
	hosttest.Long(t)
	processor := oneProcessor(t)
	c := connect(t, fleettest.Dev(t).URL)
	s := open(t, c, schema.SessionRequest{})
	cell(t, s, computing(processor))
	hosttest.Spin(t, 30, processor)
	work := schema.Request{Code: computing(processor) + "print(); compute(2.5)", Limits: schema.Limits{TimeoutMS: 3000}}
	inSession := begin(t, s.Stream, work)
	work.Retry = new(false)
	for _, id := range []string{submit(t, c, work), inSession} {
		if got := expect(t, c, id, schema.StatusLost); !strings.Contains(got.Reason, "waited for a processor") {
			t.Errorf("the reason is %q", got.Reason)
		}
	}
}

// startTimed returns once a command with a timeout has started.
func (b e2bSandbox) startTimed(t *testing.T, timeoutMS int, argv ...string) {
	t.Helper()
	call, err := json.Marshal(map[string]any{"process": map[string]any{"cmd": argv[0], "args": argv[1:]}})
	check(t, err)
	envelope := append(binary.BigEndian.AppendUint32([]byte{0}, uint32(len(call))), call...)
	req, err := http.NewRequestWithContext(t.Context(), "POST", b.url+"/process.Process/Start", bytes.NewReader(envelope))
	check(t, err)
	req.Header = http.Header{
		"Content-Type": {"application/connect+json"}, "E2b-Sandbox-Id": {b.SandboxID}, "X-Access-Token": {b.EnvdAccessToken},
		"Connect-Timeout-Ms": {strconv.Itoa(timeoutMS)},
	}
	response, err := http.DefaultClient.Do(req)
	check(t, err)
	t.Cleanup(func() { response.Body.Close() })
	_, err = response.Body.Read(make([]byte, 1))
	check(t, err)
}

func TestFrozenWorkersProgramsEndAtTheirDeadlines(t *testing.T) {
	t.Parallel()
	fleet := fleettest.Dev(t, "--slots", "8")
	c := connect(t, fleet.URL)
	s, box := open(t, c, schema.SessionRequest{}), createE2B(t, fleet.URL, "")
	forever := fmt.Sprintf("301.%d", os.Getpid())
	sleep := func(seconds string) schema.Request {
		return schema.Request{Language: schema.Bash, Code: "sleep " + seconds + " & echo up; wait", Limits: schema.Limits{TimeoutMS: 2000}}
	}
	onDisk := sleep(forever)
	onDisk.Disk = true
	box.startTimed(t, 2000, "sleep", forever)
	inSession, endless := begin(t, s.Stream, sleep(forever)), []string{begin(t, c.Stream, onDisk), begin(t, c.Stream, sleep(forever))}
	late, inTime := begin(t, c.Stream, sleep("2.8")), begin(t, c.Stream, sleep("0.5"))

	fleet.Signal(syscall.SIGSTOP)
	defer fleet.Signal(syscall.SIGCONT)
	eventually(t, "the programs have ended", func() bool { return running(forever)+running("2.8") == 0 })
	fleet.Signal(syscall.SIGCONT)

	for _, id := range endless {
		expect(t, c, id, schema.StatusTimeout)
	}
	expect(t, c, inTime, schema.StatusOK)
	// What either of these waited for a processor can change what is true of it.
	if got, err := c.Wait(t.Context(), late); err != nil || got.Status != schema.StatusTimeout && got.Timing.CPUWaitMS < 800 {
		t.Errorf("the job that ended late gave %+v and %v", got, err)
	}
	if got, err := c.Wait(t.Context(), inSession); err != nil || got.Status != schema.StatusTimeout && (got.Status != schema.StatusLost || got.Timing.CPUWaitMS == 0) {
		t.Errorf("the cell gave %+v and %v", got, err)
	}
}
