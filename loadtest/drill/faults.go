package main

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/sandfleet/sandfleet/internal/launch"
)

type fault struct {
	name, about string
	// cause breaks something and mends it, and says what happened.
	cause func(context.Context, *drill) (string, error)
	// needsRoot is set for one that works on the nodes' namespaces.
	needsRoot bool
	// role is the kind of node that the fault takes away.
	role string
}

// The roles.
const (
	worker     = "worker"
	dispatcher = "dispatcher"
	natsServer = "nats"
)

const noisyFault = "noisy-tenant"

var faults = []fault{
	outage("kill-worker", "SIGKILL a worker", worker, kill),
	outage("kill-dispatcher", "SIGKILL a dispatcher", dispatcher, kill),
	outage("kill-leader", "SIGKILL the NATS leader", natsServer, kill),
	outage("stop-worker", "SIGSTOP a worker until its jobs have run elsewhere", worker, freeze),
	outage("stop-dispatcher", "SIGSTOP a dispatcher", dispatcher, freeze),
	outage("stop-leader", "SIGSTOP the NATS leader", natsServer, freeze),
	outage("drain-worker", "SIGTERM a worker, and start it once the others have its work", worker, drain),
	{name: "full-store", about: "fill the store until jobs are refused", cause: fillStore, role: "store"},
	{name: "full-disk", about: "fill a NATS server's disk, and restart it once there is room", cause: fillDisk, role: natsServer, needsRoot: true},
	{name: noisyFault, about: "another tenant spins in sessions, prints, and sends large bodies and long batches", cause: makeNoise, role: "tenant"},
	rolling("restart-workers", worker),
	rolling("restart-dispatchers", dispatcher),
	rolling("restart-nats", natsServer),
	partition(outage("cut-worker", "drop a worker's packets", worker, cutOff)),
	partition(outage("cut-dispatcher", "drop a dispatcher's packets, but not its callers'", dispatcher, cutOff)),
	partition(outage("cut-leader", "drop the NATS leader's packets", natsServer, cutOff)),
	partition(fault{name: "split-leader", about: "part the NATS leader from its peers, but not from its clients", cause: splitLeader, role: natsServer}),
}

var shortDrill = []string{
	"kill-worker+kill-dispatcher+kill-leader",
	"stop-worker+stop-dispatcher+stop-leader",
	"cut-worker+full-store",
	"full-disk+noisy-tenant",
	"restart-workers+restart-dispatchers+restart-nats",
}

var sessionDrill = []string{"drain-worker", "kill-worker", "stop-worker", "cut-worker"}

// stage is a set of faults that strike together.
type stage []fault

// parseStages returns every fault in turn if none is named.
func parseStages(names []string) ([]stage, error) {
	var known []string
	for _, f := range faults {
		known = append(known, f.name)
	}
	if len(names) == 0 {
		names = known
	}
	stages := make([]stage, len(names))
	for n, joined := range names {
		for name := range strings.SplitSeq(joined, "+") {
			i := slices.Index(known, name)
			if i < 0 {
				return nil, fmt.Errorf("no fault is named %q; choose from %s", name, strings.Join(known, ", "))
			}
			if slices.ContainsFunc(stages[n], func(f fault) bool { return f.role == faults[i].role }) {
				return nil, fmt.Errorf("%s: join only faults that strike different kinds of process", joined)
			}
			stages[n] = append(stages[n], faults[i])
		}
	}
	return stages, nil
}

// blow takes a node away, and returns what brings it back.
type blow func(*cluster, *node) (mend func(context.Context) error, err error)

// outage lasts until the fleet has answered every job, and every session, without the node.
func outage(name, about, role string, strike blow) fault {
	return fault{name: name, about: about, role: role, cause: func(ctx context.Context, d *drill) (string, error) {
		victim, label, err := d.cluster.victim(ctx, role)
		if err != nil {
			return "", err
		}
		d.callers.stir(ctx, victim.name)
		struck := time.Now()
		mend, err := strike(d.cluster, victim)
		if err != nil {
			return "", err
		}
		if err := d.awaitProgress(ctx); err != nil {
			return "", fmt.Errorf("without %s: %w", label, err)
		}
		return fmt.Sprintf("all answered without %s after %.1f s", label, time.Since(struck).Seconds()), mend(ctx)
	}}
}

func partition(f fault) fault {
	f.needsRoot = true
	return f
}

func drain(c *cluster, n *node) (func(context.Context) error, error) {
	return func(context.Context) error { return c.start(n) }, c.stop(n)
}

func kill(c *cluster, n *node) (func(context.Context) error, error) {
	children := c.traces.note(n.process)
	c.deaths.strike(n)
	n.process.Kill()
	return func(ctx context.Context) error {
		// Before the restart, whose sweep would hide them.
		err := launch.Await(ctx, "the sandboxes of "+n.name+" to die with it", waitLimit, func(context.Context) error {
			if alive := stillAlive(slices.DeleteFunc(slices.Clone(children), cannotRun)); len(alive) > 0 {
				return fmt.Errorf("still running: %s", strings.Join(alive, ", "))
			}
			return nil
		})
		if err != nil {
			return err
		}
		return c.start(n)
	}, nil
}

func freeze(c *cluster, n *node) (func(context.Context) error, error) {
	c.deaths.strike(n)
	n.process.Signal(syscall.SIGSTOP)
	return func(context.Context) error {
		n.process.Signal(syscall.SIGCONT)
		return nil
	}, nil
}

func cutOff(c *cluster, n *node) (func(context.Context) error, error) {
	c.deaths.strike(n)
	return func(context.Context) error { return n.host.rejoin() }, n.cutFrom(c.nodes())
}

// splitLeader lasts a fixed time. The server keeps its clients, so the fleet
// may have no dispatcher or worker left that can reach the majority.
func splitLeader(ctx context.Context, d *drill) (string, error) {
	const lasts = 12 * time.Second
	victim, label, err := d.cluster.victim(ctx, natsServer)
	if err != nil {
		return "", err
	}
	d.cluster.deaths.strike(victim)
	if err := victim.cutFrom(d.cluster.servers); err != nil {
		return "", err
	}
	if err := launch.Sleep(ctx, lasts); err != nil {
		return "", err
	}
	return fmt.Sprintf("%s was alone with its clients for %v", label, lasts), victim.host.rejoin()
}

func rolling(name, role string) fault {
	return fault{name: name, about: "SIGTERM and start each in turn", role: role, cause: func(ctx context.Context, d *drill) (string, error) {
		began, nodes := time.Now(), d.cluster.withRole(role)
		for _, n := range nodes {
			if err := d.cluster.stop(n); err != nil {
				return "", err
			}
			if err := d.cluster.start(n); err != nil {
				return "", err
			}
			if err := d.awaitNode(ctx, n); err != nil {
				return "", err
			}
		}
		return fmt.Sprintf("%d restarted in %.1f s", len(nodes), time.Since(began).Seconds()), nil
	}}
}
