//go:build !amd64

package guestos

// readTicks has no counter to read: guests are emulated on x86-64 only.
func readTicks() uint64 { return 0 }
