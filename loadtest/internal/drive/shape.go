package drive

import (
	"context"
	"math"
	"math/rand/v2"
	"time"

	"golang.org/x/sys/unix"
)

// Shape says when jobs are sent. With a Rate or a Burst the loop is open, and
// otherwise closed.
type Shape struct {
	// Concurrency is the number of callers in a closed loop, and the most jobs
	// under way in an open one.
	Concurrency int
	// Rate is in jobs a second, evenly spaced unless Poisson is set.
	Rate    float64
	Poisson bool
	// Ramp is how long the callers or the rate take to rise from nothing.
	Ramp time.Duration
	// Burst more jobs are due at once, at the start and then every BurstEvery.
	Burst      int
	BurstEvery time.Duration
	// Jobs and Duration each end the sending, unless zero.
	Jobs     int
	Duration time.Duration
	// Timeout, unless zero, replaces each job's own timeout.
	Timeout time.Duration
}

// Open reports whether jobs are sent by the clock.
func (s Shape) Open() bool { return s.Rate > 0 || s.Burst > 0 }

// includes reports whether the run has a job of that index at that time.
func (s Shape) includes(index int, at time.Duration) bool {
	return (s.Jobs == 0 || index < s.Jobs) && (s.Duration == 0 || at < s.Duration) && at < never
}

const never = 100 * 365 * 24 * time.Hour

// arrivals returns a function that gives the time of each job in turn.
func (s Shape) arrivals() func() time.Duration {
	random := rand.New(rand.NewPCG(1, 1))
	steady, burst := 0.0, 0
	return func() time.Duration {
		due := s.timeOf(steady)
		if s.Burst > 0 {
			if at := s.BurstEvery * time.Duration(burst/s.Burst); at <= due {
				burst++
				return at
			}
		}
		if s.Poisson {
			steady += random.ExpFloat64()
		} else {
			steady++
		}
		return due
	}
}

// timeOf returns when that many jobs have arrived at the steady rate.
func (s Shape) timeOf(jobs float64) time.Duration {
	if s.Rate == 0 {
		return never
	}
	ramp := s.Ramp.Seconds()
	seconds := jobs/s.Rate + ramp/2
	if seconds < ramp {
		seconds = math.Sqrt(2 * ramp * jobs / s.Rate)
	}
	return time.Duration(min(seconds, never.Seconds()) * float64(time.Second))
}

// sleepUntil reports false if ctx ended first.
func sleepUntil(ctx context.Context, at time.Time) bool {
	// Go's timers can wake a millisecond late, which would count as the fleet's
	// latency. The kernel times the last stretch.
	const lastStretch = 2 * time.Millisecond
	if wait := time.Until(at) - lastStretch; wait > 0 {
		select {
		case <-time.After(wait):
		case <-ctx.Done():
		}
	}
	for ctx.Err() == nil {
		left := time.Until(at)
		if left <= 0 {
			return true
		}
		timeout := unix.NsecToTimeval(left.Nanoseconds())
		_, _ = unix.Select(0, nil, nil, nil, &timeout) // A signal only brings the next turn.
	}
	return false
}
