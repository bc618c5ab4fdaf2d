package microvm

import (
	"fmt"
	"os"
	"runtime/debug"
	"testing"

	"github.com/sandfleet/sandfleet/internal/snapshot/snapshottest"
)

// holdData leaves pandas loaded, with so many MiB that do not compress.
const holdData = `import numpy, pandas
frame = pandas.DataFrame({"n": numpy.random.default_rng().bit_generator.random_raw(%d << 17)}, copy=False)`

func (h *held) pid() int { return h.box.child().cmd.Process.Pid }

// BenchmarkForkMemory adds 16 forks of a session with 50 MiB of data to one that is there
// already, since the first pays for all the pages that they share. Each reads all of the data.
func BenchmarkForkMemory(b *testing.B) {
	const forks = 16
	tier, _ := openTier(b, configure(b))
	b.Cleanup(func() { must(b, tier.Close()) })
	store, original := snapshottest.New(b), tier.session(b)
	original.cell(b, fmt.Sprintf(holdData, 50))
	const sum = "print(frame.n.sum())"
	want := original.cell(b, sum)
	saved, _ := original.save(b, store)
	original.Close()
	var addedKiB int64
	for b.Loop() {
		var all []*held
		fork := func(count int) (totalKiB int64) {
			for range count {
				next := tier.fork(b, saved)
				next.prints(b, sum, want)
				all = append(all, next)
			}
			for _, each := range all {
				totalKiB += field(b, proc(b, each.pid(), "smaps_rollup"), "Pss:")
			}
			return totalKiB
		}
		first := fork(1)
		addedKiB += fork(forks) - first
		for _, each := range all {
			each.Close()
		}
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(float64(addedKiB)/1024/forks/float64(b.N), "MiB/fork")
}

// BenchmarkMemoryWhileSaving reports how far the worker's and the VMM's resident memory rise during a first save.
func BenchmarkMemoryWhileSaving(b *testing.B) {
	for _, heldMiB := range []int{50, 400} {
		b.Run(fmt.Sprint(heldMiB, "MiB"), func(b *testing.B) {
			tier, _ := openTier(b, configure(b))
			b.Cleanup(func() { must(b, tier.Close()) })
			var worker, vmm float64
			for b.Loop() {
				store, s := snapshottest.New(b), tier.session(b)
				s.cell(b, fmt.Sprintf(holdData, heldMiB))
				debug.FreeOSMemory()
				workerRise, vmmRise := watchPeak(b, os.Getpid()), watchPeak(b, s.pid())
				s.save(b, store)
				worker, vmm = max(worker, workerRise()), max(vmm, vmmRise())
				s.Close()
			}
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(worker, "worker-MiB")
			b.ReportMetric(vmm, "vmm-MiB")
		})
	}
}

func watchPeak(b *testing.B, pid int) (riseMiB func() float64) {
	const resetPeak = "5"
	must(b, os.WriteFile(fmt.Sprintf("/proc/%d/clear_refs", pid), []byte(resetPeak), 0))
	peak := func() int64 { return field(b, proc(b, pid, "status"), "VmHWM:") }
	before := peak()
	return func() float64 { return float64(peak()-before) / 1024 }
}
