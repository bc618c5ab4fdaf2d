package cpu

import (
	"strconv"
	"testing"
	"time"
)

func TestWaitCountsOnlyWhatOthersCause(t *testing.T) {
	const ms = time.Millisecond
	// step is what each thread does in 50 ms.
	type step struct{ ran, delayed time.Duration }
	for name, c := range map[string]struct {
		cpus             float64
		threads, allowed int
		steps            []step
		// unseen is the work of processes that are gone by each sample.
		unseen, want time.Duration
	}{
		"asleep":                  {1, 1, 8, []step{{}, {}}, 0, 0},
		"alone":                   {1, 1, 8, []step{{50 * ms, 0}, {50 * ms, 0}}, 0, 0},
		"crowded out":             {1, 1, 8, []step{{5 * ms, 45 * ms}, {5 * ms, 45 * ms}}, 0, 90 * ms},
		"behind its own threads":  {1, 10, 8, []step{{5 * ms, 45 * ms}, {5 * ms, 45 * ms}}, 0, 0},
		"a herd that then sleeps": {1, 100, 8, []step{{ms / 20, 4 * ms}, {ms / 20, 4 * ms}}, 0, 0},
		"threads crowded out":     {1, 10, 8, []step{{ms, 49 * ms}, {ms, 49 * ms}}, 0, 80 * ms},
		"throttled":               {0.25, 1, 8, []step{{25 * ms, 25 * ms}, {0, 50 * ms}}, 0, 0},
		"pinned":                  {4, 5, 1, []step{{10 * ms, 40 * ms}, {10 * ms, 40 * ms}}, 0, 0},
		"parallel, crowded out":   {4, 4, 8, []step{{25 * ms, 25 * ms}, {25 * ms, 25 * ms}}, 0, 50 * ms},
		"children crowded out":    {1, 1, 8, []step{{ms, 9 * ms}, {ms, 9 * ms}}, 4 * ms, 80 * ms},
	} {
		w, total := Wait{cpus: c.cpus, threads: map[string]thread{}}, thread{allowed: c.allowed}
		for _, s := range c.steps {
			total.ran, total.delayed = total.ran+s.ran, total.delayed+s.delayed
			threads := map[string]thread{}
			for i := range c.threads {
				threads[strconv.Itoa(i)] = total
			}
			w.add(50*ms, time.Duration(c.threads)*s.ran+c.unseen, threads)
		}
		if got := w.Total().Round(ms); got != c.want {
			t.Errorf("%s: the wait is %v, want %v", name, got, c.want)
		}
	}
}

func TestWaitInProgressCountsOnce(t *testing.T) {
	const span = 50 * time.Millisecond
	w := Wait{cpus: 1, threads: map[string]thread{"1": {runnable: true}}}
	w.add(span, 0, map[string]thread{"1": {runnable: true}})
	if w.Total() != span {
		t.Errorf("while it waits, the total is %v", w.Total())
	}
	w.add(span, 0, map[string]thread{"1": {delayed: span * 3 / 2}})
	if w.Total() != span*3/2 {
		t.Errorf("once the kernel has counted it, the total is %v", w.Total())
	}
}

func TestAHerdOfItsOwnEarnsItsChildrenNoTime(t *testing.T) {
	const span = 200 * time.Millisecond
	w, threads := Wait{cpus: 1, threads: map[string]thread{}}, map[string]thread{}
	for i := range 30 {
		threads[strconv.Itoa(i)] = thread{ran: span / 30, delayed: span - span/30, allowed: 8}
	}
	w.add(span, span, threads)
	shell := threads["0"]
	for range 50 {
		// It waits behind children that no sample sees.
		shell.ran, shell.delayed = shell.ran+span/2000, shell.delayed+span/25
		w.add(span, span/20, map[string]thread{"0": shell})
	}
	if w.Total() > time.Millisecond {
		t.Errorf("with the host to itself, its wait is %v", w.Total())
	}
}
