package syscalls

import (
	"encoding/binary"
	"fmt"
	"slices"
	"unsafe"

	"github.com/elastic/go-seccomp-bpf/arch"
	"golang.org/x/net/bpf"
	"golang.org/x/sys/unix"
)

// Offsets in struct seccomp_data. Each argument's is that of its low half.
const (
	numberAt = 0
	archAt   = 4
	arg0At   = 16
	arg2At   = 32
)

// newest is the last system call that this policy was reviewed against.
const newest = 467

var (
	allow   = bpf.RetConstant{Val: unix.SECCOMP_RET_ALLOW}
	deny    = fail(unix.EPERM)
	missing = fail(unix.ENOSYS)
)

// Base returns the filter that is installed once, above all sandboxes.
func Base() ([]byte, error) { return assemble(base) }

// Last returns the filter that each process adds to Base once it is in its
// sandbox. It is short, since the kernel compiles it each time.
func Last() ([]byte, error) { return assemble(loadNumber, last) }

// Whole returns Base and Last as one filter.
func Whole() ([]byte, error) { return assemble(base, last) }

// WholeWithOwnLimits is Whole, and also lets a process set no resource limits but its own.
func WholeWithOwnLimits() ([]byte, error) { return assemble(base, last, ownLimits) }

// Program returns a filter as prctl and seccomp take it.
func Program(filter []byte) *unix.SockFprog {
	return &unix.SockFprog{Len: uint16(len(filter) / unix.SizeofSockFilter), Filter: (*unix.SockFilter)(unsafe.Pointer(&filter[0]))}
}

// InstallBase filters every thread of this process, and all that it starts. It
// needs CAP_SYS_ADMIN, and so leaves no-new-privs for each sandbox to decide.
func InstallBase() error {
	filter, err := Base()
	if err != nil {
		return err
	}
	_, _, errno := unix.Syscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, unix.SECCOMP_FILTER_FLAG_TSYNC, uintptr(unsafe.Pointer(Program(filter))))
	if errno != 0 {
		return fmt.Errorf("install the seccomp filter: %w", errno)
	}
	return nil
}

// base leaves the call's number loaded for the rules that follow.
func base(host *arch.Info) []bpf.Instruction {
	sockets := []bpf.Instruction{load(arg0At)}
	for _, family := range Families {
		sockets = append(sockets, when(family, allow)...)
	}
	netlink := slices.Concat([]bpf.Instruction{load(arg2At)},
		when(unix.NETLINK_ROUTE, allow), when(unix.NETLINK_AUDIT, fail(NoAudit)), []bpf.Instruction{deny})
	sockets = append(append(sockets, when(unix.AF_NETLINK, netlink...)...), deny)

	return slices.Concat(
		// Another architecture's calls have other numbers. So have x32's, above newest.
		[]bpf.Instruction{
			load(archAt), bpf.JumpIf{Cond: bpf.JumpEqual, Val: uint32(host.ID), SkipTrue: 1}, missing,
			load(numberAt), bpf.JumpIf{Cond: bpf.JumpLessOrEqual, Val: newest, SkipTrue: 1}, missing,
		},
		each(host, Denied, deny),
		each(host, Hidden, missing),
		each(host, []string{"socket", "socketpair"}, sockets...),
	)
}

func loadNumber(*arch.Info) []bpf.Instruction { return []bpf.Instruction{load(numberAt)} }

func last(host *arch.Info) []bpf.Instruction {
	return slices.Concat(
		each(host, Setup, deny),
		each(host, []string{"clone"},
			load(arg0At), bpf.JumpIf{Cond: bpf.JumpBitsSet, Val: NamespaceFlags, SkipFalse: 1}, deny, allow),
	)
}

func ownLimits(host *arch.Info) []bpf.Instruction {
	unlessZero := []bpf.Instruction{bpf.JumpIf{Cond: bpf.JumpEqual, SkipTrue: 1}, deny}
	return each(host, []string{"prlimit64"}, slices.Concat(
		[]bpf.Instruction{load(arg0At)}, when(0, allow),
		[]bpf.Instruction{load(arg2At)}, unlessZero, []bpf.Instruction{load(arg2At + 4)}, unlessZero, []bpf.Instruction{allow})...)
}

func fail(errno unix.Errno) bpf.Instruction {
	return bpf.RetConstant{Val: unix.SECCOMP_RET_ERRNO | uint32(errno)}
}

func load(offset uint32) bpf.Instruction { return bpf.LoadAbsolute{Off: offset, Size: 4} }

// when runs then, which must return, if the loaded value is the given one.
func when(value uint32, then ...bpf.Instruction) []bpf.Instruction {
	return append([]bpf.Instruction{bpf.JumpIf{Cond: bpf.JumpEqual, Val: value, SkipFalse: uint8(len(then))}}, then...)
}

func each(host *arch.Info, names []string, then ...bpf.Instruction) (rules []bpf.Instruction) {
	for _, name := range names {
		if number, found := host.SyscallNames[name]; found {
			rules = append(rules, when(uint32(number), then...)...)
		}
	}
	return rules
}

// assemble returns an array of struct sock_filter that allows what no rule decides.
func assemble(parts ...func(*arch.Info) []bpf.Instruction) ([]byte, error) {
	host, err := arch.GetInfo("")
	if err != nil {
		return nil, err
	}
	var rules []bpf.Instruction
	for _, part := range parts {
		rules = append(rules, part(host)...)
	}
	raw, err := bpf.Assemble(append(rules, allow))
	if err != nil {
		return nil, err
	}
	return binary.Append(nil, binary.NativeEndian, raw)
}
