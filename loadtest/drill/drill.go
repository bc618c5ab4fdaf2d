package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os/exec"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/sandfleet/sandfleet/internal/launch"
)

// waitLimit bounds every wait. It is far longer than any recovery should take:
// the drill reports times, and fails only on a fleet that is stuck.
const waitLimit = 2 * time.Minute

type drill struct {
	options
	started time.Time
	cluster *cluster
	ledger  *ledger
	callers *callers
	caused  atomic.Int64
	skipped atomic.Int64
}

func (d *drill) say(format string, args ...any) {
	fmt.Printf("%6.1fs  %s\n", time.Since(d.started).Seconds(), fmt.Sprintf(format, args...))
}

func (d *drill) run(ctx context.Context, l *launch.Launcher, isolated bool) (err error) {
	if d.cluster, err = newCluster(l, isolated, d.storeMB(), d.noisyMB(), d.sessions, d.partitions); err != nil {
		return err
	}
	if d.ledger, err = newLedger(d.cluster); err != nil {
		return err
	}
	defer d.ledger.close()
	if d.callers, err = newCallers(d.cluster, d.interval); err != nil {
		return err
	}
	defer d.callers.doors.close()
	defer d.cluster.stopWorkers()
	if err := d.start(ctx); err != nil {
		return err
	}
	d.say("up: %d NATS servers (TLS, credentials, fsync always), %d dispatchers, %d workers; %g jobs a second over HTTP and NATS",
		len(d.cluster.servers), len(d.cluster.dispatchers), len(d.cluster.workers), d.rate)
	if err := d.callers.open(ctx, d.say); err != nil {
		return fmt.Errorf("open the sessions: %w", err)
	}

	began := time.Now()
	stopLoad, stopCells := d.ledger.startLoad(ctx, d.rate), d.callers.start(ctx)
	err = d.causeFaults(ctx)
	stopLoad()
	stopCells()
	d.say("sent %.0f jobs a second", float64(d.ledger.sent())/time.Since(began).Seconds())
	if ctx.Err() != nil {
		return errors.Join(fmt.Errorf("interrupted: %w", cmp.Or(err, ctx.Err())), d.callers.summarize(d.say))
	}
	if err != nil {
		d.say("giving up; the jobs that are still under way count as lost")
		d.ledger.abandon()
		return errors.Join(err, d.ledger.summarize(d.say), d.callers.summarize(d.say))
	}
	return d.conclude(ctx)
}

// storeMB holds the drill's results and snapshots, and yet fills in seconds.
func (d *drill) storeMB() int {
	const jobsPerFault, resultsPerMB, agentMB, memoryMB = 400, 300, 64, 16
	snapshots := d.sessions
	if _, err := exec.LookPath("criu"); err == nil && d.sessions > 0 {
		snapshots = agentMB + d.sessions*memoryMB // This counts those that wait to be collected.
	}
	// Snapshots get at most half of a store.
	return 12 + max(d.jobs, jobsPerFault*max(d.faults, len(d.stages)))/resultsPerMB + 2*snapshots + d.noisyMB()
}

// noisyMB lets the noisy tenant print in the first rounds, after which its share refuses more.
func (d *drill) noisyMB() int {
	if !slices.ContainsFunc(slices.Concat(d.stages...), func(f fault) bool { return f.name == noisyFault }) {
		return 1
	}
	return noiseMB + loudCells*(1+d.faults/len(d.stages)+d.jobs/20_000)
}

// start brings NATS up first only because that is quicker.
func (d *drill) start(ctx context.Context) error {
	c := d.cluster
	for _, group := range [][]*node{c.servers, slices.Concat(c.dispatchers, c.workers)} {
		for _, n := range group {
			if err := c.start(n); err != nil {
				return err
			}
		}
		if err := d.awaitHealth(ctx, group...); err != nil {
			return err
		}
	}
	return nil
}

func (d *drill) causeFaults(ctx context.Context) error {
	for n := 0; n < len(d.stages) || int(d.caused.Load()+d.skipped.Load()) < d.faults || d.ledger.sent() < d.jobs; n++ {
		if err := launch.Sleep(ctx, d.calm); err != nil {
			return err
		}
		// Each stage meets a fleet that is whole and busy, and no job meets two.
		if err := d.awaitProgress(ctx); err != nil {
			return err
		}
		strikes, strikeCtx := errgroup.WithContext(ctx)
		for _, f := range d.stages[n%len(d.stages)] {
			strikes.Go(func() error { return d.cause(strikeCtx, f) })
		}
		if err := strikes.Wait(); err != nil {
			return err
		}
		if err := d.awaitHealth(ctx, d.cluster.nodes()...); err != nil {
			return err
		}
		if err := d.callers.awaitOneCopyEach(ctx); err != nil {
			return err
		}
		d.cluster.deaths.end(time.Now())
	}
	return d.callers.awaitRound(ctx)
}

// awaitProgress returns once all jobs so far are answered, and each session has answered again.
func (d *drill) awaitProgress(ctx context.Context) error {
	waits, ctx := errgroup.WithContext(ctx)
	waits.Go(func() error { return d.ledger.awaitProgress(ctx) })
	waits.Go(func() error { return d.callers.awaitRound(ctx) })
	return waits.Wait()
}

func (d *drill) cause(ctx context.Context, f fault) error {
	if f.needsRoot && !d.cluster.network.isolated {
		d.skipped.Add(1)
		d.say("SKIPPED %s: namespaces need root", f.name)
		return nil
	}
	outcome, err := f.cause(ctx, d)
	if err != nil {
		return fmt.Errorf("%s: %w", f.name, err)
	}
	d.say("fault %d, by job %d, %s: %s", d.caused.Add(1), d.ledger.sent(), f.name, outcome)
	return nil
}

func (d *drill) awaitHealth(ctx context.Context, nodes ...*node) error {
	for _, n := range nodes {
		if err := d.awaitNode(ctx, n); err != nil {
			return err
		}
	}
	return nil
}

func (d *drill) awaitNode(ctx context.Context, n *node) error {
	return launch.Await(ctx, n.name+" to be healthy", waitLimit, func(ctx context.Context) error {
		if err := n.process.Err(); err != nil {
			return err
		}
		if n.healthURL != "" {
			return fetch(ctx, n.healthURL, new(any))
		}
		return d.ledger.seesWorker(ctx, n.name)
	})
}

func (d *drill) conclude(ctx context.Context) error {
	d.ledger.audit(ctx)
	problems := []error{d.ledger.summarize(d.say), d.callers.audit(d.cluster), d.callers.deleteAll(ctx), d.callers.summarize(d.say)}
	leaks := d.findLeaks(ctx)
	for _, leak := range leaks {
		problems = append(problems, errors.New("leaked: "+leak))
	}
	d.say("%d leaks among queued jobs, snapshots, %s", len(leaks), d.cluster.traces.String())
	if err := errors.Join(problems...); err != nil {
		return err
	}
	summary := []string{fmt.Sprintf("passed: %d jobs, %d sessions, %d faults", d.ledger.sent(), d.sessions, d.caused.Load())}
	if n := d.skipped.Load(); n > 0 {
		summary = append(summary, fmt.Sprintf("%d faults SKIPPED", n))
	}
	if d.callers.whyNoMemory != "" {
		summary = append(summary, "keeping variables SKIPPED")
	}
	d.say("%s", strings.Join(summary, ", "))
	return nil
}
