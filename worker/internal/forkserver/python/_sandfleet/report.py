"""Tells of an uncaught exception: to the agent, on stderr and in the exit status."""

from __future__ import annotations

import io
import sys

from . import wire

_LONGEST = 256 << 10


def describe(error: BaseException) -> str:
    """Return what the interpreter would print for the exception."""
    stderr, sys.stderr = sys.stderr, io.StringIO()
    try:
        sys.__excepthook__(type(error), error, error.__traceback__)
        return sys.stderr.getvalue()
    finally:
        sys.stderr = stderr


def exception(error: BaseException, traceback: str) -> None:
    try:
        message = str(error)
    except Exception:
        message = "<exception str() failed>"
    fields = (_shorten(text).replace("\0", "\\x00") for text in (type(error).__name__, message, traceback))
    wire.publish(wire.EXCEPTION, "\0".join(fields).encode(errors="backslashreplace"))


def exit_status(request: SystemExit) -> int:
    if request.code is None:
        return 0
    if isinstance(request.code, int):
        # The interpreter takes -1 for a number that no C long holds.
        return request.code & 0xFF if -sys.maxsize - 1 <= request.code <= sys.maxsize else 0xFF
    complain(request.code)
    complain("\n")
    return 1


def complain(message: object) -> None:
    try:
        if stream := sys.stderr or sys.__stderr__:
            stream.write(str(message))
    except Exception:
        pass


def _shorten(text: str) -> str:
    return text if len(text) <= _LONGEST else text[: _LONGEST // 2] + "\n[...]\n" + text[-_LONGEST // 2 :]
