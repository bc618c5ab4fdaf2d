package guestos

import (
	"fmt"
	"strings"
	"sync"
	"time"
)

// Args returns the kernel arguments that every guest shares: a quiet serial
// console, no probing for what is not there, and an end at the first panic.
func Args() string {
	return strings.Join([]string{
		"console=ttyS0 loglevel=2 8250.nr_uarts=1 panic=-1",
		"i8042.noaux i8042.nomux i8042.nopnp i8042.dumbkbd swiotlb=noforce",
		"audit=0 lsm=landlock,yama cryptomgr.notests",
		// A VM is used once, so there is no earlier tenant's data to wipe.
		"init_on_alloc=0",
		// A busy host, or time spent in a snapshot, would look like a hang.
		"nowatchdog rcupdate.rcu_cpu_stall_suppress=1 no_timer_check",
	}, " ")
}

// EmulatedArgs returns what a kernel also needs on QEMU's emulated x86 CPU. That
// CPU counts the host's ticks, and a guest that measured their rate for itself on
// a busy host would hang, or keep the wrong time.
func EmulatedArgs() string {
	return fmt.Sprintf("mitigations=off tsc=reliable tsc_early_khz=%d", tickKHz())
}

var tickKHz = sync.OnceValue(func() int64 {
	firstTicks, first := readClocks()
	time.Sleep(100 * time.Millisecond)
	lastTicks, last := readClocks()
	return int64(float64(lastTicks-firstTicks) / last.Sub(first).Seconds() / 1000)
})

// readClocks reads both clocks as close together as it can.
func readClocks() (ticks uint64, now time.Time) {
	closest := ^uint64(0)
	for range 100 {
		before, between, after := readTicks(), time.Now(), readTicks()
		if after-before < closest {
			closest, ticks, now = after-before, before, between
		}
	}
	return ticks, now
}
