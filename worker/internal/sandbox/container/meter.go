package container

import (
	"context"
	"fmt"
	"os"
	"strings"
	"sync"

	"github.com/sandfleet/sandfleet/schema"
	"github.com/sandfleet/sandfleet/worker/internal/cgroup"
)

// plainMeter limits and counts a plain container from the host. Going through containerd
// would start a runc for every limit, and its out-of-memory events can be lost.
type plainMeter struct {
	*cgroup.Group
	files scratch

	mu sync.Mutex
	// ownDisk is the platform's share of the disk, known once diskMB is set.
	ownDisk, diskMB int64
}

// groupOf returns the cgroups of the container id, whose first process is pid.
func groupOf(id string, pid int, disk bool) (*cgroup.Group, error) {
	// A runtime may report a process that is outside the container's groups, and
	// a job's limits would then land on whatever else is in those.
	groups, err := os.ReadFile(fmt.Sprintf("/proc/%d/cgroup", pid))
	if err != nil || !strings.Contains(string(groups), id) {
		return nil, fmt.Errorf("process %d is not in the container's cgroup: the worker must share containerd's pid "+
			"and cgroup namespaces, and Kata needs sandbox_cgroup_only", pid)
	}
	return cgroup.Of(pid, disk)
}

func (m *plainMeter) Limit(ctx context.Context, limits schema.Limits) error {
	if err := m.limitDisk(limits.DiskMB); err != nil {
		return fmt.Errorf("limit the disk: %w", err)
	}
	return m.Group.Limit(ctx, limits)
}

func (m *plainMeter) limitDisk(mb int64) (err error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if mb == 0 || mb == m.diskMB {
		return nil
	}
	if m.diskMB == 0 {
		if m.ownDisk, err = m.files.used(); err != nil {
			return err
		}
	}
	if err = m.files.resize(m.ownDisk + mb<<20); err == nil {
		m.diskMB = mb
	}
	return err
}
