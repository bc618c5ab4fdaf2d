"""Ends a warm interpreter quickly.

A full finalisation frees every preloaded module, which takes longer than most
programs. This does only the parts that a program can observe, in their order.
"""

from __future__ import annotations

import _thread
import atexit
import gc
import io
import os
import signal
import sys
import types
from os import _exit, closerange, getpid, kill  # by name, since a program may replace them

from . import libc, report, wire
from .frames import unseen

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import NoReturn

_FLUSH_FAILED = 120
_MOST_FILES = os.sysconf("SC_OPEN_MAX")
_BUFFERED = (io.TextIOWrapper, io.BufferedWriter, io.BufferedRandom)
_KEPT = (types.ModuleType, types.FunctionType, type, str, int, float)

last_in_sandbox = False


@unseen
def finish(status: int, preloaded: int) -> NoReturn:
    """Exit with a status, or by a signal if it is negative."""
    try:
        if threading := sys.modules.get("threading"):
            threading._shutdown()
        atexit._run_exitfuncs()
        if not _flush_streams():
            status = _FLUSH_FAILED
        if _any_destructor():
            _finalize(preloaded)
            _flush_streams()
        libc.fflush(None)
        if last_in_sandbox and status >= 0 and wire.publisher == getpid():
            _leave_memory_behind()
    finally:
        if status < 0:
            signal.signal(-status, signal.SIG_DFL)
            kill(getpid(), -status)
        _exit(status & 0xFF)


def rehearse() -> None:
    _flush_streams()
    _any_destructor()
    libc.fflush(None)


def _any_destructor() -> bool:
    return any(hasattr(kind, "__del__") for kind in set(map(type, gc.get_objects())))


def _leave_memory_behind() -> None:
    """Have an idle process share this one's memory, until the sandbox is destroyed.

    The kernel reports an exit only after it has freed that memory, which takes
    longer than many programs run.
    """
    if not _thread._count():
        closerange(0, _MOST_FILES)
        libc.start_idle(0)


def _flush_streams() -> bool:
    flushed = True
    for stream in (sys.stderr, sys.stdout):
        try:
            if stream is not None and not getattr(stream, "closed", False):
                stream.flush()
        except Exception as error:
            if stream is sys.stdout:
                report.complain(f"Exception ignored in: {stream!r}\n{type(error).__name__}: {error}\n")
            flushed = False
    return flushed


def _finalize(preloaded: int) -> None:
    """Run the destructors of what the program's own modules hold, and flush its files."""
    _flush_files()
    if _thread._count():  # daemon threads still use those modules
        return
    gc.callbacks.clear()  # Python calls none while it takes modules apart
    names = ["__main__", *(name for name in list(sys.modules)[preloaded:] if _is_own(sys.modules[name]))]
    # Dropping a module runs destructors while its globals are still whole.
    marker = object()
    for name in names:
        if isinstance(sys.modules.get(name), types.ModuleType):
            vars(sys.modules.pop(name))["__finalizing__"] = marker
    gc.collect()
    # A library may keep one of the program's functions, and with it those globals.
    for namespace in gc.get_referrers(marker):
        if isinstance(namespace, dict) and "__finalizing__" in namespace:
            for name in reversed(list(namespace)):
                if not name.startswith("__") and not issubclass(type(namespace.get(name)), _KEPT):
                    namespace[name] = None
            gc.collect()
    _flush_files()


def _is_own(module: object) -> bool:
    path = vars(module).get("__file__") if type(module) is types.ModuleType else None
    return isinstance(path, str) and path.startswith(("/home/", "/tmp/"))


def _flush_files() -> None:
    for item in gc.get_objects():
        if type(item) in _BUFFERED:
            try:  # noqa: SIM105
                item.flush()
            except Exception:
                pass
