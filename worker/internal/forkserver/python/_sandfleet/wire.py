"""The control socket between one program and the agent.

A frame is a kind byte, a big-endian 32-bit length and that many bytes. The
agent's side, with the meaning of each kind, is in control.go.
"""

from __future__ import annotations

import _thread
from os import fstat, getpid, read  # by name, since a program may replace them
from os import write as write_some

# High enough that a program's own files get the numbers that they would anywhere.
FD = 63
LARGEST = 16 << 20

READY, RESEED, START, CELL, BEGUN, DONE = b"r", b"z", b"s", b"c", b"b", b"d"
OUTPUT, VALUE, EXCEPTION, OVERSIZED = b"O", b"V", b"X", b"L"
BUFFER, FULL = b"m", b"f"

lock = _thread.allocate_lock()
# The process that may publish, or 0 while nobody listens. Its forks may not.
publisher = 0
# The thread that is inside a frame, which an interrupt must not cut short.
sender = 0
interrupted = False


def write(fd: int, data: bytes | memoryview) -> None:
    view = memoryview(data)
    while view:
        view = view[write_some(fd, view) :]


def send(kind: bytes, payload: bytes = b"") -> None:
    write(FD, kind + len(payload).to_bytes(4, "big") + payload)


def _read(size: int) -> bytes:
    parts = []
    while size:
        part = read(FD, size)
        if not part:
            raise EOFError("the agent has gone")
        parts.append(part)
        size -= len(part)
    return b"".join(parts)


def receive() -> tuple[bytes, bytes]:
    head = _read(5)
    while head[:1] == BUFFER:  # an answer that came too late
        head = _read(5)
    return head[:1], _read(int.from_bytes(head[1:], "big"))


def is_connected() -> bool:
    """Say whether the socket is still there. The program may have closed it, and reused its number."""
    try:
        return fstat(FD).st_mode & 0o170000 == 0o140000
    except OSError as error:
        if error.errno is None:  # a signal handler's TimeoutError
            raise
        return False


def ring(kind: bytes) -> None:
    """Send a frame that has no answer, if that can be done at once."""
    if not lock.locked() and is_connected():
        with lock:
            try:  # noqa: SIM105
                send(kind)
            except ConnectionError:
                pass


def publish(kind: bytes, payload: bytes) -> None:
    """Send a frame and wait until it has its place among the program's output."""
    global sender, interrupted
    if publisher != getpid():
        return
    if len(payload) > LARGEST:
        kind, payload = OVERSIZED, b""
    with lock:
        sender = _thread.get_ident()
        try:
            if publisher and is_connected():
                send(kind, payload)
                receive()
        except (OSError, EOFError):
            pass
        finally:
            sender = 0
        if interrupted:
            interrupted = False
            raise KeyboardInterrupt
