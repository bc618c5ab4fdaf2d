package cgroup

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sandfleet/sandfleet/schema"
)

// Group is one sandbox's cgroup. It is a meter.Controller for all but the disk.
type Group struct {
	at layout
	// adopted is set for a group that holds the platform's processes too.
	adopted bool
	// cached is set for a group whose files are on a disk, and so fill the page cache.
	cached bool

	mu      sync.Mutex
	applied schema.Limits
	// ownBytes and ownTasks are the platform's share of an adopted group.
	ownBytes, ownTasks int64
	// restored is set for a group whose programs were there before its first limits.
	restored *Share
	// These are open from the first limits on. v2 resets the peak per open file.
	cpu, kills, peak counter
	oomKills         int64
	// mostHeld and mostCached are the largest readings since the peak was reset.
	mostHeld, mostCached int64
	// oldPeak is what the kernel's peak stood at when it could not be reset.
	oldPeak int64
}

// Of adopts the groups that a process is already in. With cached, their page cache is left out of the peak.
func Of(pid int, cached bool) (*Group, error) {
	at, err := locate(strconv.Itoa(pid))
	if err != nil {
		return nil, err
	}
	at.freezer = ""
	return &Group{at: at, adopted: true, cached: cached}, nil
}

// Add moves a process into the group.
func (g *Group) Add(pid int) error {
	for _, dir := range g.at.dirs() {
		if err := write(dir+"/cgroup.procs", strconv.Itoa(pid)); err != nil {
			return err
		}
	}
	return nil
}

// Entrances opens the files to which a single-threaded process writes "0" to
// join the group. The caller closes them, after an error too.
func (g *Group) Entrances() (fds []int, err error) {
	for _, dir := range g.at.dirs() {
		// Moving one's own thread takes no host-wide lock, but only v1 allows it.
		fd, err := open(dir+g.at.pick("/tasks", "/cgroup.procs"), unix.O_WRONLY)
		if err != nil {
			return fds, err
		}
		fds = append(fds, fd)
	}
	return fds, nil
}

// Kill sends SIGKILL to every process in the group.
func (g *Group) Kill() error {
	if g.at.v2 && write(g.at.memory+"/cgroup.kill", "1") == nil {
		return nil
	}
	for _, pid := range members(g.at.memory) {
		if err := unix.Kill(pid, unix.SIGKILL); err != nil && err != unix.ESRCH {
			return fmt.Errorf("kill process %d: %w", pid, err)
		}
	}
	return nil
}

// Release frees what Limit holds open. Remove does so too.
func (g *Group) Release() {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.cpu.close()
	g.kills.close()
	g.peak.close()
}

// Remove deletes the group, killing whatever is still in it.
func (g *Group) Remove() error {
	g.Release()
	// The memory folder goes last, since a sweep looks for that one.
	for _, dir := range slices.Backward(g.at.dirs()) {
		err := unix.Rmdir(dir)
		for pause := time.Millisecond; err == unix.EBUSY && pause < 20*time.Second; pause *= 2 {
			if err := g.Kill(); err != nil {
				return err
			}
			_ = g.Freeze(context.Background(), false) // under v1, the frozen cannot die
			time.Sleep(pause)
			err = unix.Rmdir(dir)
		}
		if err != nil && !errors.Is(err, os.ErrNotExist) {
			return fmt.Errorf("remove %s: %w", dir, err)
		}
	}
	return nil
}

func members(dir string) (pids []int) {
	list, _ := os.ReadFile(dir + "/cgroup.procs")
	for field := range strings.FieldsSeq(string(list)) {
		// A process of another pid namespace is listed as 0.
		if pid, _ := strconv.Atoi(field); pid > 0 {
			pids = append(pids, pid)
		}
	}
	return pids
}
