//go:build linux

package worker

import (
	"fmt"
	"runtime"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/sandfleet/sandfleet/schema"
)

// BenchmarkQueue measures HTTP, the dispatcher, JetStream with fsync and the
// worker's loop, with no sandbox. The caller's own work is counted too.
func BenchmarkQueue(b *testing.B) {
	for _, mode := range []struct {
		callers int
		keyed   bool
	}{{1, false}, {1, true}, {32, false}} {
		b.Run(fmt.Sprintf("callers=%d/keyed=%t", mode.callers, mode.keyed), func(b *testing.B) {
			r, c := idle(b, "", "")
			r.worker(Options{Slots: 32})
			b.ResetTimer()
			before := cpuTime()
			together(mode.callers, b.N, func(i int) {
				req := schema.Request{}
				if mode.keyed {
					req.IdempotencyKey = fmt.Sprint("key", i)
				}
				if _, err := c.Run(b.Context(), req); err != nil {
					b.Error(err)
				}
			})
			b.StopTimer()
			b.ReportMetric(float64(b.N)/b.Elapsed().Seconds(), "jobs/s")
			b.ReportMetric(float64((cpuTime()-before).Microseconds())/float64(b.N), "cpu-µs/job")
			var memory runtime.MemStats
			runtime.GC()
			runtime.ReadMemStats(&memory)
			b.ReportMetric(float64(memory.HeapAlloc>>20), "heap-MiB")
		})
	}
}

// BenchmarkDrain measures the cost of each job of a backlog.
func BenchmarkDrain(b *testing.B) {
	for _, backlog := range []int{10_000, 100_000} {
		b.Run(fmt.Sprint("backlog=", backlog), func(b *testing.B) {
			var draining, cpu time.Duration
			for range b.N {
				r, c := idle(b, "", "")
				together(32, backlog-1, func(int) {
					if _, err := c.Submit(b.Context(), schema.Request{}); err != nil {
						b.Error(err)
					}
				})
				last, began, before := c.submit(schema.Request{}), time.Now(), cpuTime()
				r.worker(Options{Slots: 32})
				_, err := c.Wait(b.Context(), last)
				r.must(err)
				draining, cpu = draining+time.Since(began), cpu+cpuTime()-before
			}
			b.ReportMetric(float64(draining.Microseconds())/float64(b.N*backlog), "µs/job")
			b.ReportMetric(float64(cpu.Microseconds())/float64(b.N*backlog), "cpu-µs/job")
		})
	}
}

func together(callers, calls int, call func(int)) {
	var next atomic.Int64
	var all sync.WaitGroup
	for range callers {
		all.Go(func() {
			for i := int(next.Add(1)); i <= calls; i = int(next.Add(1)) {
				call(i)
			}
		})
	}
	all.Wait()
}

func cpuTime() time.Duration {
	var usage syscall.Rusage
	_ = syscall.Getrusage(syscall.RUSAGE_SELF, &usage)
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}
