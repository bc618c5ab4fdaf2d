package thread

// GrowStack gives a new goroutine the stack that a job's path needs. Left to grow by itself it is
// copied at each doubling, with all of its frames, and that is a measurable part of a quick job.
//
//go:noinline
func GrowStack() {
	var room [10 << 10]byte
	keep(room[:])
}

//go:noinline
func keep([]byte) {}
