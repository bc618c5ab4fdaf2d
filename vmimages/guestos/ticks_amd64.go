package guestos

// readTicks returns the CPU's time-stamp counter.
func readTicks() uint64
