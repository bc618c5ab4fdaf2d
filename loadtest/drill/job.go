package main

import (
	"fmt"
	"hash/crc32"
	"reflect"
	"strings"
	"time"

	"github.com/sandfleet/sandfleet/schema"
)

// program says what one job does.
type program struct {
	sleepSeconds            float64
	inputBytes, outputBytes int
	exitCode                int
	cpuSeconds              float64
	// tight gives it a timeout that is ample only on a fair fleet.
	tight bool
}

// nthProgram mixes jobs that a fault is likely to catch running with quick
// ones, failing ones, and a few too large for one NATS message of the fleet's.
func nthProgram(n int) program {
	const large = 300_000
	p := program{inputBytes: 16}
	switch {
	case n%11 == 0:
		p.sleepSeconds = 1
	case n%5 == 0:
		p.sleepSeconds = 0.2
	}
	switch n % 401 {
	case 7:
		p.inputBytes = large
	case 107:
		p.outputBytes = large
	}
	if n%13 == 0 {
		p.exitCode = 3
	}
	return p
}

// The random first line makes each run's output its own, so that the results
// of two runs of one job can never pass for the same.
const code = `import os, sys, time, zlib
print(os.urandom(8).hex())
name, sleep, size, code, cpu = sys.argv[1:]
until = time.process_time() + float(cpu)
while time.process_time() < until: pass
time.sleep(float(sleep))
print(name, zlib.crc32(sys.stdin.buffer.read()), "x" * int(size))
sys.exit(int(code))
`

// The ways in which a job can fail the drill.
const (
	lost       = "lost"
	wrong      = "wrong"
	twoResults = "with two results"
)

// job is one request and all that the fleet has said about it.
type job struct {
	name string
	program
	id string
	// result is the first that any door gave.
	result *schema.Result
	verdict
}

func newJob(name string, p program) *job { return &job{name: name, program: p} }

func (j *job) stdin() string {
	return strings.Repeat(j.name, j.inputBytes/len(j.name)+1)[:j.inputBytes]
}

func (j *job) request() schema.Request {
	timeout := waitLimit
	if j.tight {
		timeout = time.Duration(j.sleepSeconds*float64(time.Second)) + 2*time.Second
	}
	return schema.Request{
		Code: code, Stdin: j.stdin(), IdempotencyKey: j.name,
		Args:   []string{j.name, fmt.Sprint(j.sleepSeconds), fmt.Sprint(j.outputBytes), fmt.Sprint(j.exitCode), fmt.Sprint(j.cpuSeconds)},
		Limits: schema.Limits{MemoryMB: 64, TimeoutMS: timeout.Milliseconds()},
	}
}

// settle takes in one answer that should be the job's final result.
func (j *job) settle(result schema.Result, err error) {
	switch {
	case err != nil:
		j.fail(lost, "%v", err)
	case j.id != "" && result.ID != j.id:
		j.fail(twoResults, "accepted as %s and answered as %s", j.id, result.ID)
	case j.result == nil:
		j.id, j.result = result.ID, &result
		j.judge(result)
	case !reflect.DeepEqual(result, *j.result):
		j.fail(twoResults, "first %s, later %s", describe(*j.result), describe(result))
	}
}

func (j *job) judge(result schema.Result) {
	status := schema.StatusOK
	if j.exitCode != 0 {
		status = schema.StatusError
	}
	stdout := fmt.Sprintln(j.name, crc32.ChecksumIEEE([]byte(j.stdin())), strings.Repeat("x", j.outputBytes))
	_, printed, _ := strings.Cut(result.Stdout, "\n")
	switch {
	case !result.Status.Final(), result.Status == schema.StatusLost, result.Status == schema.StatusExpired, result.Status == schema.StatusCanceled:
		j.fail(lost, "%s", describe(result))
	case result.Status != status, result.ExitCode == nil, *result.ExitCode != j.exitCode, printed != stdout, result.Stderr != "":
		j.fail(wrong, "%s", describe(result))
	}
}

func describe(r schema.Result) string {
	return fmt.Sprintf("%s %s%s (attempt %d on %s, stdout %.60q, stderr %.200q)", r.Status, r.Signal, r.Reason, r.Attempt, r.Worker, r.Stdout, r.Stderr)
}
