package meter

import (
	"cmp"
	"context"
	"fmt"
	"strconv"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sandfleet/sandfleet/schema"
	"github.com/sandfleet/sandfleet/worker/internal/proc"
)

// SampleEvery is how often a Sampler looks.
const SampleEvery = 10 * time.Millisecond

// fastestFill is about how many bytes a program can touch in a nanosecond.
const fastestFill = 4

// Sampler stands in for a cgroup. It reads the sandbox's /proc, and kills the
// largest process when they hold too much, as the kernel would. Unlike
// RLIMIT_AS it counts use and not address space, but a program can overshoot
// between samples.
type Sampler struct {
	// Root leads to the sandbox's root.
	Root string
	// Signal signals one of its programs, and fails for the platform's processes.
	Signal func(pid int, signal syscall.Signal) error
	// FilesInMemory is set if what programs write counts as memory.
	FilesInMemory bool
	// OwnKernel is set if the sandbox has a kernel to itself, whose totals are then its own.
	OwnKernel bool

	exitedCPU atomic.Int64

	mu       sync.Mutex
	timer    *time.Timer
	stopped  bool
	limit    int64
	counters Counters
	// inherited is what each fork shares with its template, and own the platform's share of the total.
	inherited, own int64
	// victim was killed last, and its memory is on its way back.
	victim int
	// blind is why a sample since the last Count may have missed something.
	blind error
}

// Exited adds the processor time of a process that has left /proc.
func (s *Sampler) Exited(cpu time.Duration) { s.exitedCPU.Add(int64(cpu)) }

// Limit implements Meter, for memory alone.
func (s *Sampler) Limit(_ context.Context, limits schema.Limits) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.limit, s.counters.PeakBytes = limits.MemoryMB<<20, 0
	if s.timer == nil {
		for _, pid := range proc.PIDs(s.Root) {
			s.inherited = s.read(pid, "status", "RssAnon:")
		}
		s.own, _ = s.measure(s.tasks())
		s.timer = time.AfterFunc(SampleEvery, s.tick)
	}
	s.timer.Reset(SampleEvery)
	return nil
}

// Count implements Meter. It fails if, at any time since the last call, /proc could not be read.
func (s *Sampler) Count(context.Context) (Counters, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.stopped {
		s.sample()
	}
	blind := s.blind
	if s.blind = nil; blind != nil {
		return s.counters, fmt.Errorf("sample the sandbox's processes: %w", blind)
	}
	return s.counters, nil
}

// Freeze implements Freezer with signals, which a program's parent can notice.
func (s *Sampler) Freeze(ctx context.Context, frozen bool) error {
	signal := syscall.SIGCONT
	if frozen {
		signal = syscall.SIGSTOP
	}
	// A process may fork before its signal arrives.
	reached := map[int]bool{}
	for more := true; more && ctx.Err() == nil; {
		more = false
		for _, pid := range proc.PIDs(s.Root) {
			if !reached[pid] {
				reached[pid], more = true, frozen
				_ = s.Signal(pid, signal)
			}
		}
	}
	return ctx.Err()
}

// Stop ends the sampling.
func (s *Sampler) Stop() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.stopped = true
}

func (s *Sampler) tick() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.stopped {
		return
	}
	// A kernel's total is cheap to read, and says how long programs need to reach their limit.
	if s.OwnKernel {
		if used, _ := s.measure(nil); used-s.own <= s.limit {
			s.counters.PeakBytes = max(s.counters.PeakBytes, used-s.own)
			s.timer.Reset(max(SampleEvery, time.Duration(s.limit-used+s.own)/fastestFill))
			return
		}
	}
	began := time.Now()
	s.sample()
	s.timer.Reset(max(SampleEvery, 4*time.Since(began)))
}

func (s *Sampler) sample() {
	tasks, cpu, dying := s.tasks(), s.exitedCPU.Load(), false
	for _, task := range tasks {
		cpu += task.CPU.Nanoseconds()
		dying = dying || task.PID == s.victim && !task.Zombie
	}
	used, largest := s.measure(tasks)
	used -= s.own
	s.counters.CPUNanos = max(s.counters.CPUNanos, cpu)
	s.counters.PeakBytes = max(s.counters.PeakBytes, used)
	if s.limit > 0 && used > s.limit && largest != 0 && !dying && s.Signal(largest, unix.SIGKILL) == nil {
		s.victim = largest
		s.counters.OOMKills++
	}
}

// measure returns the memory in use, and the program that holds the most.
func (s *Sampler) measure(tasks []proc.Task) (used int64, largest int) {
	var private, most int64
	for _, task := range tasks {
		if task.Zombie || !s.isProgram(task.PID) {
			continue
		}
		var resident int64
		if s.OwnKernel {
			resident = s.read(task.PID, "status", "VmRSS:")
		} else {
			// Private pages miss what forks share, and the largest process covers that.
			dirty := s.read(task.PID, "smaps_rollup", "Private_Dirty:")
			private += dirty
			resident = max(dirty, s.read(task.PID, "status", "RssAnon:")-s.inherited)
		}
		if resident > most {
			most, largest = resident, task.PID
		}
	}
	if used = max(private, most); s.OwnKernel {
		used = s.size("meminfo", "AnonPages:")
	}
	var files unix.Statfs_t
	if s.FilesInMemory && unix.Statfs(s.Root+"/tmp", &files) == nil {
		used += int64(files.Blocks-files.Bfree) * files.Bsize
	}
	return used, largest
}

func (s *Sampler) read(pid int, file, key string) int64 {
	return s.size(strconv.Itoa(pid)+"/"+file, key)
}

func (s *Sampler) size(file, key string) int64 {
	bytes, err := proc.ReadBytes(s.Root, file, key)
	s.note(err)
	return bytes
}

func (s *Sampler) tasks() []proc.Task {
	tasks, err := proc.AllTasks(s.Root)
	s.blind = cmp.Or(s.blind, err)
	return tasks
}

func (s *Sampler) isProgram(pid int) bool {
	err := s.Signal(pid, 0)
	s.note(err)
	return err == nil
}

// note passes over the errors of a process that has ended or that hides its memory map.
func (s *Sampler) note(err error) {
	if proc.Starved(err) {
		s.blind = err
	}
}
