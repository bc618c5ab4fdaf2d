package microvm

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/sandfleet/sandfleet/schema"
	"github.com/sandfleet/sandfleet/worker/internal/engine"
	"github.com/sandfleet/sandfleet/worker/internal/guest"
	"github.com/sandfleet/sandfleet/worker/internal/sandbox"
)

type createFunc func(context.Context, sandbox.Size, guest.Template) (sandbox.Sandbox, error)

// once is a tier that makes one sandbox, so that no pool works ahead or alongside.
type once struct {
	*tier
	unused chan createFunc
}

func (o once) Create(ctx context.Context, size sandbox.Size, template guest.Template) (sandbox.Sandbox, error) {
	select {
	case create := <-o.unused:
		return create(ctx, size, template)
	case <-ctx.Done():
		return sandbox.Sandbox{}, ctx.Err()
	}
}

func (once) Close() error { return nil }

// coldBoot makes the sandbox that Create would, with no snapshot.
func (t *tier) coldBoot(ctx context.Context, size sandbox.Size, template guest.Template) (sandbox.Sandbox, error) {
	var undo sandbox.Undo
	made := sandbox.Sandbox{Destroy: undo.Run}
	v, err := t.warm(ctx, &undo, size, "", t.Dir+"/..")
	if err == nil {
		made.Conn, err = wake(ctx, &undo, v, template)
	}
	if err != nil {
		err = errors.Join(err, undo.Run())
	}
	return made, err
}

func BenchmarkRestoreAgainstColdBoot(b *testing.B) {
	tier, _ := openTier(b, configure(b))
	defer func() { must(b, tier.Close()) }()
	firstResult := func(create createFunc) time.Duration {
		single := once{tier, make(chan createFunc, 1)}
		single.unused <- create
		e := engine.New(single, 1, tier.Log)
		defer func() { must(b, e.Close()) }()
		began := time.Now()
		if got := run(b, e, "import pandas\nprint(pandas.Series([1, 2]).sum())", schema.Limits{}); got.Stdout != "3\n" {
			b.Fatalf("got %s, %q", got.Status, got.Stdout+got.Stderr)
		}
		return time.Since(began)
	}
	var restore, cold time.Duration
	for b.Loop() {
		cold += firstResult(tier.coldBoot)
		restore += firstResult(tier.Create)
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(float64(cold.Milliseconds())/float64(b.N), "cold-ms")
	b.ReportMetric(float64(restore.Milliseconds())/float64(b.N), "restore-ms")
	b.ReportMetric(float64(restore)/float64(cold), "restore/cold")
}

// BenchmarkIdleMemory adds VMs, prepared as a pool prepares them, to one that is
// there already, since the first pays for all the pages that they share.
func BenchmarkIdleMemory(b *testing.B) {
	for _, template := range []guest.Template{guest.Plain, guest.Data} {
		b.Run(string(template), func(b *testing.B) {
			tier, pids := openTier(b, configure(b))
			b.Cleanup(func() { must(b, tier.Close()) })
			var vmms []int
			addVM := func() (totalKiB int64) {
				client, err := guest.NewClient(create(b, tier, template).Conn)
				must(b, err)
				must(b, client.Prepare(b.Context(), template))
				vmms = append(vmms, <-pids)
				for _, pid := range vmms {
					totalKiB += field(b, proc(b, pid, "smaps_rollup"), "Pss:")
				}
				return totalKiB
			}
			first, last := addVM(), int64(0)
			for b.Loop() {
				last = addVM()
			}
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(float64(last-first)/1024/float64(b.N), "MiB/VM")
		})
	}
}
