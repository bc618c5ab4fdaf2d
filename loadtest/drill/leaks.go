package main

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/prometheus/procfs"

	"github.com/sandfleet/sandfleet/internal/launch"
)

// traces remembers what nodes had made when they were ended. Other fleets may
// share the machine, so only these can count as the drill's leaks.
type traces struct {
	mu        sync.Mutex
	processes []procfs.ProcStat
	cgroups   map[string]bool
}

// note records the processes below p and their cgroups, and returns the processes.
func (t *traces) note(p *launch.Process) (noted []procfs.ProcStat) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.cgroups == nil {
		t.cgroups = map[string]bool{}
	}
	below, _ := launch.Descendants(p.PID()) // findLeaks notices if nothing was ever noted.
	for _, each := range below {
		if stat, err := each.Stat(); err == nil {
			noted = append(noted, stat)
		}
		groups, _ := each.Cgroups()
		for _, g := range groups {
			// A worker's whole tree must go, with the sandboxes' groups in it.
			if parent, rest, found := strings.Cut(g.Path, "/sandfleet-"); found {
				tree, _, _ := strings.Cut(rest, "/")
				t.cgroups[parent+"/sandfleet-"+tree] = true
			}
		}
	}
	t.processes = append(t.processes, noted...)
	return noted
}

func (t *traces) String() string {
	return fmt.Sprintf("mounts, and the %d processes and %d cgroup trees that workers had when they were ended", len(t.processes), len(t.cgroups))
}

func stillAlive(processes []procfs.ProcStat) (alive []string) {
	for _, was := range processes {
		p, err := procfs.NewProc(was.PID)
		if err != nil {
			continue
		}
		if is, err := p.Stat(); err == nil && is.Starttime == was.Starttime && is.State != "Z" {
			alive = append(alive, fmt.Sprintf("process %d (%s)", is.PID, is.Comm))
		}
	}
	return alive
}

// cannotRun reports whether a process is frozen under cgroup v1, where it cannot
// die until the next worker's sweep, or is exiting and so may be waiting for one that is.
func cannotRun(was procfs.ProcStat) bool {
	const exiting = 0x4 // PF_EXITING
	p, err := procfs.NewProc(was.PID)
	if err != nil {
		return true
	}
	if is, err := p.Stat(); err != nil || is.Flags&exiting != 0 {
		return true
	}
	groups, _ := p.Cgroups()
	return slices.ContainsFunc(groups, func(g procfs.Cgroup) bool {
		state, _ := os.ReadFile("/sys/fs/cgroup/freezer" + g.Path + "/freezer.state")
		return slices.Contains(g.Controllers, "freezer") && string(state) == "FROZEN\n"
	})
}

// findLeaks looks into the queue and the store, shuts the fleet down, and looks at the machine.
func (d *drill) findLeaks(ctx context.Context) (leaks []string) {
	c := d.cluster
	if err := launch.Await(ctx, "an empty queue", waitLimit, d.queueIsEmpty); err != nil {
		leaks = append(leaks, err.Error())
	}
	if err := launch.Await(ctx, "an empty store", c.patience(), d.storeIsEmpty); err != nil {
		leaks = append(leaks, err.Error())
	}
	for _, n := range slices.Backward(c.nodes()) {
		if err := c.stop(n); err != nil {
			leaks = append(leaks, err.Error())
		}
	}
	if len(c.traces.processes) == 0 {
		leaks = append(leaks, "no sandbox was ever seen below a worker, so the drill cannot tell")
	}
	leaks = append(leaks, stillAlive(c.traces.processes)...)
	for _, tree := range slices.Sorted(maps.Keys(c.traces.cgroups)) {
		for _, hierarchy := range []string{"/sys/fs/cgroup", "/sys/fs/cgroup/*"} {
			left, _ := filepath.Glob(hierarchy + tree)
			leaks = append(leaks, left...)
		}
	}
	for _, n := range c.workers {
		mounts, err := os.ReadFile(n.host.mounts)
		if err != nil {
			return append(leaks, err.Error())
		}
		for mount := range strings.Lines(string(mounts)) {
			if strings.Contains(mount, c.launcher.Dir) && !strings.HasPrefix(mount, cover+" ") {
				leaks = append(leaks, "mount "+strings.TrimSpace(mount))
			}
		}
	}
	return leaks
}

// queueIsEmpty asks both the fleet and each replica.
func (d *drill) queueIsEmpty(ctx context.Context) error {
	fleet, err := d.ledger.doors.clients[0].Fleet(ctx)
	if err != nil {
		return err
	}
	for _, tier := range fleet.Tiers {
		if tier.Backlog > 0 || tier.Running > 0 {
			return fmt.Errorf("%d jobs wait and %d run", tier.Backlog, tier.Running)
		}
	}
	err = d.cluster.streamIsEmpty(ctx, "SANDFLEET_JOBS_process")
	for n := 1; n < d.cluster.partitions && err == nil; n++ {
		err = d.cluster.streamIsEmpty(ctx, fmt.Sprintf("SANDFLEET_JOBS-%d_process", n))
	}
	return err
}

// storeIsEmpty asks the fleet and each replica about sessions and their snapshots.
// The record of a deleted session stays for half a minute, which a short drill does not wait for.
func (d *drill) storeIsEmpty(ctx context.Context) error {
	sessions, err := d.callers.door().Sessions(ctx)
	if err != nil || len(sessions) > 0 {
		return cmp.Or(err, fmt.Errorf("%d sessions are listed", len(sessions)))
	}
	if err := d.callers.countCopies(ctx, 0); err != nil {
		return err
	}
	if err := d.cluster.streamIsEmpty(ctx, "SANDFLEET_SNAPSHOTS_process"); err != nil || d.short {
		return err
	}
	return d.cluster.streamIsEmpty(ctx, "SANDFLEET_SESSIONS_process")
}

func (c *cluster) streamIsEmpty(ctx context.Context, name string) error {
	for _, n := range c.servers {
		_, streams, err := n.jetStream(ctx)
		if err != nil {
			return err
		}
		i := slices.IndexFunc(streams, func(s stream) bool { return s.Name == name })
		if i < 0 {
			return fmt.Errorf("%s has no replica of %s", n.name, name)
		}
		if left := streams[i].State.Messages; left > 0 {
			return fmt.Errorf("%s still holds %d messages of %s", n.name, left, name)
		}
	}
	return nil
}
