package dispatcher

import (
	"cmp"
	"context"
	"sync"
	"time"

	"github.com/sandfleet/sandfleet/internal/queue"
	"github.com/sandfleet/sandfleet/internal/wire"
	"github.com/sandfleet/sandfleet/schema"
)

const (
	activityStep = 2 * time.Second
	// maxPoints bounds an answer. A long window takes several steps for a point.
	maxPoints = 360
)

// activity is the fleet's last hour, from workers' reports.
type activity struct {
	mu    sync.Mutex
	steps []step
	// open is the step in progress, which has only its counts so far.
	open step
}

type step struct {
	schema.ActivityPoint
	latencies queue.Latencies
}

func (s *step) count(status schema.Status, n int64) {
	if s.Ended == nil {
		s.Ended = map[string]int64{}
	}
	s.Ended[string(status)] += n
}

func (s *step) time(bucket int8, n int64) {
	if s.latencies == nil {
		s.latencies = queue.Latencies{}
	}
	s.latencies[bucket] += n
}

func (s *step) join(other step) {
	for status, n := range other.Ended {
		s.count(schema.Status(status), n)
	}
	for bucket, n := range other.latencies {
		s.time(bucket, n)
	}
	s.Backlog, s.Running, s.Sessions = max(s.Backlog, other.Backlog), max(s.Running, other.Running), max(s.Sessions, other.Sessions)
}

// add takes what a worker has done between two reports.
func (a *activity) add(old, now queue.Report) {
	a.mu.Lock()
	defer a.mu.Unlock()
	for _, status := range schema.Statuses() {
		if n := now.Ended[status] - old.Ended[status]; n > 0 {
			a.open.count(status, n)
		}
	}
	for bucket, n := range now.Latencies {
		if n -= old.Latencies[bucket]; n > 0 {
			a.open.time(bucket, n)
		}
	}
}

func (a *activity) count(status schema.Status) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.open.count(status, 1)
}

func (d *Dispatcher) sampleActivity(context.Context) {
	now := schema.ActivityPoint{At: time.Now().UTC()}
	var waiting, held, holding int64
	for _, lane := range d.backlog.surveyed() {
		waiting, held = waiting+lane.Waiting, held+lane.Held
	}
	for _, e := range d.roster.live() {
		now.Running, now.Sessions, holding = now.Running+e.Status.Running, now.Sessions+e.Status.Sessions, holding+int64(e.Status.Running+e.Storing)
	}
	now.Backlog = waiting + max(held-holding, 0)
	a := &d.roster.activity
	a.mu.Lock()
	defer a.mu.Unlock()
	now.Ended = a.open.Ended
	a.steps = append(a.steps[max(len(a.steps)+1-int(schema.MaxActivityWindow/activityStep), 0):], step{now, a.open.latencies})
	a.open = step{}
}

// over puts each point at a multiple of its step, so that it is the same in the next answer.
func (a *activity) over(window time.Duration) schema.Activity {
	width := (window + maxPoints*activityStep - 1) / (maxPoints * activityStep) * activityStep
	var joined []step
	a.mu.Lock()
	for _, s := range a.steps {
		end := s.At.Truncate(width).Add(width)
		if width == activityStep {
			end = s.At
		}
		if age := time.Since(end); age < 0 || age >= window {
			continue
		}
		if len(joined) == 0 || !joined[len(joined)-1].At.Equal(end) {
			joined = append(joined, step{ActivityPoint: schema.ActivityPoint{At: end, Ended: map[string]int64{}}})
		}
		joined[len(joined)-1].join(s)
	}
	a.mu.Unlock()
	answer := schema.Activity{StepMS: width.Milliseconds(), Points: []schema.ActivityPoint{}}
	for _, s := range joined {
		s.LatencyP50MS, s.LatencyP95MS, s.LatencyP99MS = s.latencies.Quantile(.5), s.latencies.Quantile(.95), s.latencies.Quantile(.99)
		answer.Points = append(answer.Points, s.ActivityPoint)
	}
	return answer
}

func (t tenant) Activity(ctx context.Context, windowMS int64) (schema.Activity, error) {
	err := t.d.policy.Load().CheckMetricsOf(t.rules)
	if most := schema.MaxActivityWindow.Milliseconds(); windowMS < 0 || windowMS > most {
		err = wire.Invalid("window_ms", "window_ms is %d; use 1 to %d", windowMS, most)
	}
	if err != nil {
		return schema.Activity{}, t.d.refuse(ctx, err)
	}
	return t.d.roster.activity.over(cmp.Or(time.Duration(windowMS)*time.Millisecond, schema.DefaultActivityWindow)), nil
}
