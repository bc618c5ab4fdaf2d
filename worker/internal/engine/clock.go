package engine

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/sandfleet/sandfleet/schema"
	pb "github.com/sandfleet/sandfleet/worker/internal/agentproto"
	"github.com/sandfleet/sandfleet/worker/internal/cpu"
)

const (
	// firstSample is when the wait for processors is first measured. A quick job ends before it.
	firstSample = 25 * time.Millisecond
	// A program is given back as much as its timeout again, or leastAllowance if that is more.
	leastAllowance = 20 * time.Second
	// backstop is how long after its timeout the sandbox ends a program that the worker has not.
	backstop = time.Second
	// stall is how late a sample must be to show that the worker stood still.
	stall = time.Second
	// pipeBytes of input or output pass without any help from the worker.
	pipeBytes = 32 << 10
)

// ErrHeldUp is wrapped by the error of a run that the host kept from running in its time. The sandbox is not at fault.
var ErrHeldUp = errors.New("the program was held up")

// clock is a program's time: wall time, less what others have kept it waiting for a processor.
type clock struct {
	timeout time.Duration
	wait    cpu.Wait
	timer   *time.Timer
	// due is when the timer is to fire, and stalled is set if it ever came far later.
	due     time.Time
	stalled bool
	// told is the wait that the sandbox's own deadline allows for.
	told time.Duration
	// starved is set if the program was stopped with time left, since no more could be given back.
	starved bool
}

func timeoutOf(limits schema.Limits) time.Duration {
	return time.Duration(limits.TimeoutMS) * time.Millisecond
}

func (c *clock) bound() time.Duration { return c.timeout + max(c.timeout, leastAllowance) }

func (w *watch) startClock(ctx context.Context) {
	c := &w.clock
	c.timeout, c.wait = timeoutOf(w.limits), cpu.StartWait(w.box.place, w.limits.CPUs)
	first := min(firstSample, c.timeout/4)
	c.due, c.timer = w.began.Add(first), time.AfterFunc(first, func() {
		if w.tick(ctx) {
			w.stop(ctx, schema.StatusTimeout, nil)
		}
	})
}

// tick measures the wait, and reports whether the program's time is up.
func (w *watch) tick(ctx context.Context) (up bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.ended || w.cause != "" {
		return false
	}
	c, asked := &w.clock, time.Now()
	c.stalled = c.stalled || asked.Sub(c.due) > stall
	c.wait.Sample()
	elapsed, waited := time.Since(w.began), c.wait.Total()
	left := c.timeout + waited - elapsed
	if left <= 0 || elapsed >= c.bound() {
		c.starved = left > 0
		return true
	}
	if waited-c.told > backstop/8 {
		// A host that keeps programs waiting is slow to pass this on too, hence twice the wait.
		c.told = waited
		go w.process.Postpone(ctx, min(c.timeout+2*waited, c.bound())+backstop)
	}
	// Samples come closer towards the end, so that the last misses little.
	next := max(min(elapsed/2, checkEvery, left/2), leastCheck, min(restFactor*time.Since(asked), stall))
	next = min(next, max(left, time.Millisecond), c.bound()-elapsed)
	c.due = time.Now().Add(next)
	c.timer.Reset(next)
	return false
}

// settle returns why a program that has ended was stopped, once it is known what became of the
// worker meanwhile. A timeout stands only if the program had its time, and otherwise there is an error.
func (w *watch) settle(stoppedFor schema.Status, exit *pb.Exit, used time.Duration, needsWorker bool) (schema.Status, error) {
	c := &w.clock
	if c.starved && exit.Stopped {
		return "", fmt.Errorf("%w: the host was so busy that it waited for a processor for %v of %v",
			ErrHeldUp, c.wait.Total().Round(time.Millisecond), c.bound())
	}
	overran := time.Duration(exit.WallNanos)-c.wait.Total() > c.timeout
	unwatched := c.stalled && overran || exit.Overdue && (c.stalled || stoppedFor == "")
	if !unwatched || stoppedFor != "" && stoppedFor != schema.StatusTimeout {
		return stoppedFor, nil
	}
	// With no samples to go by, it has had its time if it computed throughout, or wanted nothing.
	due := time.Duration(float64(c.timeout) * min(w.limits.CPUs, 1))
	computed, slept := used >= due*9/10, exit.Stopped && !needsWorker && used+c.wait.Total() <= max(due/10, firstSample)
	if !overran || !computed && !slept {
		return "", fmt.Errorf("%w: its worker stood still while it ran", ErrHeldUp)
	}
	exit.Stopped = true // It may have ended by itself, but too late.
	return schema.StatusTimeout, nil
}

// needsWorker reports whether a program may have had to wait for the worker, which carries its streams and its network.
func (x execution) needsWorker(output *recorder) bool {
	return x.box.env != nil || output.shown > 0 || max(output.stdout.total, output.stderr.total) > pipeBytes ||
		len(x.request.Stdin)+len(x.request.StdinBytes) > pipeBytes
}
