package microvm

import (
	"testing"

	"github.com/sandfleet/sandfleet/schema"
	"github.com/sandfleet/sandfleet/worker/internal/sandbox"
)

func TestSizeClasses(t *testing.T) {
	for limits, want := range map[schema.Limits]sandbox.Size{
		{}:                          {MemoryMB: 1040, CPUs: 1},
		{MemoryMB: 16, CPUs: 0.1}:   {MemoryMB: 1040, CPUs: 1},
		{MemoryMB: 513, CPUs: 1.5}:  {MemoryMB: 1568, CPUs: 2},
		{MemoryMB: 1024, CPUs: 3}:   {MemoryMB: 1568, CPUs: 4},
		{MemoryMB: 8192, CPUs: 100}: {MemoryMB: 8960, CPUs: 6},
	} {
		if got := sizeFor(limits, 6); got != want {
			t.Errorf("%+v gets %+v, want %+v", limits, got, want)
		}
	}
	if got := sizeFor(schema.Limits{CPUs: 100}, 192).CPUs; got != maxCPUs {
		t.Errorf("got %d CPUs, more than Firecracker allows", got)
	}
}
