package microvm

import (
	"context"
	"errors"
	"io"
	"testing"
	"time"

	"github.com/sandfleet/sandfleet/schema"
	"github.com/sandfleet/sandfleet/worker/internal/agentclient"
	"github.com/sandfleet/sandfleet/worker/internal/engine"
	"github.com/sandfleet/sandfleet/worker/internal/forkserver"
	"github.com/sandfleet/sandfleet/worker/internal/sandbox"
	"github.com/sandfleet/sandfleet/worker/internal/sandbox/microvm/internal/vminit"
)

type createFunc func(context.Context, sandbox.Spec) (sandbox.Sandbox, error)

// once is a tier that makes one sandbox, so that no pool works ahead or alongside.
type once struct {
	opened
	unused chan createFunc
}

func (o once) Create(ctx context.Context, spec sandbox.Spec) (sandbox.Sandbox, error) {
	select {
	case create := <-o.unused:
		return create(ctx, spec)
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

// coldBoot makes the sandbox that Create would, with no snapshot.
func (t opened) coldBoot(ctx context.Context, spec sandbox.Spec) (sandbox.Sandbox, error) {
	saved, err := t.snapshot(ctx, classOf(spec))
	if err != nil {
		return nil, err
	}
	b := t.newBox(spec)
	if b.vm, err = t.warm(ctx, &b.undo, classOf(spec), t.machine(spec.Size, saved.image.path), t.Dir); err == nil {
		err = b.converse(ctx, func(conn io.ReadWriter) error { return vminit.Wake(conn, spec, false) })
	}
	if err == nil {
		err = t.reachMeter(ctx, b)
	}
	if err != nil {
		return nil, errors.Join(err, b.Destroy())
	}
	return b, nil
}

func BenchmarkRestoreAgainstColdBoot(b *testing.B) {
	tier, _ := openTier(b, configure(b))
	defer func() { must(b, tier.Close()) }()
	firstResult := func(create createFunc) time.Duration {
		single := once{tier, make(chan createFunc, 1)}
		single.unused <- create
		e := engine.New(single, tier.image, 1, tier.Log)
		defer e.Close()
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
	for _, template := range []forkserver.Template{forkserver.Plain, forkserver.Data} {
		b.Run(string(template), func(b *testing.B) {
			tier, pids := openTier(b, configure(b))
			b.Cleanup(func() { must(b, tier.Close()) })
			var vmms []int
			addVM := func() (totalKiB int64) {
				client, err := agentclient.Connect(b.Context(), create(b, tier, template).Dial)
				must(b, err)
				b.Cleanup(client.Close)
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
