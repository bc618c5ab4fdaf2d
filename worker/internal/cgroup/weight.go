package cgroup

import (
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"
)

// scale is a cgroup version's range of weights.
type scale struct {
	least, most float64
	// usual is the kernel's default. Within a tree one processor has more, which leaves room for fine fractions.
	usual, inTree float64
}

func (l layout) scale() scale {
	if l.v2 {
		return scale{least: 1, most: 10_000, usual: 100, inTree: 2000}
	}
	return scale{least: 2, most: 1 << 18, usual: 1024, inTree: 8192}
}

func (l layout) weigh(dir string, weight float64) error {
	s := l.scale()
	return write(dir+l.pick("/cpu.shares", "/cpu.weight"), itoa(int64(min(max(weight, s.least), s.most))))
}

func isTree(dir string) bool { return strings.HasPrefix(filepath.Base(dir), treePrefix) }

// Weigh sets the group's claim on contended processors against its siblings. A new group has 1.
func (g *Group) Weigh(weight float64) error {
	if isTree(filepath.Dir(g.at.cpu)) {
		return g.at.weigh(g.at.cpu, weight*g.at.scale().inTree)
	}
	return g.at.weigh(g.at.cpu, weight*g.at.scale().usual)
}

// Name is that of the group's folder.
func (g *Group) Name() string { return filepath.Base(g.at.cpu) }

// Tree returns the folder of the tree that holds the group, or "" if none does.
func (g *Group) Tree() string {
	for dir := filepath.Dir(g.at.cpu); dir != "/"; dir = filepath.Dir(dir) {
		if isTree(dir) {
			return dir
		}
	}
	return ""
}

// WeighTree is Weigh for the group's whole tree, against the worker and its other trees.
func (g *Group) WeighTree(weight float64) error {
	return g.at.weigh(g.Tree(), weight*g.at.scale().usual)
}

// Used returns the processor time of all that has run in the group.
func (g *Group) Used() (time.Duration, error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.used()
}

func (g *Group) used() (time.Duration, error) {
	used, err := g.cpu.read(g.cpuPath(), g.at.pick("", "usage_usec"))
	if g.at.v2 {
		used *= 1000
	}
	return time.Duration(used), err
}

// Threads returns the folder in the host's /proc of each of the group's threads.
func (g *Group) Threads() (dirs []string) {
	list, _ := os.ReadFile(g.at.cpu + g.at.pick("/tasks", "/cgroup.threads"))
	for id := range strings.FieldsSeq(string(list)) {
		if n, _ := strconv.Atoi(id); n > 0 {
			dirs = append(dirs, "/proc/"+id)
		}
	}
	return dirs
}
