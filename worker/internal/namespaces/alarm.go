package namespaces

import (
	"os"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

// alarm is a timer of the kernel's that a Plain sandbox's template watches. When
// it rings the template ends the sandbox, whether or not this process is running.
type alarm struct {
	fd int

	mu   sync.Mutex
	due  time.Time
	rung bool
}

func (a *alarm) open() (err error) {
	a.fd, err = unix.TimerfdCreate(unix.CLOCK_MONOTONIC, unix.TFD_CLOEXEC)
	return os.NewSyscallError("timerfd_create", err)
}

func (a *alarm) close() error { return unix.Close(a.fd) }

// set replaces the time at which it rings. The zero time is never.
func (a *alarm) set(due time.Time) error {
	a.mu.Lock()
	defer a.mu.Unlock()
	var setting unix.ItimerSpec
	if a.rung, a.due = a.isPast(), due; !due.IsZero() {
		setting.Value = unix.NsecToTimespec(max(time.Until(due).Nanoseconds(), 1))
	}
	return unix.TimerfdSettime(a.fd, 0, &setting, nil)
}

func (a *alarm) hasRung() bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.isPast()
}

func (a *alarm) isPast() bool { return a.rung || !a.due.IsZero() && time.Now().After(a.due) }

// ago returns the time at which the kernel's monotonic clock showed a reading.
func ago(nanos int64) time.Time {
	var now unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_MONOTONIC, &now) // It fails only on a bad pointer.
	return time.Now().Add(-time.Duration(max(now.Nano()-nanos, 0)))
}
