package main

import (
	"os/exec"
	"testing"
	"time"

	"github.com/sandfleet/sandfleet/schema"
)

func TestCellsCountAndAppend(t *testing.T) {
	s := newSession("s", time.Second, &deaths{})
	command := exec.CommandContext(t.Context(), "python3", "-c", s.request(7, false).Code+s.request(9, false).Code)
	command.Dir = t.TempDir()
	stdout, err := command.Output()
	if want := "7 1\n" + "7 1\n9 2\n"; err != nil || string(stdout) != want {
		t.Errorf("got %q and %v, want %q", stdout, err, want)
	}
}

func TestDrillNoticesEachBrokenPromiseOfASession(t *testing.T) {
	second := func(n int) time.Time { return time.Unix(int64(1000+n), 0) }
	shows := func(file string) schema.Result {
		return schema.Result{Worker: "b", Outcome: schema.Outcome{Status: schema.StatusOK, Stdout: file}}
	}
	from := func(takenAt int, file string) schema.Result {
		result := shows(file)
		result.Restored = &schema.Restored{TakenAt: second(takenAt)}
		return result
	}
	brokeOff := schema.Result{Outcome: schema.Outcome{Status: schema.StatusLost}}
	toldEarly := brokeOff
	toldEarly.Restored = &schema.Restored{TakenAt: second(15)}
	a, b := &node{name: "a", role: worker}, &node{name: "b", role: worker}
	aDies := death{victim: a}

	// Worker a has answered cell 1 at second 10, and cell 2 at second 30.
	for name, c := range map[string]struct {
		deaths  []death
		results []schema.Result
		want    string
		forgot  bool
	}{
		"a move":                         {results: []schema.Result{shows("1 1\n2 2\n3 3\n")}},
		"a move without the variable":    {results: []schema.Result{shows("1 1\n2 2\n3 1\n")}, forgot: true},
		"a variable from another moment": {results: []schema.Result{shows("1 1\n2 2\n3 2\n")}, want: wrong},
		"a drain that loses a cell":      {results: []schema.Result{from(15, "1 1\n3 2\n")}, want: lostInDrain},
		"a drain that cuts a cell short": {results: []schema.Result{brokeOff}, want: lostInDrain},
		"the death of another worker":    {deaths: []death{{victim: b}}, results: []schema.Result{from(15, "1 1\n3 2\n")}, want: lostInDrain},
		"a death that was long over":     {deaths: []death{{victim: a, over: second(5)}}, results: []schema.Result{from(15, "1 1\n3 2\n")}, want: lostInDrain},
		"a loss that is told":            {deaths: []death{aDies}, results: []schema.Result{from(15, "1 1\n3 2\n")}},
		"told by a cell that broke off":  {deaths: []death{aDies}, results: []schema.Result{toldEarly, shows("1 1\n4 2\n")}},
		"a loss that is not told":        {deaths: []death{aDies}, results: []schema.Result{shows("1 1\n3 2\n")}, want: lostUntold},
		"a loss from before taken_at":    {deaths: []death{aDies}, results: []schema.Result{from(15, "3 1\n")}, want: lostUntold},
		"a loss beyond the interval":     {deaths: []death{aDies}, results: []schema.Result{from(5, "3 1\n")}, want: lostTooMuch},
		"a cell in flight that ran":      {deaths: []death{aDies}, results: []schema.Result{brokeOff, shows("1 1\n2 2\n3 3\n4 4\n")}},
		"a cell in flight, run twice":    {deaths: []death{aDies}, results: []schema.Result{brokeOff, shows("1 1\n2 2\n3 3\n3 4\n4 5\n")}, want: twoPlaces},
		"an answer from a stale copy":    {deaths: []death{aDies}, results: []schema.Result{from(15, "1 1\n3 2\n"), shows("1 1\n2 2\n4 3\n")}, want: twoPlaces},
	} {
		s := newSession("s", time.Second, &deaths{all: c.deaths})
		for i, result := range []schema.Result{shows("1 1\n"), shows("1 1\n2 2\n")} {
			result.Worker = a.name
			s.settle(1+i, result, second(10+20*i))
		}
		forgot := false
		for i, result := range c.results {
			forgot = s.settle(3+i, result, second(50+i)) || forgot
		}
		if s.failure != c.want || forgot != c.forgot {
			t.Errorf("%s: counted as %q, want %q; forgot is %v: %s", name, s.failure, c.want, forgot, s.problem)
		}
	}
}
