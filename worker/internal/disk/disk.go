package disk

import (
	"context"
	"errors"
	"os"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sandfleet/sandfleet/worker/internal/meter"
)

// Disk is the file behind a sandbox's disk, while that is in use. It fails for good
// if the host takes its room back, or may have had none for one of its writes.
type Disk struct {
	file *os.File
	// loop is nil unless the disk came from Attach.
	loop *os.File
	room *room

	life context.Context
	fail context.CancelCauseFunc
}

// Name returns the loop device of a disk from Attach.
func (d *Disk) Name() string { return d.loop.Name() }

// Close lets go of the disk, whose room comes back with its last mount.
func (d *Disk) Close() error {
	d.room.remove(d)
	if d.loop == nil {
		return d.file.Close()
	}
	return errors.Join(d.loop.Close(), d.file.Close())
}

// usage returns the room that the disk takes on the host, and when it was last written to, even in vain.
func (d *Disk) usage() (bytes int64, written time.Time) {
	info, err := d.file.Stat()
	if err != nil {
		return 0, time.Now()
	}
	return info.Sys().(*syscall.Stat_t).Blocks * 512, info.ModTime()
}

// discard gives the disk's room back at once. Unmounting it would first write out all that is cached.
func (d *Disk) discard() {
	_ = d.file.Truncate(0) // or the room comes back with the sandbox's end
	if d.loop != nil {
		_ = unix.IoctlSetInt(int(d.loop.Fd()), unix.LOOP_SET_CAPACITY, 0)
		_ = d.file.Truncate(0) // writes were under way
	}
}

// Guard returns the sandbox's meter as a meter.Guard of this disk.
func (d *Disk) Guard(m meter.Controller) meter.Controller { return guarded{m, d} }

type guarded struct {
	meter.Controller
	disk *Disk
}

func (g guarded) Failure() error {
	g.disk.room.look()
	return context.Cause(g.disk.life)
}

func (g guarded) OnFailure(do func()) { context.AfterFunc(g.disk.life, do) }
