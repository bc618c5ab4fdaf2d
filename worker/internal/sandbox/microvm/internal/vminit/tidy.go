package vminit

import (
	"fmt"
	"io"
	"os"
	"strings"

	"golang.org/x/sys/unix"
)

const (
	// zerosInUse allows for pages that are in use and yet hold only zeros.
	zerosInUse = 24 << 20
	// headroom stays free during a wipe, so that the kernel kills nothing.
	headroom = 48 << 20
)

// Tidy makes a guest's memory cheap to store: it writes back and drops its page
// cache, and fills with zeros the free pages that have been used. zeros is how
// much of its memory holds zeros now, which only the host can see. conn is a new connection.
func Tidy(conn io.ReadWriter, zeros int64) error {
	if err := toTidy.Send(conn); err != nil {
		return err
	}
	if err := tell(conn, zeros); err != nil {
		return fmt.Errorf("tidy the guest's memory: %w", err)
	}
	return nil
}

// tidy relies on the kernel to hand out pages that were freed before those that
// it never used. Where it does not, the snapshot is larger, and no less right.
func tidy(zeros int64) error {
	unix.Sync()
	if err := os.WriteFile("/proc/sys/vm/drop_caches", []byte("1"), 0); err != nil {
		return err
	}
	zones, err := os.ReadFile("/proc/zoneinfo")
	if err != nil {
		return err
	}
	free := freePages(string(zones)) * int64(os.Getpagesize())
	stale := min(free-zeros+zerosInUse, free-free/32-headroom)
	if stale <= 0 {
		return nil
	}
	wiped, err := unix.Mmap(-1, 0, int(stale), unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS|unix.MAP_POPULATE)
	if err != nil {
		return os.NewSyscallError("mmap", err)
	}
	return unix.Munmap(wiped)
}

// freePages includes those that each CPU keeps at hand, which MemFree leaves out.
func freePages(zoneinfo string) (total int64) {
	for line := range strings.Lines(zoneinfo) {
		for _, label := range []string{"pages free", "count:"} {
			if rest, found := strings.CutPrefix(strings.TrimSpace(line), label); found {
				var pages int64
				_, _ = fmt.Sscan(rest, &pages) // it stays 0
				total += pages
			}
		}
	}
	return total
}
