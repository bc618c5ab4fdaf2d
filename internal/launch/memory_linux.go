package launch

import (
	"slices"

	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"
)

// Descendants returns the live processes below a process, at any depth.
func Descendants(pid int) ([]procfs.Proc, error) {
	all, err := procfs.AllProcs()
	if err != nil {
		return nil, err
	}
	children := map[int][]procfs.Proc{}
	for _, p := range all {
		if stat, err := p.Stat(); err == nil && stat.State != "Z" {
			children[stat.PPID] = append(children[stat.PPID], p)
		}
	}
	found := children[pid]
	for i := 0; i < len(found); i++ {
		found = append(found, children[found[i].PID]...)
	}
	return found, nil
}

// MemoryMiB returns the proportional set size of the process and all below it.
// Processes that share one address space, as threads do, each report the whole
// of it, so it is counted once.
func (p *Process) MemoryMiB() (float64, error) {
	self, err := procfs.NewProc(p.PID())
	if err != nil {
		return 0, err
	}
	own, err := self.ProcSMapsRollup()
	if err != nil {
		return 0, err
	}
	below, err := Descendants(p.PID())
	bytes := own.Pss
	for i, each := range below {
		if slices.ContainsFunc(below[:i], func(earlier procfs.Proc) bool { return sameMemory(earlier.PID, each.PID) }) {
			continue
		}
		// One that ended meanwhile holds nothing.
		if maps, err := each.ProcSMapsRollup(); err == nil {
			bytes += maps.Pss
		}
	}
	return float64(bytes) / (1 << 20), err
}

func sameMemory(a, b int) bool {
	const addressSpace = 1 // KCMP_VM
	order, _, errno := unix.Syscall(unix.SYS_KCMP, uintptr(a), uintptr(b), addressSpace)
	return errno == 0 && order == 0
}
