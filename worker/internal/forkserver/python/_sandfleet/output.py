"""Makes printing cheap, with nothing held back.

Standard output starts unbuffered, so each write is a system call. A program that
makes many goes over to a buffer which the agent can see (shared_buffer.py), for as
long as nothing else can be writing to the same pipe.
"""

from __future__ import annotations

import _signal  # type: ignore[import-not-found]
import io
import sys
from os import getpid  # by name, since a program may replace it

from . import wire

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from .shared_buffer import SharedBuffer

# This many writes go straight to the pipe before each try of the buffer.
_DIRECT = 128
# Words in the code of a program that watches its own calls. An audit hook would be surer, but slows every id().
_TRACING = (b"settrace", b"setprofile", b"sys.monitoring", b"cProfile", b"import profile", b"trace.Trace", b"pdb")

_file: Any = None
_binary: Any = None
_left = _DIRECT
_pauses = 0
_buffer: SharedBuffer | None = None


def install() -> None:
    global _file, _binary
    text: Any = sys.stdout
    if type(text.buffer) is io.FileIO:  # or the request has asked for Python's own buffer
        # This writer's own buffer is never used. A text stream is quicker on one than on a bare file.
        _file, _binary = text.buffer, io.BufferedWriter(text.buffer, 1)
        _binary.write = write
        text.__init__(_binary, text.encoding, text.errors, "\n", write_through=True)


def hide_from_tracers(source: bytes) -> None:
    """Go back to the file's own methods for good, if the code that is to run could see these being called."""
    if _binary is not None and any(map(source.__contains__, _TRACING)):
        _binary.write, _binary.flush = _file.write, _file.flush


def write(data: Any, /) -> int | None:
    global _left
    try:
        if _left <= 0:
            if _buffer is not None and _binary.write == _buffer.write:  # the program has kept this function
                return _buffer.write(data)
            _left = _DIRECT  # also for whatever prints during the try
            pauses = _pauses
            if (buffer := _usable_buffer()) and pauses == _pauses:  # or another thread has come between
                _left, _binary.write = 0, buffer.write
                return buffer.write(data)
        _left -= 1
        try:
            return io.FileIO.write(_file, data)
        finally:
            _pause()
    except BaseException as error:
        # As if this were the file's own method.
        error.__traceback__ = error.__traceback__ and error.__traceback__.tb_next
        raise


def _usable_buffer() -> SharedBuffer | None:
    global _buffer
    if wire.publisher != getpid() or _binary.closed or _binary.write is not write:
        return None
    if _buffer is None:
        _buffer = _make_buffer()
        if _buffer is None:
            return None
        _binary.flush = _pause
    return _buffer if _buffer.is_next() else None


def _make_buffer() -> SharedBuffer | None:
    global _left
    # What a signal handler raises is the program's, and must not be caught here.
    mask = _signal.pthread_sigmask(_signal.SIG_BLOCK, _signal.valid_signals())
    try:
        from . import shared_buffer

        return shared_buffer.request(_pause)
    except Exception:
        _left = sys.maxsize
        return None
    finally:
        _signal.pthread_sigmask(_signal.SIG_SETMASK, mask)


def _pause() -> None:
    """Have the next write look whether something else has come between."""
    global _pauses
    _pauses += 1
    if _buffer is not None and _binary.write == _buffer.write:
        _binary.write = write
