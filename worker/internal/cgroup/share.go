package cgroup

import (
	"cmp"
	"errors"
)

// mostOwnMB bounds the platform's share of a restored group. The pages that
// interpreters shared with a template are in it from then on, and so is the agent's copy.
const mostOwnMB = 256

// Share is what a group's programs held when they were saved. It is a stored format.
type Share struct {
	Bytes    int64 `json:"bytes"`
	OwnTasks int64 `json:"own_tasks"`
	LimitMB  int64 `json:"limit_mb"`
}

// Share reads it from a group that has its limits.
func (g *Group) Share() (Share, error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	held, err := g.held()
	return Share{max(held-g.ownBytes, 0), g.ownTasks, g.applied.MemoryMB}, err
}

// Expect bounds an empty group into which programs are to be restored. The first
// Limit will count their share against them, and not as the platform's.
func (g *Group) Expect(share Share) error {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.restored = &share
	return g.limitMemory((share.LimitMB + mostOwnMB) << 20)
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
