package microvm

import (
	"context"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/sandfleet/sandfleet/schema"
	"github.com/sandfleet/sandfleet/worker/internal/engine"
	"github.com/sandfleet/sandfleet/worker/internal/sandbox"
	"github.com/sandfleet/sandfleet/worker/internal/sandbox/microvm/internal/fcapi"
	"github.com/sandfleet/sandfleet/worker/internal/sandbox/microvm/internal/vminit"
)

// kvmStatistics has a folder for each VM, if debugfs is mounted.
const kvmStatistics = "/sys/kernel/debug/kvm"

// counting is a Firecracker that counts what the worker says to each VM.
type counting struct{ vmm }

type countedVM struct {
	vm
	calls, connections, writes, trips atomic.Int64
}

func (c counting) launch(m machine) (vm, error) {
	launched, err := c.vmm.launch(m)
	if err != nil {
		return nil, err
	}
	v, counted := launched.(*firecrackerVM), &countedVM{vm: launched}
	v.api = fcapi.New(func(ctx context.Context) (net.Conn, error) {
		counted.calls.Add(1)
		return v.connect(ctx, jailAPI)
	})
	return counted, nil
}

func (v *countedVM) dial(ctx context.Context) (io.ReadWriteCloser, error) {
	conn, err := v.vm.dial(ctx)
	v.connections.Add(1)
	v.trips.Add(1) // the guest's kernel has answered
	return &countedConn{ReadWriteCloser: conn, to: v}, err
}

// countedConn takes each read that follows a write for a round trip.
type countedConn struct {
	io.ReadWriteCloser
	to    *countedVM
	asked atomic.Bool
}

func (c *countedConn) Write(data []byte) (int, error) {
	c.to.writes.Add(1)
	c.asked.Store(true)
	return c.ReadWriteCloser.Write(data)
}

func (c *countedConn) Read(into []byte) (int, error) {
	n, err := c.ReadWriteCloser.Read(into)
	if n > 0 && c.asked.Swap(false) {
		c.to.trips.Add(1)
	}
	return n, err
}

// read returns all that the host has counted since the VMM began.
func (v *countedVM) read(b *testing.B) map[string]int64 {
	pid := v.child().cmd.Process.Pid
	counts := map[string]int64{"api-calls": v.calls.Load(), "connections": v.connections.Load(), "writes": v.writes.Load(), "round-trips": v.trips.Load()}
	number := func(text string) int64 {
		n, err := strconv.ParseInt(strings.TrimSpace(text), 10, 64)
		must(b, err)
		return n
	}
	const minorFaults, majorFaults = 7, 9 // among the fields after the name
	_, stat, _ := strings.Cut(proc(b, pid, "stat"), ") ")
	counts["host-faults"] = number(strings.Fields(stat)[minorFaults]) + number(strings.Fields(stat)[majorFaults])
	counts["pages-copied"] = field(b, proc(b, pid, "status"), "RssAnon:") << 10 / int64(os.Getpagesize())
	folders, _ := filepath.Glob(fmt.Sprintf("%s/%d-*", kvmStatistics, pid))
	for name, file := range map[string]string{"exits": "exits", "exits-for-pages": "pf_taken", "exits-for-devices": "mmio_exits", "pages-touched": "pages_4k"} {
		for _, folder := range folders {
			if text, err := os.ReadFile(filepath.Join(folder, file)); err == nil {
				counts[name] = number(string(text))
			}
		}
	}
	return counts
}

// kept leaves a sandbox's end to whoever counts.
type kept struct{ sandbox.Sandbox }

func (kept) Destroy() error { return nil }

// countOne returns what one VM costs until its first result, and how much of that comes after its job has arrived.
func countOne(b *testing.B, tier opened, code string) map[string]int64 {
	var made *box
	var ahead map[string]int64
	single := once{tier, make(chan createFunc, 1)}
	single.unused <- func(ctx context.Context, spec sandbox.Spec) (sandbox.Sandbox, error) {
		created, err := tier.Create(ctx, spec)
		if err != nil {
			return nil, err
		}
		made = created.(*box)
		return kept{made}, nil
	}
	e := engine.New(single, tier.image, 1, tier.Log)
	defer e.Close()
	got, err := e.Run(b.Context(), engine.Job{
		Request:  schema.Request{Code: code, Limits: schema.Limits{TimeoutMS: patientMS}},
		Starting: func() error { ahead = made.vm.(*countedVM).read(b); return nil },
	})
	must(b, err)
	defer func() { must(b, made.Destroy()) }()
	counts := made.vm.(*countedVM).read(b)
	if got.Stdout != "3\n" {
		b.Fatalf("got %s, %q", got.Status, got.Stdout+got.Stderr)
	}
	for name, before := range ahead {
		counts[name+"-in-job"] = counts[name] - before
	}
	must(b, made.converse(b.Context(), func(conn io.ReadWriter) (err error) {
		counts["guest-faults"], err = vminit.Faults(conn)
		return err
	}))
	return counts
}

// BenchmarkCounts reports the median of each count. Only exits depend much on how fast the processor is, since timers cause some.
func BenchmarkCounts(b *testing.B) {
	if *vmmFlag != Firecracker {
		b.Skip("only Firecracker runs on KVM")
	}
	tier, _ := openTier(b, configure(b))
	defer func() { must(b, tier.Close()) }()
	tier.vmm = counting{tier.vmm}
	if _, err := os.Stat(kvmStatistics); err != nil {
		b.Log("exits and touched pages are not counted, since KVM's statistics need debugfs:", err)
	}
	for _, job := range [][2]string{{"print", "print(3)"}, {"pandas", "import pandas\nprint(pandas.Series([1, 2]).sum())"}} {
		b.Run(job[0], func(b *testing.B) {
			all := map[string][]int64{}
			for b.Loop() {
				for name, count := range countOne(b, tier, job[1]) {
					all[name] = append(all[name], count)
				}
			}
			b.ReportMetric(0, "ns/op")
			for name, counts := range all {
				slices.Sort(counts)
				b.ReportMetric(float64(counts[len(counts)/2]), name)
			}
		})
	}
}
