package syscalls

import (
	"encoding/binary"
	"slices"
	"testing"

	"github.com/elastic/go-seccomp-bpf/arch"
	"golang.org/x/net/bpf"
	"golang.org/x/sys/unix"
)

// decide returns the errno that a call is given, or 0 if it is allowed, by both forms of the filter alike.
func decide(t *testing.T, architecture, number uint32, args ...uint32) unix.Errno {
	stacked, whole := run(t, []func() ([]byte, error){Base, Last}, architecture, number, args), run(t, []func() ([]byte, error){Whole}, architecture, number, args)
	if stacked != whole {
		t.Errorf("call %d gives errno %d under two filters and %d under one", number, stacked, whole)
	}
	return whole
}

func run(t *testing.T, filters []func() ([]byte, error), architecture, number uint32, args []uint32) unix.Errno {
	// The interpreter reads words as big-endian.
	data := binary.BigEndian.AppendUint32(binary.BigEndian.AppendUint32(nil, number), architecture)
	data = append(data, make([]byte, 56)...)
	for i, arg := range args {
		binary.BigEndian.PutUint32(data[arg0At+8*i:], arg)
	}
	for _, build := range filters {
		program, err := build()
		raw := make([]bpf.RawInstruction, len(program)/8)
		if _, decodeErr := binary.Decode(program, binary.NativeEndian, raw); err != nil || decodeErr != nil {
			t.Fatal(err, decodeErr)
		}
		instructions, _ := bpf.Disassemble(raw)
		vm, err := bpf.NewVM(instructions)
		if err != nil {
			t.Fatal(err)
		}
		if action, _ := vm.Run(data); action != unix.SECCOMP_RET_ALLOW {
			return unix.Errno(action & unix.SECCOMP_RET_DATA)
		}
	}
	return 0
}

func TestFilters(t *testing.T) {
	host, err := arch.GetInfo("")
	if err != nil {
		t.Fatal(err)
	}
	expect := func(want unix.Errno, name string, args ...uint32) {
		t.Helper()
		if got := decide(t, uint32(host.ID), uint32(host.SyscallNames[name]), args...); got != want {
			t.Errorf("%s%v gives errno %d, want %d", name, args, got, want)
		}
	}
	for _, name := range slices.Concat(Denied, Setup) {
		if _, here := host.SyscallNames[name]; here {
			expect(unix.EPERM, name)
		} else if _, onAMD64 := arch.X86_64.SyscallNames[name]; !onAMD64 {
			t.Errorf("%s is not a system call", name)
		}
	}
	expect(0, "read")
	expect(unix.ENOSYS, "clone3")
	expect(0, "clone", unix.CLONE_VM|unix.CLONE_THREAD)
	expect(unix.EPERM, "clone", unix.CLONE_NEWUSER|uint32(unix.SIGCHLD))
	expect(0, "socket", unix.AF_INET6)
	expect(0, "socketpair", unix.AF_UNIX)
	expect(0, "socket", unix.AF_NETLINK, 0, unix.NETLINK_ROUTE)
	expect(unix.EPERM, "socket", unix.AF_NETLINK, 0, unix.NETLINK_NETFILTER)
	expect(NoAudit, "socket", unix.AF_NETLINK, 0, unix.NETLINK_AUDIT)
	expect(unix.EPERM, "socket", unix.AF_VSOCK)
	expect(unix.EPERM, "socket", unix.AF_ALG)

	for name, got := range map[string]unix.Errno{
		"a 32-bit call": decide(t, unix.AUDIT_ARCH_I386, 3),
		"an x32 call":   decide(t, uint32(host.ID), 0x40000000),
		"a newer call":  decide(t, uint32(host.ID), newest+1),
	} {
		if got != unix.ENOSYS {
			t.Errorf("%s gives errno %d", name, got)
		}
	}
}

func TestOwnLimits(t *testing.T) {
	host, _ := arch.GetInfo("")
	for _, c := range []struct {
		pid, limit uint32
		want       unix.Errno
	}{{0, 8, 0}, {1, 0, 0}, {1, 8, unix.EPERM}} {
		args := []uint32{c.pid, unix.RLIMIT_NOFILE, c.limit}
		if got := run(t, []func() ([]byte, error){WholeWithOwnLimits}, uint32(host.ID), unix.SYS_PRLIMIT64, args); got != c.want {
			t.Errorf("prlimit%v gives errno %d, want %d", args, got, c.want)
		}
	}
}
