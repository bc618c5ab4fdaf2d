package layer

import (
	"bytes"
	"os/exec"
	"testing"
	"time"

	"github.com/sandfleet/sandfleet/internal/snapshot/snapshottest"
)

// BenchmarkSecondSnapshot changes 1 MiB of 1 GiB of random bytes. The store is a folder, and each
// time includes the commit. The target is a second/first of at most 0.1, and under 10 second-MiB.
func BenchmarkSecondSnapshot(b *testing.B) {
	for _, c := range []struct{ name, fill, change string }{
		{
			"ManyFiles", "for i in range(32768): os.makedirs(f'tmp/{i >> 7}', exist_ok=True); write(f'tmp/{i >> 7}/{i}', os.urandom(32 << 10))",
			"for i in range(0, 32768, 1024): write(f'tmp/{i >> 7}/{i}', os.urandom(32 << 10))",
		},
		{"OneFile", "for i in range(1024): write('large', os.urandom(1 << 20), i << 20)", "write('large', os.urandom(1 << 20), 500_000_000)"},
	} {
		b.Run(c.name, func(b *testing.B) {
			box := newHost(b).box(2048)
			box.run(c.fill + "\nos.sync()")
			var first, second time.Duration
			var stored int64
			for b.Loop() {
				box.store, box.index.known = snapshottest.New(b), nil
				began := time.Now()
				box.save()
				first += time.Since(began)
				box.run(c.change)
				began = time.Now()
				stored += box.save().StoredBytes
				second += time.Since(began)
			}
			n := float64(b.N)
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(first.Seconds()*1000/n, "first-ms")
			b.ReportMetric(second.Seconds()*1000/n, "second-ms")
			b.ReportMetric(float64(second)/float64(first), "second/first")
			b.ReportMetric(float64(stored)/(1<<20)/n, "second-MiB")
		})
	}
}

// BenchmarkApply lays 50 MiB over a new volume, in turns with GNU tar.
func BenchmarkApply(b *testing.B) {
	for _, c := range []struct{ name, fill string }{
		{"ManyFiles", "for i in range(5120): os.makedirs(f'tmp/{i >> 4}', exist_ok=True); write(f'tmp/{i >> 4}/{i}', os.urandom(10 << 10))"},
		{"OneFile", "write('large', os.urandom(50 << 20))"},
	} {
		b.Run(c.name, func(b *testing.B) {
			h := newHost(b)
			from := h.box(4096)
			from.run(c.fill)
			layer := h.read(from.save())
			timed := func(apply func(*box) error) time.Duration {
				to := h.box(4096)
				defer to.free()
				began := time.Now()
				must(b, apply(to))
				return time.Since(began)
			}
			var ours, tars time.Duration
			for b.Loop() {
				ours += timed(func(to *box) error { return to.apply(layer) })
				tars += timed(func(to *box) error {
					cmd := exec.Command("tar", "-x", "--blocking-factor=2048", "--read-full-records", "--numeric-owner", "-C", to.Volume.Root())
					cmd.Stdin = bytes.NewReader(layer)
					return cmd.Run()
				})
			}
			b.ReportMetric(float64(ours)/float64(b.N), "ns/op")
			b.ReportMetric(float64(ours)/float64(tars), "ours/tar")
		})
	}
}
