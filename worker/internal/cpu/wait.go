package cpu

import (
	"math"
	"time"
)

// A quota lets a program run ahead by one period and a tick of the scheduler, which it then waits off.
const quotaPeriod, schedulerTick = 100 * time.Millisecond, 10 * time.Millisecond

// Wait measures how long others have kept a sandbox from the processors.
//
// The kernel says how long each thread has wanted one. From that goes the time that the sandbox's
// own work takes at its cpus, so waiting behind its own threads or its own quota counts for nothing.
type Wait struct {
	in   Place
	cpus float64

	// These are from the last sample.
	at      time.Time
	used    time.Duration
	threads map[string]thread
	// ran and delayed are how threads lately fared against others, and stand in for those that came and went unseen.
	ran, delayed time.Duration
	// owed is the work that the quota has yet to make it wait for.
	owed, total time.Duration
}

// StartWait begins now, and reads nothing but one counter until the first sample.
func StartWait(in Place, cpus float64) Wait {
	w := Wait{in: in, cpus: cpus, at: time.Now()}
	if in.Group != nil {
		w.used, _ = in.Group.Used() // A sample gives up if this cannot be read.
	} else {
		w.cpus = max(cpus, 1) // Nothing throttles it.
	}
	return w
}

// Total is the wait up to the last sample.
func (w *Wait) Total() time.Duration { return w.total }

// Sample brings Total up to date.
func (w *Wait) Sample() {
	threads, buffer := map[string]thread{}, make([]byte, 8<<10)
	for _, dir := range w.in.threads() {
		if t, ok := readThread(dir, buffer); ok {
			threads[dir] = t
		}
	}
	var used time.Duration
	if w.in.Group != nil {
		now, err := w.in.Group.Used()
		if err != nil {
			return
		}
		used, w.used = now-w.used, now
	}
	now := time.Now()
	w.add(now.Sub(w.at), used, threads)
	w.at = now
}

// add accounts for a span in which the sandbox used that much processor time, and after which it had these threads.
func (w *Wait) add(span, used time.Duration, threads map[string]thread) {
	var (
		ran, mostRan, wanted, mostWanted time.Duration
		active, allowed                  = 0.0, math.Inf(1)
	)
	for dir, t := range threads {
		itRan, itWanted := w.advance(&t, dir, span, used)
		if threads[dir] = t; itWanted > 0 {
			ran, mostRan, wanted, mostWanted = ran+itRan, max(mostRan, itRan), wanted+itWanted, max(mostWanted, itWanted)
			active, allowed = active+1, min(allowed, float64(max(t.allowed, 1)))
		}
	}
	w.compare(threads, ran, used)
	if unseen := used - ran; unseen > used/4 && w.ran > 0 {
		active, wanted = active+1, wanted+scale(unseen, 1+float64(w.delayed)/float64(w.ran))
	}
	w.threads = threads

	// own is how long the work would have taken with the host to itself.
	own := max(scale(max(used, ran), 1/min(w.cpus, max(active, 1), allowed)), mostRan)
	// The first holds for threads that want to run side by side, and the second for those that take turns.
	lost := max(mostWanted-own, min(wanted-scale(own, active), span-own)) - w.owed
	w.total, w.owed = w.total+max(lost, 0), min(max(-lost, 0), quotaPeriod+scale(schedulerTick, 1/w.cpus))
}

// compare brings ran and delayed up to date. A delay that the sandbox's own work can explain is left out.
func (w *Wait) compare(threads map[string]thread, seen, used time.Duration) {
	w.ran, w.delayed = w.ran/2, w.delayed/2
	for _, t := range threads {
		behind := func(work time.Duration) time.Duration { return scale(work, 1/min(w.cpus, 1)) - t.newlyRan }
		if w.ran += t.newlyRan; t.newlyDelayed > behind(max(used, seen)) {
			w.delayed += t.newlyDelayed - behind(seen)
		}
	}
}

// advance returns how long a thread has run since the last sample, and how long it has wanted to.
func (w *Wait) advance(t *thread, dir string, span, used time.Duration) (ran, wanted time.Duration) {
	t.wanted = t.ran + t.delayed
	if w.threads == nil {
		// Its counters may be from long before the program began, as an interpreter's are.
		if !t.runnable {
			return 0, 0
		} else if w.in.Group == nil {
			used = span
		}
		return min(t.ran, used, span), span
	}
	last, known := w.threads[dir]
	if !known || t.ran < last.ran {
		last = thread{}
	}
	switch {
	case t.runnable && last.runnable && t.sleeps == last.sleeps:
		t.wanted = max(t.wanted, last.wanted+span)
	case t.runnable && t.ran == last.ran:
		t.wanted = max(t.wanted, last.wanted+span/2) // It woke at some time, and has waited since.
	}
	t.wanted = max(t.wanted, last.wanted)
	t.newlyRan, t.newlyDelayed = t.ran-last.ran, t.delayed-last.delayed
	return t.ran - last.ran, t.wanted - last.wanted
}

func scale(d time.Duration, by float64) time.Duration { return time.Duration(float64(d) * by) }
