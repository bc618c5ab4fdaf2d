package cgroup

import (
	"errors"
	"os"
	"os/exec"
	"runtime"
	"syscall"
	"testing"
	"unsafe"

	"github.com/moby/sys/mountinfo"
	"golang.org/x/sys/unix"

	"github.com/sandfleet/sandfleet/internal/hosttest"
)

// refuseAll loads a program that allows no device.
func refuseAll() (int, error) {
	const setResultToZero, exit = 0xb7, 0x95
	code, licence := &[2]uint64{setResultToZero, exit}, new(byte)
	var pinned runtime.Pinner
	pinned.Pin(code)
	pinned.Pin(licence)
	defer pinned.Unpin()
	return bpf(unix.BPF_PROG_LOAD, &struct {
		kind, length  uint32
		code, licence uint64
	}{unix.BPF_PROG_TYPE_CGROUP_DEVICE, uint32(len(code)), uint64(uintptr(unsafe.Pointer(code))), uint64(uintptr(unsafe.Pointer(licence)))})
}

// The rule needs no controller, so a host with v1 can test this on the v2 hierarchy that it also has.
func TestARuleOnDevicesIsCopiedUnderV2(t *testing.T) {
	mounts, err := mountinfo.GetMounts(mountinfo.FSTypeFilter("cgroup2"))
	if err != nil || len(mounts) == 0 || os.Geteuid() != 0 {
		t.Skip("this takes root, and a mount of cgroup v2")
	}
	program, err := refuseAll()
	hosttest.Need(t, err)
	original := &Devices{programs: []int{program}}
	defer original.Close()
	var dirs [2]string
	for i := range dirs {
		dirs[i], err = os.MkdirTemp(mounts[0].Mountpoint, "devices-test-")
		hosttest.Need(t, err)
		defer os.Remove(dirs[i])
	}
	opensZero := func() bool {
		group, err := os.Open(dirs[1])
		if err != nil {
			t.Fatal(err)
		}
		defer group.Close()
		cmd := exec.Command("sh", "-c", "exec </dev/zero")
		cmd.SysProcAttr = &syscall.SysProcAttr{UseCgroupFD: true, CgroupFD: int(group.Fd())}
		return cmd.Run() == nil
	}
	if !opensZero() {
		t.Fatal("a group with no rule refuses a device")
	}
	attachErr := original.attach(dirs[0])
	copied, err := programsOf(dirs[0])
	if err := errors.Join(attachErr, err); err != nil {
		t.Fatal(err)
	}
	if err := errors.Join(copied.attach(dirs[1]), copied.Close()); err != nil || opensZero() {
		t.Errorf("the second group does not follow the rule: %v", err)
	}
}
