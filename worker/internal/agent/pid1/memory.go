package pid1

import (
	"runtime"
	"runtime/debug"
	"runtime/metrics"
)

// mostMemoryBytes bounds the agent, which no limit of the sandbox's holds. Only the unread output of many commands comes near it.
const mostMemoryBytes = 1 << 30

// boundMemory calls exceeded after each collection that leaves more than most bytes in use. Unlike a
// cgroup it works under every runtime, and leaves out the files that the agent writes for the user.
func boundMemory(most uint64, exceeded func()) {
	debug.SetMemoryLimit(int64(most))
	var check func(struct{})
	arm := func() { runtime.AddCleanup(new(*byte), check, struct{}{}) }
	check = func(struct{}) {
		used := []metrics.Sample{{Name: "/gc/heap/live:bytes"}, {Name: "/memory/classes/heap/stacks:bytes"}}
		if metrics.Read(used); used[0].Value.Uint64()+used[1].Value.Uint64() > most {
			exceeded()
		}
		arm()
	}
	arm()
}
