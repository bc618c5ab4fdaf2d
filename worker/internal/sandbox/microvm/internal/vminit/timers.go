package vminit

import (
	"os"
	"strconv"
	"time"
)

// slack is how late a timer of init's may fire. Programs keep the kernel's
// default, since their templates have started by then.
const slack = 20 * time.Millisecond

// relaxTimers lets init's timers ride on the kernel's tick. Go's monitor thread
// naps for 20 µs at a time, and each nap would cost several exits from the VM.
func relaxTimers() error {
	threads, err := os.ReadDir("/proc/self/task")
	for _, thread := range threads {
		if err == nil {
			err = os.WriteFile("/proc/"+thread.Name()+"/timerslack_ns", strconv.AppendInt(nil, slack.Nanoseconds(), 10), 0)
		}
	}
	return err
}
