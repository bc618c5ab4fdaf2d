package cgroup

import (
	"cmp"
	"errors"
)

// mostOwnMB bounds the platform's share of a restored group. The pages that
// interpreters shared with a template are in it from then on, and so is the agent's copy.
const mostOwnMB = 256

// The agent, and the tool that restores it, take about this much of a group.
const restorerMB, restorerTasks = 48, 64

// Share is what a group's programs held when they were saved. It is a stored format.
type Share struct {
	Bytes    int64 `json:"bytes"`
	OwnTasks int64 `json:"own_tasks"`
	// These were the group's limits.
	LimitMB   int64   `json:"limit_mb"`
	Processes int64   `json:"processes"`
	CPUs      float64 `json:"cpus"`
}

// Fits reports whether Expect leaves room to restore programs of that size.
func (s Share) Fits(bytes int64) bool { return bytes>>20 <= s.LimitMB+mostOwnMB-restorerMB }

// Share reads it from a group that has its limits.
func (g *Group) Share() (Share, error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	held, err := g.held()
	return Share{max(held-g.ownBytes, 0), g.ownTasks, g.applied.MemoryMB, g.applied.Processes, g.applied.CPUs}, err
}

// Expect bounds a group into which programs are restored. The first Limit will count their
// share against them, and not as the platform's. Until then they may use all of one processor.
func (g *Group) Expect(share Share) error {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.restored = &share
	return errors.Join(g.limitMemory((share.LimitMB+mostOwnMB)<<20), g.limitCPU(max(share.CPUs, 1)),
		write(g.at.pids+"/pids.max", itoa(min(share.OwnTasks+share.Processes+restorerTasks, mostTasks))))
}

// Overflowed reports whether the bound from Expect, and not the host, has killed a process.
func (g *Group) Overflowed() bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	kills, _ := g.countKills()
	peak, _ := number(g.peakPath(), "")
	return kills > 0 && peak>>20 >= g.restored.LimitMB+mostOwnMB-1
}

// Members lists the group's processes.
func (g *Group) Members() []int { return members(g.at.memory) }

// Freezer is the folder that controls whether the group is frozen.
func (g *Group) Freezer() string { return g.at.freezer }

// Visit has a process from outside freeze with the group, until leave.
func (g *Group) Visit(pid int) (leave func() error, err error) {
	home, err := locate(itoa(int64(pid)))
	if err != nil {
		return nil, err
	}
	if g.at.freezer == "" || home.freezer == "" {
		return nil, errNoFreezer
	}
	leave = func() error { return write(home.freezer+"/cgroup.procs", itoa(int64(pid))) }
	if err := write(g.at.freezer+"/cgroup.procs", itoa(int64(pid))); err != nil {
		return nil, errors.Join(err, leave())
	}
	return leave, nil
}

// Dismiss moves a process of the group to another, and out of reach of its freezer.
func (g *Group) Dismiss(pid int, to *Group) error {
	if g.at.v2 || g.at.freezer == "" {
		return to.Add(pid)
	}
	own, err := locate("self")
	return cmp.Or(err, to.Add(pid), write(own.freezer+"/cgroup.procs", itoa(int64(pid))))
}
