package agent

import (
	"golang.org/x/sys/unix"

	pb "github.com/sandfleet/sandfleet/worker/internal/agentproto"
	"github.com/sandfleet/sandfleet/worker/internal/proc"
)

func (a *Agent) usage() *pb.Frame {
	var used pb.Usage
	for _, pid := range proc.PIDs(a.wall.Root()) {
		if a.wall.Signal(pid, 0) == nil { // else it is the platform's
			used.MemoryBytes += proc.Anonymous(a.wall.Root(), pid)
		}
	}
	var disk unix.Statfs_t
	if unix.Statfs(a.wall.Root(), &disk) == nil {
		used.DiskBytes = int64(disk.Blocks-disk.Bfree) * disk.Bsize
	}
	return &pb.Frame{Body: &pb.Frame_Usage{Usage: &used}}
}
