"""Makes namespaces for sandboxes, and starts the templates that fill them.

The server is process 1 of a pid namespace that holds every template and
sandbox, so all of them end when it does, and it ends when the worker does.
It never sees a job's data.
"""

from __future__ import annotations

import _socket
import ctypes
import fcntl
import os
import signal
import struct
import sys
from collections.abc import Callable

from . import enter, libc, template
from .channel import Channel, close_all

_CLONE_PIDFD = 0x1000
_FSPICK, _FSPICK_CLOEXEC, _AT_FDCWD = 433, 1, -100
_SIOCSIFFLAGS, _LOOPBACK_UP = 0x8914, struct.pack("16sH22x", b"lo", 0x49)
_SETUP = libc.NEWNS | libc.NEWNET


def main() -> Callable[[], object]:
    """Serve the worker. Returns only in a sandbox, with what to run there."""
    enter.load_filter(bytes.fromhex(os.environ.pop("SANDFLEET_FILTER")))
    enter.bound_capabilities()
    # Each sandbox's process 1 inherits this, and so reaps orphans without code.
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    channel = Channel(3)
    myself = [os.open(f"/proc/self/ns/{name}", os.O_RDONLY) for name in ("mnt", "net")]
    while True:
        (call, verb, *words), given = channel.receive()
        made: list[int] = []
        try:
            if verb == b"template":
                if os.fork() == 0:
                    channel.close()
                    close_all(myself)
                    return _become_template(given[0], words)
            elif verb == b"sandbox":
                _make_sandbox(myself, words[0], made)
            elif verb == b"root":
                made.append(os.open("/", os.O_PATH))
            else:
                _make_socket(myself, given[0], int(words[0]), made)
            channel.send(call + b" ok", made)
        except OSError as error:
            if os.getpid() != 1:
                raise
            channel.refuse(call, error)
        close_all([*given, *made])


def _become_template(fd: int, words: list[bytes]) -> Callable[[], object]:
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    signal.signal(signal.SIGINT, signal.default_int_handler)
    libc.check(libc.unshare(libc.NEWNS), "unshare mounts")
    libc.mount(b"tmpfs", b"/tmp", b"tmpfs", libc.NOSUID | libc.NODEV)
    return template.serve_many(Channel(fd), sys.argv[1:] if words == [b"data"] else [])


def _make_sandbox(myself: list[int], size: bytes, made: list[int]) -> None:
    """Append the sandbox's pidfd, its root, and the handle that resizes its disk."""
    # Process 1 keeps the server's capabilities, so no program may look into it.
    init, flags = ctypes.c_int(), _CLONE_PIDFD | libc.NEWPID | libc.NEWIPC | libc.NEWUTS | _SETUP
    libc.check(libc.start_idle(flags, ctypes.byref(init)), "make namespaces")
    made.append(init.value)
    try:
        libc.check(libc.setns(init.value, _SETUP), "enter namespaces")
        made.append(os.open("/", os.O_PATH))
        _mount_scratch(size, made)
        options = b"newinstance,ptmxmode=0666,max=64"
        libc.mount(b"devpts", b"/dev/pts", b"devpts", libc.NOSUID | libc.NOEXEC, options)
        probe = _socket.socket()
        try:
            fcntl.ioctl(probe, _SIOCSIFFLAGS, _LOOPBACK_UP)
        finally:
            probe.close()
    except OSError:
        signal.pidfd_send_signal(init.value, signal.SIGKILL)
        raise
    finally:
        _leave(myself)


def _mount_scratch(size: bytes, made: list[int]) -> None:
    """Put every writable folder on one file system, so that they share one quota."""
    libc.mount(b"tmpfs", b"/tmp", b"tmpfs", libc.NOSUID | libc.NODEV, b"mode=755,nr_inodes=500k,size=" + size)
    made.append(libc.check(libc.syscall(_FSPICK, _AT_FDCWD, b"/tmp", _FSPICK_CLOEXEC), "fspick"))
    os.mknod(b"/tmp/passwd", 0o644)
    libc.mount(b"/tmp/passwd", b"/etc/passwd", None, libc.BIND)
    # /tmp comes last, as it covers the others' sources.
    for source, target, mode in (
        (b"/tmp/home", b"/home/user", 0o755),
        (b"/tmp/shm", b"/dev/shm", 0o1777),
        (b"/tmp/tmp", b"/tmp", 0o1777),
    ):
        os.mkdir(source)
        os.chmod(source, mode)
        libc.mount(source, target, None, libc.BIND)


def _make_socket(myself: list[int], init: int, family: int, made: list[int]) -> None:
    libc.check(libc.setns(init, libc.NEWNET), "enter the network namespace")
    try:
        socket = _socket.socket(family)
        made.append(os.dup(socket.fileno()))
        socket.close()
    finally:
        _leave(myself)


def _leave(myself: list[int]) -> None:
    if any(libc.setns(namespace, 0) < 0 for namespace in myself):
        sys.exit("the server cannot return to its own namespaces")
