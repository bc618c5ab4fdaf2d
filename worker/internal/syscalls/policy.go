// Package syscalls is the seccomp policy of every tier, as data.
package syscalls

import "golang.org/x/sys/unix"

// Denied fail with EPERM for everything inside a wall. A name that an
// architecture lacks is ignored.
var Denied = []string{
	// The kernel and the machine.
	"acct", "adjtimex", "clock_adjtime", "clock_settime", "create_module", "delete_module", "finit_module",
	"init_module", "ioperm", "iopl", "kexec_file_load", "kexec_load", "lookup_dcookie", "modify_ldt", "nfsservctl",
	"quotactl", "quotactl_fd", "reboot", "setdomainname", "sethostname", "settimeofday", "swapoff", "swapon",
	"sysfs", "syslog", "_sysctl", "uselib", "ustat", "vhangup",
	// Large interfaces with a record of privilege escalations.
	"add_key", "bpf", "fanotify_init", "io_uring_enter", "io_uring_register", "io_uring_setup", "keyctl",
	"perf_event_open", "request_key", "userfaultfd", "vmsplice",
	// Other processes.
	"kcmp", "migrate_pages", "move_pages", "pidfd_getfd", "process_madvise", "process_vm_readv",
	"process_vm_writev", "ptrace",
	// The file system's shape.
	"chroot", "fsconfig", "fsmount", "fsopen", "listmount", "mount_setattr", "move_mount", "name_to_handle_at",
	"open_by_handle_at", "open_tree", "open_tree_attr", "pivot_root", "statmount", "umount2",
}

// Setup are needed to build a sandbox, and are denied before a program enters it.
var Setup = []string{"fspick", "mount", "setns", "unshare"}

// Hidden fail with ENOSYS, so that the C library falls back on a call whose
// arguments seccomp can read. Calls newer than this policy fail the same way.
var Hidden = []string{"clone3"}

// NamespaceFlags are the flags of clone that a program may not use.
const NamespaceFlags = unix.CLONE_NEWUSER | unix.CLONE_NEWNS | unix.CLONE_NEWPID | unix.CLONE_NEWNET |
	unix.CLONE_NEWIPC | unix.CLONE_NEWUTS | unix.CLONE_NEWCGROUP

// Families are the only kinds of socket. That leaves out vsock, which no
// network namespace confines. Netlink is allowed for NETLINK_ROUTE alone, which
// name resolution uses.
var Families = []uint32{unix.AF_UNIX, unix.AF_INET, unix.AF_INET6}

// NoAudit is how a socket for the kernel's audit log fails. sudo and PAM take it
// for a kernel that has none, and would give up at any other error.
const NoAudit = unix.EPROTONOSUPPORT

// RootCapabilities are all that a sandbox's root has, and only over the files and
// processes of its own user namespace. They are what package managers need.
const RootCapabilities uint64 = 1<<unix.CAP_CHOWN | 1<<unix.CAP_DAC_OVERRIDE | 1<<unix.CAP_FOWNER | 1<<unix.CAP_FSETID |
	1<<unix.CAP_KILL | 1<<unix.CAP_SETGID | 1<<unix.CAP_SETUID | 1<<unix.CAP_SETFCAP
