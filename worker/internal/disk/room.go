package disk

import (
	"context"
	"errors"
	"fmt"
	"math"
	"os"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sandfleet/sandfleet/schema"
)

const (
	// leastFreeBytes is where the host's own disk counts as full.
	leastFreeBytes = 32 << 20
	// Room is low under a quarter of the host's disk, or under mostReserveBytes if that is less.
	mostReserveBytes = 1 << 30
	// fastestFill is more bytes than a host's disk takes in a nanosecond.
	fastestFill = 8
	// A file's time can lag the clock by clockTick.
	clockTick = 10 * time.Millisecond
)

// ErrHostFull is wrapped by the error for a host that has no room for sandboxes' files.
var ErrHostFull = errors.New("the worker's own disk is full")

// room watches the disks on one file system of the host. They are sparse, and so can promise more than it has.
type room struct {
	mu    sync.Mutex
	disks map[*Disk]bool
	timer *time.Timer
	// safe is when the host was last seen with room, and wasFull is set if it has been seen with none since.
	safe    time.Time
	wasFull bool
	// below is how little must be free before another disk is discarded. Some file systems are slow to count room as back.
	below int64
}

// rooms has one for each device, since the drivers of several tiers can share one.
var rooms sync.Map

// Watch returns the Disk of a file from Create or Fill.
func Watch(path string) (*Disk, error) {
	file, err := os.OpenFile(path, os.O_RDWR, 0)
	if err != nil {
		return nil, err
	}
	return watch(file, nil), nil
}

func watch(file, loop *os.File) *Disk {
	var stat unix.Stat_t
	_ = unix.Fstat(int(file.Fd()), &stat) // it is open
	shared, _ := rooms.LoadOrStore(stat.Dev, &room{disks: map[*Disk]bool{}})
	r := shared.(*room)
	d := &Disk{file: file, loop: loop, room: r}
	d.life, d.fail = context.WithCancelCause(context.Background())
	r.mu.Lock()
	defer r.mu.Unlock()
	if len(r.disks) == 0 {
		r.safe, r.wasFull, r.below, r.timer = time.Now(), false, math.MaxInt64, time.AfterFunc(clockTick, r.look)
	}
	r.disks[d] = true
	return d
}

func (r *room) remove(d *Disk) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if delete(r.disks, d); len(r.disks) == 0 {
		r.timer.Stop()
	}
}

// look fails the disks that must, and comes again before the host can have filled.
func (r *room) look() {
	r.mu.Lock()
	defer r.mu.Unlock()
	now := time.Now()
	free, reserve, known := r.measure()
	if len(r.disks) > 0 {
		r.timer.Reset(min(max(time.Duration(free-leastFreeBytes)/fastestFill, clockTick), time.Second))
	}
	if !known {
		return
	}
	if free >= reserve {
		r.below = math.MaxInt64
	} else if free <= r.below && r.discardLargest(reserve/8) {
		r.below = free / 2
	}
	full := free < leastFreeBytes
	if full || r.wasFull {
		r.failWriters()
	}
	if r.wasFull = full; !full {
		r.safe = now
	}
}

func (r *room) measure() (free, reserve int64, known bool) {
	var system unix.Statfs_t
	for d := range r.disks {
		known = unix.Fstatfs(int(d.file.Fd()), &system) == nil && system.Blocks > 0
		break
	}
	return int64(system.Bavail) * system.Bsize, min(int64(system.Blocks)*system.Bsize/4, mostReserveBytes), known
}

// discardLargest spares disks under a size, since then something else has taken the room.
func (r *room) discardLargest(least int64) bool {
	var largest *Disk
	for d := range r.disks {
		if bytes, _ := d.usage(); bytes >= least {
			largest, least = d, bytes
		}
	}
	if largest == nil {
		return false
	}
	largest.fail(schema.Errorf(schema.CodeTooLarge,
		"the worker's own disk was nearly full, so it ended the sandbox that had the most on it: this one, with %d MiB", least>>20))
	largest.discard()
	return true
}

// failWriters is for a host that has been full. A write that failed then was one from a sandbox's
// page cache, so its program was not told, and would later read a file that has changed.
func (r *room) failWriters() {
	for d := range r.disks {
		if _, written := d.usage(); written.After(r.safe.Add(-clockTick)) {
			d.fail(fmt.Errorf("%w, and the sandbox's files may have lost writes", ErrHostFull))
		}
	}
}
