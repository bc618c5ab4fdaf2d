package cpu

import (
	"bytes"
	"math/bits"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

// thread is what the scheduler says of one.
type thread struct {
	// newlyRan and newlyDelayed are what ran and delayed have gained since the sample before.
	newlyRan, newlyDelayed time.Duration
	// ran and delayed are its times on a processor and in line for one. A wait shows only once it has ended.
	ran, delayed time.Duration
	runnable     bool
	// sleeps counts the times that it gave up a processor, and allowed those that it may use.
	sleeps  string
	allowed int
	// wanted is how long it is known to have run or waited.
	wanted time.Duration
}

// readThread fails for one that has ended.
func readThread(dir string, buffer []byte) (t thread, ok bool) {
	if times := strings.Fields(string(readFile(dir+"/schedstat", buffer))); len(times) >= 2 {
		ran, _ := strconv.ParseInt(times[0], 10, 64)
		delayed, _ := strconv.ParseInt(times[1], 10, 64)
		t.ran, t.delayed = time.Duration(ran), time.Duration(delayed)
	}
	// The one line that a program chooses, its name, has any line break escaped.
	status := readFile(dir+"/status", buffer)
	field := func(name string) string {
		_, rest, _ := bytes.Cut(status, []byte("\n"+name+":\t"))
		value, _, _ := bytes.Cut(rest, []byte("\n"))
		return string(value)
	}
	t.runnable, t.sleeps = strings.HasPrefix(field("State"), "R"), field("voluntary_ctxt_switches")
	for word := range strings.SplitSeq(field("Cpus_allowed"), ",") {
		mask, _ := strconv.ParseUint(word, 16, 64)
		t.allowed += bits.OnesCount64(mask)
	}
	return t, len(status) > 0
}

// readFile bypasses package os, which would register each file with the poller.
func readFile(path string, buffer []byte) []byte {
	fd, err := unix.Open(path, unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil
	}
	defer unix.Close(fd)
	n, _ := unix.Read(fd, buffer)
	return buffer[:max(n, 0)]
}
