"""The system calls that the standard library lacks."""

from __future__ import annotations

import ctypes
import os

NEWNS, NEWUTS, NEWIPC, NEWUSER, NEWPID, NEWNET = 0x20000, 0x4000000, 0x8000000, 0x10000000, 0x20000000, 0x40000000
NOSUID, NODEV, NOEXEC, BIND = 2, 4, 8, 4096
SET_DUMPABLE, SET_SECCOMP, DROP_CAPABILITY, SET_NO_NEW_PRIVS = 4, 22, 24, 38

_libc = ctypes.CDLL(None, use_errno=True)
# Looking these up once spares every fork the work.
setns, unshare, prctl, capset, fflush = _libc.setns, _libc.unshare, _libc.prctl, _libc.capset, _libc.fflush
_clone, _pause, syscall, _mount = _libc.clone, _libc.pause, _libc.syscall, _libc.mount
prctl.argtypes = (ctypes.c_int, *[ctypes.c_ulong] * 4)

# This one keeps the interpreter's lock, and runs none of its handlers.
bare_fork = ctypes.PyDLL(None, use_errno=True).fork

_SHARE_MEMORY_AND_FILES, _SIGCHLD = 0x100 | 0x400, 17
_PIDFD_SEND_SIGNAL, _SIGKILL = 424, 9
_stack = ctypes.create_string_buffer(1 << 14)
_stack_top = ctypes.c_void_p((ctypes.addressof(_stack) + len(_stack)) & ~15)


def start_idle(flags: int, pidfd: object = None) -> int:
    """Start a process that shares this one's memory and sits in pause(). It costs no fork and no exec."""
    return int(_clone(_pause, _stack_top, flags | _SHARE_MEMORY_AND_FILES | _SIGCHLD, None, pidfd))


def kill(pidfd: int) -> None:
    """Kill a process, unless it has ended."""
    syscall(_PIDFD_SEND_SIGNAL, pidfd, _SIGKILL, None, 0)


def check(result: int, what: str) -> int:
    if result < 0:
        raise OSError(ctypes.get_errno(), f"{what}: {os.strerror(ctypes.get_errno())}")
    return result


def mount(source: bytes, target: bytes, kind: bytes | None, flags: int, options: bytes | None = None) -> None:
    if _mount(source, target, kind, flags, options) < 0:
        check(-1, f"mount {target.decode()}")
