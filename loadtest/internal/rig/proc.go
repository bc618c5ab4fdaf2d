package rig

import "github.com/prometheus/procfs"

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
	for _, each := range below {
		// One that ended meanwhile holds nothing.
		if maps, err := each.ProcSMapsRollup(); err == nil {
			bytes += maps.Pss
		}
	}
	return float64(bytes) / (1 << 20), err
}
