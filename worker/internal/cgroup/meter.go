package cgroup

import (
	"context"
	"errors"
	"os"
	"strconv"

	"golang.org/x/sys/unix"

	"github.com/sandfleet/sandfleet/schema"
	"github.com/sandfleet/sandfleet/worker/internal/meter"
)

const (
	// The kernel's default period and least quota, in microseconds.
	cpuPeriod, leastQuota = 100_000, 1000
	// mostTasks is the kernel's bound on pids.max.
	mostTasks = 1 << 22
)

var errHostMemory = errors.New("the host ran out of memory and killed a program that was within its limit")

// Limit applies the limits on processors, memory and processes that are not
// zero, and starts a new peak.
func (g *Group) Limit(_ context.Context, limits schema.Limits) error {
	g.mu.Lock()
	defer g.mu.Unlock()
	first := g.applied == schema.Limits{}
	if first {
		if err := g.begin(); err != nil {
			return err
		}
	}
	limits = limits.Or(g.applied)
	var err error
	if limits.MemoryMB != g.applied.MemoryMB {
		err = g.limitMemory(g.ownBytes + limits.MemoryMB<<20)
	}
	if limits.Processes != g.applied.Processes {
		err = errors.Join(err, write(g.at.pids+"/pids.max", itoa(min(g.ownTasks+limits.Processes, mostTasks))))
	}
	if limits.CPUs != g.applied.CPUs {
		err = errors.Join(err, g.limitCPU(limits.CPUs))
	}
	g.applied = limits
	if !first || g.adopted {
		g.resetPeak()
		g.mostHeld, g.mostCached = 0, 0
		g.oomKills, _ = g.countKills() // those went with the old peak
	}
	return err
}

func (g *Group) begin() error {
	// Swap would turn a memory limit into slowness. A kernel may have none.
	err := write(g.at.memory+g.at.pick("/memory.swappiness", "/memory.swap.max"), "0")
	if err != nil && !errors.Is(err, os.ErrNotExist) {
		return err
	}
	// Count makes do without any that cannot be opened.
	_, _, _ = g.cpu.open(g.cpuPath(), unix.O_RDONLY), g.kills.open(g.killsPath(), unix.O_RDONLY), g.peak.open(g.peakPath(), unix.O_RDWR)
	if !g.adopted {
		return nil
	}
	// The page cache is left out: it gives way, and would add to the limit.
	held, err1 := g.held()
	tasks, err2 := number(g.at.pids+"/pids.current", "")
	// One of the tasks is the interpreter that waits to become the program.
	g.ownBytes, g.ownTasks = held, max(tasks-1, 0)
	if g.restored != nil {
		g.ownBytes, g.ownTasks = min(max(held-g.restored.Bytes, 0), mostOwnMB<<20), g.restored.OwnTasks
	}
	return errors.Join(err1, err2)
}

// held returns the memory that the kernel cannot take back.
func (g *Group) held() (int64, error) {
	anonymous, err1 := number(g.at.memory+"/memory.stat", g.at.pick("total_rss", "anon"))
	files, err2 := number(g.at.memory+"/memory.stat", g.at.pick("total_shmem", "shmem"))
	return anonymous + files, errors.Join(err1, err2)
}

// withoutCache takes a disk's page cache out of a peak. The kernel keeps no peak
// for the rest, so this goes by what each reading saw.
func (g *Group) withoutCache(peak int64) int64 {
	held, _ := g.held()
	used, _ := number(g.at.memory+g.at.pick("/memory.usage_in_bytes", "/memory.current"), "")
	g.mostHeld, g.mostCached = max(g.mostHeld, held), max(g.mostCached, used-held)
	return max(peak-g.mostCached, g.mostHeld)
}

func (g *Group) limitMemory(bytes int64) error {
	if g.at.v2 {
		return write(g.at.memory+"/memory.max", itoa(bytes))
	}
	if g.adopted {
		_ = write(g.at.memory+"/memory.memsw.limit_in_bytes", "-1") // it would bound the limit
	}
	err := write(g.at.memory+"/memory.limit_in_bytes", itoa(bytes))
	if errors.Is(err, unix.EBUSY) {
		// v1 refuses a limit below present use. The next best leaves no room.
		used, _ := number(g.at.memory+"/memory.usage_in_bytes", "")
		return write(g.at.memory+"/memory.limit_in_bytes", itoa(used))
	}
	return err
}

func (g *Group) limitCPU(cpus float64) error {
	quota := itoa(max(int64(cpus*cpuPeriod), leastQuota))
	if g.at.v2 {
		return write(g.at.cpu+"/cpu.max", quota+" "+itoa(cpuPeriod))
	}
	err := write(g.at.cpu+"/cpu.cfs_quota_us", quota)
	if errors.Is(err, unix.EINVAL) {
		// v1 refuses more than a parent group has, whose quota then holds.
		return write(g.at.cpu+"/cpu.cfs_quota_us", "-1")
	}
	return err
}

func (g *Group) peakPath() string {
	return g.at.memory + g.at.pick("/memory.max_usage_in_bytes", "/memory.peak")
}

// resetPeak can only note the old peak under v2 before Linux 6.12.
func (g *Group) resetPeak() {
	if g.peak.opened {
		if _, err := unix.Write(g.peak.fd, []byte("0")); err == nil {
			return
		}
	}
	g.oldPeak, _ = g.peak.read(g.peakPath(), "")
}

func (g *Group) cpuPath() string { return g.at.cpuacct + g.at.pick("/cpuacct.usage", "/cpu.stat") }

func (g *Group) killsPath() string {
	return g.at.memory + g.at.pick("/memory.oom_control", "/memory.events")
}

// Count reads the group's counters. It fails if the host, and not the group's
// own limit, has killed one of its processes.
func (g *Group) Count(context.Context) (meter.Counters, error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	cpu, err := g.used()
	if err != nil {
		return meter.Counters{}, err
	}
	kills, err := g.countKills()
	if err != nil {
		return meter.Counters{}, err
	}
	// v2 has had a peak only since Linux 5.19. Before that it reads as zero.
	peak, _ := g.peak.read(g.peakPath(), "")
	if kills > g.oomKills && peak > 0 && peak < g.applied.MemoryMB<<20/2 {
		err = errHostMemory
	}
	g.oomKills = kills
	if g.oldPeak > 0 && peak <= g.oldPeak {
		peak = g.withoutCache(0) // only the readings tell of a lower one
	} else if g.cached {
		peak = g.withoutCache(peak)
	}
	return meter.Counters{CPUNanos: int64(cpu), PeakBytes: max(peak-g.ownBytes, 0), OOMKills: kills}, err
}

func (g *Group) countKills() (int64, error) {
	return g.kills.read(g.killsPath(), "oom_kill")
}

func itoa(n int64) string { return strconv.FormatInt(n, 10) }
