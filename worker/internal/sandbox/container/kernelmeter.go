package container

import (
	"cmp"
	"context"

	"github.com/containerd/containerd/api/services/tasks/v1"
	"github.com/containerd/typeurl/v2"
	"github.com/opencontainers/runtime-spec/specs-go"

	"github.com/sandfleet/sandfleet/schema"
	"github.com/sandfleet/sandfleet/worker/internal/meter"
)

// What a runtime's own kernel may use on top of its programs.
const (
	kernelMemoryMB = 512
	// gVisor has threads on the host for each of the sandbox's.
	kernelThreads, threadsForEach = 512, 4
)

// kernelMeter meters a container that has a kernel of its own. On the host, running out of
// memory would end that whole kernel, so the agent holds programs to their memory and
// processes. The host's cgroup holds the processors, and is the outer bound of the rest.
type kernelMeter struct{ *box }

func (m kernelMeter) Limit(ctx context.Context, limits schema.Limits) error {
	outer := limits
	outer.MemoryMB, outer.Processes = limits.MemoryMB+kernelMemoryMB, threadsForEach*limits.Processes+kernelThreads
	if m.driver.runtime.kind == virtualMachine {
		if err := m.resize(ctx, outer); err != nil {
			return err
		}
	}
	return cmp.Or(m.group.Limit(ctx, outer), m.sampler.Limit(ctx, limits))
}

// resize tells the shim, which sizes its virtual machine by the container's limits.
func (m kernelMeter) resize(ctx context.Context, limits schema.Limits) error {
	const period = 100_000
	resources, err := typeurl.MarshalAnyToProto(&specs.LinuxResources{
		Memory: &specs.LinuxMemory{Limit: new(limits.MemoryMB << 20)},
		CPU:    &specs.LinuxCPU{Period: new(uint64(period)), Quota: new(max(int64(limits.CPUs*period), period/100))},
		Pids:   &specs.LinuxPids{Limit: &limits.Processes},
	})
	if err == nil {
		_, err = m.driver.client.TaskService().Update(ctx, &tasks.UpdateTaskRequest{ContainerID: m.id, Resources: resources})
	}
	return err
}

func (m kernelMeter) Count(ctx context.Context) (meter.Counters, error) {
	inner, innerErr := m.sampler.Count(ctx)
	counters, err := m.group.Count(ctx)
	if err != nil || counters.OOMKills > 0 {
		counters.OOMKills <<= 32 // more than the agent, which has gone, can have counted
		return counters, err
	}
	counters.OOMKills, counters.PeakBytes = inner.OOMKills, max(counters.PeakBytes, inner.PeakBytes)
	return counters, innerErr
}

func (m kernelMeter) Freeze(ctx context.Context, frozen bool) error {
	return m.sampler.Freeze(ctx, frozen)
}
