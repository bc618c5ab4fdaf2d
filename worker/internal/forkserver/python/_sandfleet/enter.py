"""Takes a template's fork into a sandbox, and gives up every privilege."""

from __future__ import annotations

import ctypes
import os
import struct
from collections.abc import Sequence

from . import libc

_NAMESPACES = libc.NEWNS | libc.NEWNET | libc.NEWIPC | libc.NEWUTS
_MODE_FILTER = 2
_CAPABILITY_HEADER, _NO_CAPABILITIES = struct.pack("Ii", 0x20080522, 0), bytes(24)

_buffers: list[ctypes.Array[ctypes.c_char]] = []


def load_filter(program: bytes) -> None:
    """Keep the seccomp rules that close the calls which set-up itself needs."""
    rules = ctypes.create_string_buffer(program)
    _buffers[:] = ctypes.create_string_buffer(struct.pack("HP", len(program) // 8, ctypes.addressof(rules))), rules


def bound_capabilities(kept: int = 0) -> None:
    """Rule out gaining by exec any capability but those in a mask. Those already held stay."""
    capability = 0
    while kept >> capability & 1 or libc.prctl(libc.DROP_CAPABILITY, capability, 0, 0, 0) == 0:
        capability += 1


def join(init: int, cgroups: Sequence[int], first: bool) -> None:
    for entrance in cgroups:
        os.write(entrance, b"0")
    libc.check(libc.setns(init, _NAMESPACES), "enter namespaces")
    if first:  # only a member of a pid namespace can mount its /proc
        libc.mount(b"proc", b"/proc", b"proc", libc.NOSUID | libc.NODEV | libc.NOEXEC)


def count_apart() -> None:
    """Make RLIMIT_NPROC count this process and its children, not all of the user's."""
    uid, gid = os.getuid(), os.getgid()
    libc.check(libc.unshare(libc.NEWUSER), "make a user namespace")
    for name, text in (("setgroups", "deny"), ("uid_map", f"{uid} {uid} 1"), ("gid_map", f"{gid} {gid} 1")):
        with open(f"/proc/self/{name}", "w") as file:
            file.write(text)
    bound_capabilities()


def join_users(namespace: int, root_capabilities: int, gid: int) -> None:
    """Enter the user namespace of a sandbox's programs."""
    libc.check(libc.setns(namespace, libc.NEWUSER), "enter the user namespace")
    bound_capabilities(root_capabilities)
    os.setgroups([])
    os.setresgid(gid, gid, gid)


def drop_privileges(uid: int, sudo: bool = False) -> None:
    if not sudo:
        libc.check(libc.prctl(libc.SET_NO_NEW_PRIVS, 1, 0, 0, 0), "set no-new-privs")
    libc.check(libc.prctl(libc.SET_SECCOMP, _MODE_FILTER, ctypes.addressof(_buffers[0]), 0, 0), "seccomp")
    os.setresuid(uid, uid, uid)
    libc.check(libc.capset(_CAPABILITY_HEADER, _NO_CAPABILITIES), "drop capabilities")
