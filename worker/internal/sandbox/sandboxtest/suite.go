// Package sandboxtest is the conformance suite. Every tier passes it unchanged.
package sandboxtest

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/sandfleet/sandfleet/internal/hosttest"
	"github.com/sandfleet/sandfleet/schema"
	"github.com/sandfleet/sandfleet/worker/internal/engine"
	"github.com/sandfleet/sandfleet/worker/internal/sandbox"
)

// reportVariable names a file that gets a line for each tier that ran or was skipped.
const reportVariable = "SANDFLEET_TIER_REPORT"

// Subject is a tier under test.
type Subject struct {
	// Name is what the report calls it, such as "microvm (qemu)".
	Name string
	// Image has the data libraries and node. If it is empty, Host is used, which must have them.
	Image string
	Host  *sandbox.Image
	Open  func(context.Context, sandbox.Config) (sandbox.Driver, error)
	// Isolation is what results must say.
	Isolation string
	// Slow stretches time limits, for an emulated CPU.
	Slow int64
	// Brief has `go test -short` leave out the checks that are long.
	Brief bool
	// AlsoLong names more groups of checks for a Brief subject to leave out.
	AlsoLong []string
}

// long marks a check that is slow, or whose code is the same behind every wall.
func (s Subject) long(check func(*testing.T)) func(*testing.T) {
	if !s.Brief || !testing.Short() {
		return check
	}
	return func(t *testing.T) {
		report(t, s.Name+", long", "skipped: `make test-long` runs the whole suite")
		t.Skip("-short leaves this to other walls")
	}
}

// Need skips the test and reports the tier as skipped if err is not nil. In CI it fails instead.
func Need(t *testing.T, name string, err error) {
	t.Helper()
	if err != nil {
		report(t, name, "skipped: "+err.Error())
	}
	hosttest.Need(t, err)
}

// Run runs the whole suite, and then checks that the tier has left nothing behind.
func Run(t *testing.T, s Subject) {
	log := hclog.New(&hclog.LoggerOptions{Output: t.Output(), Level: hclog.Warn})
	// Not t.TempDir, whose length would leave no room for a socket's name.
	dir, err := os.MkdirTemp("", "tier")
	must(t, err)
	defer os.RemoveAll(dir)
	r := rig{Subject: s, image: s.Host, log: log}
	if s.Image != "" {
		r.image, err = sandbox.OpenImage(t.Context(), s.Image)
		Need(t, s.Name, err)
	}
	defer func() {
		report(t, s.Name, map[bool]string{false: "ran and passed", true: "ran and FAILED"}[t.Failed()])
	}()

	faults := &faults{}
	before := takeInventory(t, dir)
	r.driver, err = s.Open(t.Context(), sandbox.Config{Dir: dir, Log: log, Fault: faults.ask})
	must(t, err)
	defer r.driver.Close()
	must(t, r.driver.Load(t.Context(), r.image))
	t.Run("FailedCreation", r.long(func(t *testing.T) { r.failedCreation(t, faults, dir) }))

	r.engine, r.can = engine.New(r.driver, r.image, 2, log), r.driver.Capabilities()
	r.Slow = max(r.Slow, 1)
	for _, group := range []struct {
		name string
		run  func(*testing.T)
	}{
		{"Python", r.long(r.python)}, {"Streams", r.long(r.streams)}, {"Printing", r.long(r.printing)},
		{"Files", r.long(r.files)}, {"Verdicts", r.verdicts},
		{"Walls", r.walls}, {"Outputs", r.long(r.outputs)}, {"Cases", r.long(r.cases)}, {"Egress", r.egress},
		{"Cells", r.long(r.cells)}, {"Interrupts", r.long(r.interrupts)}, {"SessionFiles", r.long(r.sessionFiles)},
		{"Commands", r.long(r.commands)}, {"Starts", r.long(r.starts)}, {"Disks", r.long(r.disks)}, {"SessionDisks", r.long(r.sessionDisks)},
		{"Root", r.long(r.root)}, {"WorkDir", r.long(r.workDir)}, {"Steps", r.long(r.steps)},
		{"Grading", r.long(r.grading)}, {"Deadlines", r.long(r.deadlines)},
		{"Interactive", r.interactive}, {"Connections", r.connections}, {"Snapshots", r.snapshots},
	} {
		if slices.Contains(s.AlsoLong, group.name) {
			group.run = r.long(group.run)
		}
		t.Run(group.name, group.run)
	}
	cgroups := takeInventory(t, dir).cgroups
	r.engine.Close()
	must(t, r.driver.Close())
	t.Run("NothingIsLeft", func(t *testing.T) { expectClosed(t, before, cgroups, dir) })
}

func report(t *testing.T, name, outcome string) {
	path := os.Getenv(reportVariable)
	if path == "" {
		return
	}
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o666)
	must(t, err)
	defer file.Close()
	fmt.Fprintf(file, "%-28s %s\n", name, outcome)
}

// rig runs requests on the subject.
type rig struct {
	Subject
	driver sandbox.Driver
	can    sandbox.Capabilities
	image  *sandbox.Image
	engine *engine.Engine
	log    hclog.Logger
}

// stretch gives a request time enough on this subject.
func (r rig) stretch(req schema.Request) schema.Request {
	req.Limits.TimeoutMS = req.Limits.Or(schema.Limits{TimeoutMS: 60_000}).TimeoutMS * r.Slow
	req.CompileLimits.TimeoutMS = req.CompileLimits.Or(schema.Limits{TimeoutMS: 120_000}).TimeoutMS * r.Slow
	return req
}

func (r rig) run(t *testing.T, req schema.Request) schema.Result {
	t.Helper()
	return r.runJob(t.Context(), t, engine.Job{Request: req, AllowRoot: true})
}

func (r rig) runJob(ctx context.Context, t *testing.T, job engine.Job) schema.Result {
	t.Helper()
	must(t, job.Request.Validate())
	job.Request = r.stretch(job.Request)
	result, err := r.engine.Run(ctx, job)
	must(t, err)
	equal(t, "isolation", result.Isolation, r.Isolation)
	return result
}

// check is a request and the parts of its result that matter.
type check struct {
	name    string
	request schema.Request
	// status defaults to ok.
	status schema.Status
	stdout string
	// stderr must be part of the result's, which must be empty if this is.
	stderr string
	also   func(*testing.T, schema.Result)
}

func (c check) verify(t *testing.T, result schema.Result) {
	t.Helper()
	if c.status == "" {
		c.status = schema.StatusOK
	}
	if result.Status != c.status || result.Stdout != c.stdout ||
		!strings.Contains(result.Stderr, c.stderr) || c.stderr == "" && result.Stderr != "" {
		t.Fatalf("got %s, stdout %.500q, stderr %.2000q\nwant %s, stdout %.500q, stderr with %q",
			result.Status, result.Stdout, result.Stderr, c.status, c.stdout, c.stderr)
	}
	if c.also != nil {
		c.also(t, result)
	}
}

func (r rig) checkAll(t *testing.T, checks ...check) {
	for _, c := range checks {
		t.Run(c.name, func(t *testing.T) { c.verify(t, r.run(t, c.request)) })
	}
}

func python(code string) schema.Request { return schema.Request{Code: code} }

func bash(code string) schema.Request { return schema.Request{Language: schema.Bash, Code: code} }

func limited(req schema.Request, limits schema.Limits) schema.Request {
	req.Limits = limits
	return req
}

func exitsWith(code int) func(*testing.T, schema.Result) {
	return func(t *testing.T, result schema.Result) {
		t.Helper()
		if result.ExitCode == nil {
			t.Fatalf("no exit code, and signal %q", result.Signal)
		}
		equal(t, "exit code", *result.ExitCode, code)
	}
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func equal[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s is %.600s, want %.600s", what, fmt.Sprintf("%#v", got), fmt.Sprintf("%#v", want))
	}
}

// eventually waits for what the kernel or a daemon finishes in its own time.
func eventually(t *testing.T, problem func() string) {
	t.Helper()
	deadline := time.Now().Add(time.Minute)
	for found := problem(); found != ""; found = problem() {
		if time.Now().After(deadline) {
			t.Fatal(found)
		}
		time.Sleep(20 * time.Millisecond)
	}
}
