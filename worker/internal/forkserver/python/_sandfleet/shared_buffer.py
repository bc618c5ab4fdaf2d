"""A BufferedWriter that lives, with its buffer, in memory that the agent reads.

A write costs what it does in any Python, and is the agent's to take at once,
whatever becomes of the process. The layout is in the agent's buffer.go.
"""

from __future__ import annotations

# A cold interpreter loads this late. By then the program may have changed os, or written a struct.py.
import _ctypes
import _socket
import io
import sys
from _thread import get_ident
from posix import P_ALL, WEXITED, WNOHANG, WNOWAIT, close, fstat, register_at_fork, waitid
from time import sleep

from . import wire

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

_HEAD, _ROOM = 4 << 10, 64 << 10
# Words of the head. The writer is placed so that its own count of bytes is _END.
_BASE, _TAKEN, _PIPE, _END = 0, 1, 2, 32
# Its other fields, which CPython has kept in this order since 3.1.
_WRITER, _ADDRESS, _POSITION, _SIZE = _END - 12, _END - 5, _END - 4, _END + 3
_WORDS = 19
_FIONREAD = 0x541B
_SHARED, _PRIVATE_IN_PLACE, _READ_WRITE = 1, 0x32, 3
_SPAWNS = frozenset(("os.system", "subprocess.Popen", "os.posix_spawn", "os.spawn", "os.fork", "os.forkpty"))

_c: Any = _ctypes
_Word: Any = type("Word", (_c._SimpleCData,), {"_type_": "l"})
_Function: Any = type("Function", (_c.CFuncPtr,), {"_flags_": _c.FUNCFLAG_CDECL, "_restype_": _Word})
_ioctl, _mmap = (_Function(_c.dlsym(_c.dlopen(None), name)) for name in ("ioctl", "mmap"))

_asked = False


class SharedBuffer:
    def __init__(self, address: int, pause: Callable[[], None]) -> None:
        self._address, self._head = address, _words(address, _HEAD // 8)
        self._unread = (_Word * 1)()
        self._may_have_children = True
        # The thread that is inside the writer, to empty it.
        self._emptier = 0
        raw = io.FileIO(1, "w", closefd=False)
        vars(raw)["write"] = self._overflow
        self._model = io.BufferedWriter(raw, 7)  # owns the lock and the reference that its copy uses
        self._head[_WRITER : _WRITER + _WORDS] = _words(id(self._model), _WORDS)
        self._head[_WRITER] = 1 << 30  # references, so that it is never freed
        self._head[_ADDRESS], self._head[_SIZE] = address + _HEAD, _ROOM
        self.write: Callable[[Any], int] = _c.PyObj_FromPtr(address + 8 * _WRITER).write
        self._pause = pause
        sys.addaudithook(self._watch_spawns())
        register_at_fork(after_in_child=self._part)

    def is_next(self) -> bool:
        """Say whether what is written here now would have its right place in the output.

        The agent takes from this buffer before it takes from the pipe.
        """
        if self._emptier == get_ident() or self._may_have_children and _has_children():
            return False
        self._may_have_children = False
        if not self._pipe_is_empty():
            sleep(0.0002)
            if not self._pipe_is_empty():
                return False
        return fstat(1).st_ino == self._head[_PIPE]

    def _pipe_is_empty(self) -> bool:
        return _ioctl(1, _FIONREAD, self._unread) == 0 and not self._unread[0]

    def _watch_spawns(self) -> Callable[[str, object], None]:
        def watch(event: str, _: object) -> None:
            if event in _SPAWNS:
                self._may_have_children = True
                self._pause()

        return watch

    def _overflow(self, data: memoryview) -> int:
        """The writer cannot be entered twice, so what a signal handler prints meanwhile goes to the pipe."""
        try:
            self._emptier = get_ident()
            self._pause()
            return self._empty(data)
        finally:
            self._pause()
            self._emptier = 0

    def _empty(self, data: memoryview) -> int:
        """Take the buffer once it is full, or else a write that is larger than all of it."""
        head = self._head
        if head[_END] <= 0:
            wire.write(1, data)
            return len(data)
        total, pause = head[_BASE] + head[_END], 0.00005
        while head[_TAKEN] < total:
            wire.ring(wire.FULL)
            sleep(pause)
            pause = min(2 * pause, 0.05)
        # With no call among these, no signal handler runs between them.
        head[_END] = head[_POSITION] = 0
        head[_BASE] = total
        return 0  # of the nothing that it now holds

    def _part(self) -> None:
        """Give a fork a writer of its own, which holds nothing back, in case the program has kept the method."""
        fields = memoryview(self._head.tobytes()).cast("q")
        _map(self._address, _HEAD, _PRIVATE_IN_PLACE, -1)
        self._head[:] = fields
        self._head[_END] = self._head[_POSITION] = 0
        self._head[_SIZE] = _size_for_none()
        self._pause()


def request(pause: Callable[[], None]) -> SharedBuffer | None:
    """Return the buffer, or None while the agent has yet to answer. An exception means never."""
    model = io.BufferedWriter(io.BytesIO(), 7)
    model.write(b"abc")
    fields = _words(id(model) - 8 * _WRITER, _WRITER + _WORDS)
    if io.BufferedWriter.__basicsize__ != 8 * _WORDS or [fields[_POSITION], fields[_END], fields[_SIZE]] != [3, 3, 7]:
        raise TypeError("this Python's BufferedWriter has another layout")
    if not wire.is_connected():
        raise OSError("the program has closed its control socket")
    if not wire.lock.acquire(blocking=False):
        return None
    try:
        memory = _ask() if wire.publisher else None  # a cell may have ended by now
    finally:
        wire.lock.release()
    if memory is None:
        return None
    address = _map(0, _HEAD + _ROOM, _SHARED, memory)
    close(memory)
    if address == -1:
        raise MemoryError
    return SharedBuffer(address, pause)


def _ask() -> int | None:
    """Wait for the answer only the first time, so that a worker which stands still holds up no program."""
    global _asked
    waits, _asked = 0 if _asked else 7, True
    control = _socket.socket(_socket.AF_UNIX, _socket.SOCK_STREAM, 0, wire.FD)
    try:
        control.setblocking(True)  # whatever default the program has set for sockets
        wire.send(wire.BUFFER)
        for n in range(waits + 1):
            try:
                if control.recv(1, _socket.MSG_PEEK | _socket.MSG_DONTWAIT) != wire.BUFFER:
                    return None
                ((_, _, rights),) = control.recvmsg(5, _socket.CMSG_SPACE(4), _socket.MSG_CMSG_CLOEXEC)[1]
                return memoryview(rights).cast("i")[0]
            except BlockingIOError:
                sleep(0.0001 * 2**n if n < waits else 0)
        return None
    finally:
        control.detach()


def _size_for_none() -> int:
    """Return the size at which a writer holds nothing. Newer ones never fill their buffer at one go."""
    beneath = io.BytesIO()
    writer = io.BufferedWriter(beneath, 1)
    writer.write(b".")
    return beneath.tell()


def _words(address: int, count: int) -> memoryview:
    return memoryview((_Word * count).from_address(address)).cast("B").cast("q")


def _map(address: int, size: int, flags: int, fd: int) -> int:
    return int(_mmap(*map(_Word, (address, size, _READ_WRITE, flags, fd, 0))))


def _has_children() -> bool:
    try:
        waitid(P_ALL, 0, WEXITED | WNOHANG | WNOWAIT)
    except ChildProcessError:
        return False
    return True
