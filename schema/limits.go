package schema

import "cmp"

// MaxBodyBytes bounds the JSON of a request, and that of a result.
const MaxBodyBytes = 64 << 20

// Limits bounds one program. A zero field takes its default.
type Limits struct {
	// TimeoutMS is wall time, counted from the program's start, less what others keep it waiting for a processor.
	TimeoutMS int64 `json:"timeout_ms,omitempty"`
	// CPUMS is processor time over all of its processes. It has no default.
	CPUMS int64 `json:"cpu_ms,omitempty"`
	// CPUs caps its share of processors.
	CPUs float64 `json:"cpus,omitempty"`
	// MemoryMB counts what its processes allocate and, without a disk, the files they write.
	MemoryMB int64 `json:"memory_mb,omitempty"`
	// Processes counts processes and threads.
	Processes int64 `json:"processes,omitempty"`
	// DiskMB bounds what it changes in its root. Without a disk, it is shared
	// by the home folder, /tmp and /dev/shm.
	DiskMB int64 `json:"disk_mb,omitempty"`
	// OutputBytes is how much of each of stdout and stderr is kept.
	OutputBytes int64 `json:"output_bytes,omitempty"`
}

// DefaultLimits returns the limits of a request that sets none.
func DefaultLimits() Limits {
	return Limits{TimeoutMS: 30_000, CPUs: 1, MemoryMB: 512, Processes: 128, DiskMB: 256, OutputBytes: 1 << 20}
}

// DefaultDiskLimits is DefaultLimits for a session, or a job that has a disk.
func DefaultDiskLimits() Limits { return Limits{DiskMB: 4096}.Or(DefaultLimits()) }

// DefaultCompileLimits returns the limits of a compiler, for a request that sets none.
func DefaultCompileLimits() Limits {
	return Limits{MemoryMB: 1024, OutputBytes: 64 << 10}.Or(DefaultLimits())
}

// DefaultCheckerLimits returns those of a checker.
func DefaultCheckerLimits() Limits { return Limits{OutputBytes: 4 << 10}.Or(DefaultLimits()) }

// Or returns l with each zero field taken from fallback.
func (l Limits) Or(fallback Limits) Limits {
	return Limits{
		TimeoutMS:   cmp.Or(l.TimeoutMS, fallback.TimeoutMS),
		CPUMS:       cmp.Or(l.CPUMS, fallback.CPUMS),
		CPUs:        cmp.Or(l.CPUs, fallback.CPUs),
		MemoryMB:    cmp.Or(l.MemoryMB, fallback.MemoryMB),
		Processes:   cmp.Or(l.Processes, fallback.Processes),
		DiskMB:      cmp.Or(l.DiskMB, fallback.DiskMB),
		OutputBytes: cmp.Or(l.OutputBytes, fallback.OutputBytes),
	}
}
