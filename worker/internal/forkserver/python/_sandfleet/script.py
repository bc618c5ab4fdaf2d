"""Runs main.py in a warm interpreter as `python3 main.py` would."""

from __future__ import annotations

import builtins
import importlib.machinery
import os
import signal
import sys
import types
from _functools import partial  # type: ignore[import-not-found]
from _weakref import ref

from . import HOME, output, report, shutdown, wire
from .frames import unseen

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import NoReturn

_PATH = f"{HOME}/main.py"
_watchers: list[object] = []


def new_main() -> None:
    main = sys.modules["__main__"] = types.ModuleType("__main__")
    loader = importlib.machinery.SourceFileLoader("__main__", _PATH)
    vars(main).update(__loader__=loader, __annotations__={}, __builtins__=builtins, __file__=_PATH, __cached__=None)


@unseen
def run() -> NoReturn:
    wire.publisher = os.getpid()
    preloaded = len(sys.modules)
    status, failure = 0, None
    try:
        _untraced_after(partial(exec, _compile(), vars(sys.modules["__main__"])))()
    except BaseException as error:
        failure = error
    # Handled out here, so that hooks do not run with an exception in progress.
    if failure is not None:
        status = report.exit_status(failure) if isinstance(failure, SystemExit) else _uncaught(failure)
        del failure
    shutdown.finish(status, preloaded)


def _untraced_after(call: Callable[[], object]) -> Callable[[], object]:
    """Have tracing and profiling end as the call is dropped, with no Python code in between.

    That is before its exception reaches an unseen frame, of which a tracer could not be told.
    """
    _watchers[:] = (ref(call, partial(next, map(switch, [None]))) for switch in (sys.settrace, sys.setprofile))
    return call


def _compile() -> types.CodeType:
    fd = os.open(_PATH, os.O_RDONLY)
    source = os.read(fd, os.fstat(fd).st_size)
    os.close(fd)
    output.hide_from_tracers(source)
    return compile(source, _PATH, "exec", dont_inherit=True)


def _uncaught(error: BaseException) -> int:
    frames = error.__traceback__
    while frames and frames.tb_frame.f_globals is globals():
        frames = frames.tb_next
    error.__traceback__ = frames
    try:
        text = report.describe(error)
        report.exception(error, text)
        if sys.excepthook is sys.__excepthook__:
            report.complain(text)
        else:
            sys.excepthook(type(error), error, frames)
    except SystemExit as request:
        return report.exit_status(request)
    except BaseException as second:
        second.__traceback__ = second.__traceback__ and second.__traceback__.tb_next
        report.complain("Error in sys.excepthook:\n" + report.describe(second))
        report.complain("\nOriginal exception was:\n" + report.describe(error))
    return -signal.SIGINT if type(error) is KeyboardInterrupt else 1
