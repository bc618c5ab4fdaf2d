package microvm

import (
	"math"
	"runtime"

	"github.com/sandfleet/sandfleet/schema"
	"github.com/sandfleet/sandfleet/worker/internal/namespaces"
	"github.com/sandfleet/sandfleet/worker/internal/sandbox"
)

const (
	smallestClassMB = 512
	// reserveMB is for what memory_mb does not count: the guest kernel, init with
	// the input and output that it holds, the templates and their page cache.
	reserveMB = 512
	// A guest kernel's own tables grow with its memory, by less than this share.
	kernelShare = 32
	// maxCPUs is Firecracker's limit.
	maxCPUs = 32
)

// Size rounds memory and CPUs up to powers of two, so that few snapshots serve all
// limits; a cgroup in the guest holds the exact ones. The memory is the whole
// guest's, which leaves the program to meet its own limit before the guest runs out.
func (d *driver) Size(spec sandbox.Spec, limits schema.Limits) sandbox.Size {
	size := sizeFor(limits, runtime.NumCPU())
	spec.Cold = false // the snapshot has the templates anyway
	size.DiskMB = namespaces.Size(spec, limits).DiskMB
	return size
}

func sizeFor(limits schema.Limits, hostCPUs int) sandbox.Size {
	limits = limits.Or(schema.DefaultLimits())
	class := int64(powerOfTwo(max(float64(limits.MemoryMB), smallestClassMB)))
	return sandbox.Size{
		MemoryMB: class + class/kernelShare + reserveMB,
		CPUs:     int(min(powerOfTwo(max(limits.CPUs, 1)), float64(hostCPUs), maxCPUs)),
	}
}

func powerOfTwo(atLeast float64) float64 { return math.Exp2(math.Ceil(math.Log2(atLeast))) }
