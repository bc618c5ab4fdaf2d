package cgroup

import (
	"cmp"
	"errors"
	"os"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"unsafe"

	"golang.org/x/sys/unix"
)

// Devices is a rule on which devices may be opened, for groups to follow.
type Devices struct {
	// Under v1 the rule is a group of its own, in dir. Under v2 it is programs.
	dir      string
	programs []int
}

// CopyDevices copies the rule that a process is under. What it makes for that has the name, until RemoveDevices.
func CopyDevices(pid int, name string) (*Devices, error) {
	at, err := locate(strconv.Itoa(pid))
	if err != nil {
		return nil, err
	}
	if at.v2 {
		return programsOf(at.memory)
	}
	theirs, own := devicesDir(strconv.Itoa(pid)), devicesDir("self")
	if theirs == "" || own == "" {
		return nil, errors.New("the devices cgroup controller is not mounted")
	}
	d := &Devices{dir: own + "/" + name}
	allowed, err := os.ReadFile(theirs + "/devices.list")
	err = cmp.Or(err, makeDirs([]string{d.dir}), write(d.dir+"/devices.deny", "a"))
	for line := range strings.Lines(string(allowed)) {
		err = cmp.Or(err, write(d.dir+"/devices.allow", line))
	}
	if err != nil {
		return nil, err
	}
	return d, nil
}

// RemoveDevices removes what CopyDevices made, if anything, once no process follows the rule.
func RemoveDevices(name string) error {
	own := devicesDir("self")
	if own == "" {
		return nil
	}
	dir := own + "/" + name
	return (&Group{at: layout{memory: dir, pids: dir, cpu: dir, cpuacct: dir}}).Remove()
}

// devicesDir returns the folder of a process's group under v1's devices controller, or "".
func devicesDir(process string) string {
	groups, _ := os.ReadFile("/proc/" + process + "/cgroup")
	mounts, _ := os.ReadFile("/proc/self/mountinfo")
	for line := range strings.Lines(string(groups)) {
		if fields := strings.SplitN(strings.TrimSpace(line), ":", 3); len(fields) == 3 && slices.Contains(strings.Split(fields[1], ","), "devices") {
			return mounted(string(mounts), "devices", fields[2])
		}
	}
	return ""
}

func programsOf(dir string) (*Devices, error) {
	group, err := open(dir, unix.O_RDONLY)
	if err != nil {
		return nil, err
	}
	defer unix.Close(group)
	ids := new([64]uint32) // the most that a group can have
	var pinned runtime.Pinner
	pinned.Pin(ids)
	defer pinned.Unpin()
	query := struct {
		group, kind, _, _ uint32
		ids               uint64
		count             uint32
		_                 [9]uint32 // newer kernels write here too
	}{group: uint32(group), kind: unix.BPF_CGROUP_DEVICE, ids: uint64(uintptr(unsafe.Pointer(ids))), count: uint32(len(ids))}
	if _, err := bpf(unix.BPF_PROG_QUERY, &query); err != nil {
		return nil, err
	}
	d := &Devices{}
	for _, id := range ids[:query.count] {
		program, err := bpf(unix.BPF_PROG_GET_FD_BY_ID, &id)
		if err != nil {
			return nil, errors.Join(err, d.Close())
		}
		d.programs = append(d.programs, program)
	}
	return d, nil
}

// EntrancesWith is Entrances, for processes that are also to follow a rule on devices.
func (g *Group) EntrancesWith(rule *Devices) ([]int, error) {
	fds, err := g.Entrances()
	if err != nil {
		return fds, err
	}
	if g.at.v2 {
		return fds, rule.attach(g.at.memory)
	}
	fd, err := open(rule.dir+"/tasks", unix.O_WRONLY)
	if err != nil {
		return fds, err
	}
	return append(fds, fd), nil
}

func (d *Devices) attach(dir string) error {
	group, err := open(dir, unix.O_RDONLY)
	if err != nil {
		return err
	}
	defer unix.Close(group)
	for _, program := range d.programs {
		if _, err := bpf(unix.BPF_PROG_ATTACH, &[4]uint32{uint32(group), uint32(program), unix.BPF_CGROUP_DEVICE, unix.BPF_F_ALLOW_MULTI}); err != nil {
			return err
		}
	}
	return nil
}

// Close lets go of the rule. Groups that follow it go on doing so.
func (d *Devices) Close() (err error) {
	for _, program := range d.programs {
		err = errors.Join(err, unix.Close(program))
	}
	return err
}

func bpf[T any](command uintptr, attributes *T) (int, error) {
	result, _, errno := unix.Syscall(unix.SYS_BPF, command, uintptr(unsafe.Pointer(attributes)), unsafe.Sizeof(*attributes))
	if errno != 0 {
		return 0, os.NewSyscallError("bpf", errno)
	}
	return int(result), nil
}
