package main

import (
	"errors"
	"os/exec"
	"strings"
	"testing"

	"github.com/sandfleet/sandfleet/schema"
)

// runBare gives the result that a correct fleet would.
func runBare(t *testing.T, j *job) schema.Result {
	t.Helper()
	request := j.request()
	command := exec.CommandContext(t.Context(), "python3", append([]string{"-c", request.Code}, request.Args...)...)
	command.Stdin = strings.NewReader(request.Stdin)
	stdout, err := command.Output()
	if command.ProcessState == nil {
		t.Fatal(err)
	}
	result := schema.Result{ID: "id", Outcome: schema.Outcome{Status: schema.StatusOK, Stdout: string(stdout), ExitCode: new(command.ProcessState.ExitCode())}}
	if err != nil {
		result.Status = schema.StatusError
	}
	return result
}

func TestDrillNoticesEachBrokenPromise(t *testing.T) {
	p := program{inputBytes: 100, outputBytes: 10, exitCode: 3}
	first, second, another := runBare(t, newJob("a", p)), runBare(t, newJob("a", p)), runBare(t, newJob("b", p))
	renamed, gaveUp := first, schema.Result{Outcome: schema.Outcome{Status: schema.StatusLost}}
	renamed.ID = "other"
	for name, c := range map[string]struct {
		answers []schema.Result
		err     error
		want    string
	}{
		"the same result twice":  {[]schema.Result{first, first}, nil, ""},
		"a second run's result":  {[]schema.Result{first, second}, nil, twoResults},
		"a key with a second id": {[]schema.Result{first, renamed}, nil, twoResults},
		"another job's output":   {[]schema.Result{another}, nil, wrong},
		"the fleet gave up":      {[]schema.Result{gaveUp}, nil, lost},
		"a result that vanished": {[]schema.Result{first}, errors.New("not found"), lost},
	} {
		j := newJob("a", p)
		for _, answer := range c.answers {
			j.settle(answer, nil)
		}
		if c.err != nil {
			j.settle(schema.Result{}, c.err)
		}
		if j.failure != c.want {
			t.Errorf("%s: counted as %q, want %q: %s", name, j.failure, c.want, j.problem)
		}
	}
}
