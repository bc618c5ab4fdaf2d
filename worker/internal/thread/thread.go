// Package thread runs code that changes its thread's namespaces, which no other
// goroutine may then inherit. It also prepares the stacks of goroutines that jobs wait for.
package thread

import (
	"os"
	"runtime"

	"golang.org/x/sys/unix"
)

// Go runs f in the background, on a thread that ends when f returns.
func Go(f func()) {
	locked := make(chan struct{})
	go func() {
		defer close(locked)
		runtime.LockOSThread()
		if unix.Gettid() == os.Getpid() {
			// The main thread cannot end, and /proc/self shows its namespaces.
			// While it is held here, the next goroutine gets another.
			Go(f)
			runtime.UnlockOSThread()
			return
		}
		locked <- struct{}{}
		f()
	}()
	<-locked
}

// Run is Go, and waits.
func Run(f func() error) error {
	done := make(chan error, 1)
	Go(func() { done <- f() })
	return <-done
}
