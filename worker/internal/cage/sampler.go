package cage

import (
	"context"
	"os"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sandfleet/sandfleet/schema"
	"github.com/sandfleet/sandfleet/worker/internal/guest"
)

const sampleEvery = 10 * time.Millisecond

// sampler stands in for a cgroup. It reads the sandbox's /proc, and kills the
// largest process when they hold too much, as the kernel would. Unlike
// RLIMIT_AS it counts use and not address space, but a program can overshoot
// between samples.
type sampler struct {
	cage      *Cage
	exitedCPU atomic.Int64

	mu       sync.Mutex
	timer    *time.Timer
	stopped  bool
	limit    int64
	counters guest.Counters
	// inherited is what each fork shares with its template.
	inherited int64
}

func (s *sampler) Limit(_ context.Context, limits schema.Limits) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.limit, s.counters.PeakBytes = limits.MemoryMB<<20, 0
	if s.timer == nil {
		for _, task := range guest.ReadTasks(s.cage.Root()) {
			s.inherited = s.read(task.PID, "status", "RssAnon:")
		}
		s.timer = time.AfterFunc(sampleEvery, s.tick)
	}
	return nil
}

func (s *sampler) Count(context.Context) (guest.Counters, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.stopped {
		s.sample()
	}
	return s.counters, nil
}

func (s *sampler) tick() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.stopped {
		began := time.Now()
		s.sample()
		s.timer.Reset(max(sampleEvery, 4*time.Since(began)))
	}
}

func (s *sampler) stop() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.stopped = true
	return nil
}

func (s *sampler) sample() {
	cpu := s.exitedCPU.Load()
	var private, largest int64
	victim := 0
	for _, task := range guest.ReadTasks(s.cage.Root()) {
		cpu += task.CPU.Nanoseconds()
		// Private pages miss what forks share, and the largest process covers that.
		own := s.read(task.PID, "smaps_rollup", "Private_Dirty:")
		private += own
		if resident := max(own, s.read(task.PID, "status", "RssAnon:")-s.inherited); resident > largest {
			largest, victim = resident, task.PID
		}
	}
	var disk unix.Statfs_t
	_ = unix.Statfs(s.cage.Root()+"/tmp", &disk)
	used := max(private, largest) + int64(disk.Blocks-disk.Bfree)*disk.Bsize
	s.counters.CPUNanos = max(s.counters.CPUNanos, cpu)
	s.counters.PeakBytes = max(s.counters.PeakBytes, used)
	if s.limit > 0 && used > s.limit && victim != 0 && s.cage.Signal(victim, unix.SIGKILL) == nil {
		s.counters.OOMKills++
	}
}

// read returns the bytes on one line of a process's file, or 0 if it has gone.
func (s *sampler) read(pid int, file, key string) int64 {
	text, _ := os.ReadFile(s.cage.Root() + "/proc/" + strconv.Itoa(pid) + "/" + file)
	_, rest, _ := strings.Cut(string(text), "\n"+key)
	number, _, _ := strings.Cut(strings.TrimSpace(rest), " ")
	kilobytes, _ := strconv.ParseInt(number, 10, 64)
	return kilobytes << 10
}
