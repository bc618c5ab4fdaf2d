package loadtest_test

import (
	"errors"
	"os/exec"
	"strings"
	"testing"

	"github.com/sandfleet/sandfleet/e2e/fleettest"
	"github.com/sandfleet/sandfleet/loadtest"
)

const everyKindOfCase = `
[[case]]
name = "files"
request = { code = "open('out.txt', 'w').write('kept')", collect = ["*.txt"] }
expect = { status = "ok", exit_code = 0, stderr = "", files = { "out.txt" = "kept" } }

[[case]]
name = "an exception"
request.code = "{}['<key>']"
expect = { status = "error", exception_has = ['"name": "KeyError"', "<key>"], stdout_lacks = "key" }

[[case]]
name = "a request larger than a NATS message, and output past its cap"
request = { code = "import sys; print(sys.stdin.read())", limits = { output_bytes = 1024 } }
repeat.stdin = ["line\n", 300000]
expect = { status = "ok", dropped = true }

[[case]]
name = "the clock"
request.code = "import time; print(time.time())"
expect = { clock = true, runs = 3, distinct = true, within_ms = 600000 }

[[case]]
name = "a refusal"
request = { code = "pass", limits = { timeout = 5 } }
expect = { http = 400, error_has = "timeout_ms" }
`

func TestRealFleet(t *testing.T) {
	fleet := fleettest.Dev(t)
	corpus := []string{corpusFile(t, "cases.toml", everyKindOfCase)}
	for name, c := range map[string]struct {
		options loadtest.Options
		jobs    int
	}{
		"a corpus over HTTP": {loadtest.Options{URL: fleet.URL, Corpora: corpus, Tiers: []string{"process"}}, 7},
		"a corpus over NATS": {loadtest.Options{URL: fleet.NATSURL, Corpora: corpus}, 7},
		"every workload":     {loadtest.Options{URL: fleet.URL, Workloads: []string{"trivial", "cpu", "pandas", "plot", "large-output"}, Rate: 50, Jobs: 5, Slow: 10}, 5},
	} {
		t.Run(name, func(t *testing.T) {
			r, err := runForJSON(t.Context(), t, c.options)
			if err != nil || r.Correct != c.jobs || r.Tiers[0].Tier != "process" || r.Tiers[0].Run.P50 <= 0 {
				t.Errorf("%v: %+v\n%+v", err, r.Failures, r.Tiers)
			}
		})
	}

	t.Run("the command's exit code", func(t *testing.T) {
		for stdout, want := range map[string]int{"1": 0, "2": 1} {
			path := corpusFile(t, "one.jsonl", `{"request": {"code": "print(1, end='')"}, "expect": {"stdout": "`+stdout+`"}}`)
			command := exec.CommandContext(t.Context(), fleettest.Binary(t), "loadtest", "--corpus", path, "--concurrency", "2", "--tier", "process")
			command.Env = []string{"SANDFLEET_URL=" + fleet.URL}
			output, err := command.CombinedOutput()
			if _, exited := errors.AsType[*exec.ExitError](err); err != nil && !exited {
				t.Fatal(err)
			}
			if command.ProcessState.ExitCode() != want || strings.Contains(string(output), `want "2", got "1"`) != (want == 1) {
				t.Errorf("expecting %s: %v after\n%s", stdout, err, output)
			}
		}
	})
}
