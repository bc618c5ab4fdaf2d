"""Runs a session's cells, one after another, in one namespace."""

from __future__ import annotations

import _thread
import builtins
import contextlib
import io
import os
import signal
import sys
from collections.abc import Iterator
from os import _exit, getpid  # by name, since a cell may replace them
from typing import NoReturn

from . import cell, magics, plots, report, rich, seeds, wire

_interruptible = False


def serve() -> NoReturn:
    scope = vars(sys.modules["__main__"])
    for name in ("__file__", "__cached__", "serve"):
        scope.pop(name, None)
    vars(builtins).update({"display": rich.display, magics.NAME: magics})
    plots.close_shown = True
    sys.path[0] = ""  # modules are found in whatever the working folder is by then
    sys.path.append(os.path.join(os.path.dirname(os.path.dirname(__file__)), "standins"))
    evaluator, pid = cell.Evaluator(scope), getpid()
    while True:
        try:
            kind, payload = wire.receive()
        except (EOFError, OSError):
            _exit(0)
        if kind == wire.RESEED:
            with contextlib.suppress(Exception):  # a cell may have a module of its own by either name
                seeds.reseed()
            continue
        with _inputs(payload) as source:
            wire.publisher = pid
            status = _run(evaluator, source, scope)
        if getpid() != pid:  # a fork that ran to the cell's end
            _exit(status)
        with wire.lock:
            wire.publisher = 0
            wire.send(wire.DONE, b"%d" % status)


@contextlib.contextmanager
def _inputs(payload: bytes) -> Iterator[str]:
    """Give one cell its folder, arguments, variables and standard input."""
    head, _, rest = payload.partition(b"\0")
    args, settings, length = map(int, head.split())
    folder, *words, rest = rest.split(b"\0", 1 + args + settings)
    back = _visit(folder) if folder else None
    sys.argv = ["", *map(os.fsdecode, words[:args])]
    env = dict(os.fsdecode(word).split("=", 1) for word in words[args:])
    before = {name: os.environ.get(name) for name in env}
    os.environ.update(env)
    stdin = rest[length:]
    if stdin:
        _replace_stdin(stdin)
    yield rest[:length].decode()
    if back is not None:
        _visit(back)
    if stdin or sys.stdin.closed:  # exit() closes it
        _replace_stdin(b"")
    for name, value in before.items():
        if value is None:
            os.environ.pop(name, None)
        else:
            os.environ[name] = value


def _visit(folder: bytes) -> bytes | None:
    """Change the working folder, and return the last one if it is still there."""
    back = None
    with contextlib.suppress(OSError):
        back = os.getcwdb()
    with contextlib.suppress(OSError):  # the agent has just found it
        os.chdir(folder)
    return back


def _replace_stdin(content: bytes) -> None:
    fd = os.memfd_create("stdin")
    wire.write(fd, content)
    os.lseek(fd, 0, os.SEEK_SET)
    if fd != 0:
        os.dup2(fd, 0)
        os.close(fd)
    sys.stdin = open(0, encoding="utf-8", errors="surrogateescape", closefd=False)  # noqa: SIM115


def _run(evaluator: cell.Evaluator, source: str, scope: dict[str, object]) -> int:
    global _interruptible
    signal.signal(signal.SIGINT, _interrupt)
    threads = cell.thread_ids()
    _forget_listings()
    _reopen_outputs()
    try:
        try:
            _interruptible = True
            wire.send(wire.BEGUN)
            value = evaluator.run(source)
            if value is not None:
                scope["_"] = value
                rich.publish(wire.VALUE, value)
            plots.show_figures()
        finally:
            _interruptible = False
        return 0
    except SystemExit as request:
        return report.exit_status(request)
    except BaseException as error:
        if isinstance(error, KeyboardInterrupt):
            _stop_threads(cell.thread_ids() - threads)
        text = cell.describe(error)
        report.complain(text)
        report.exception(error, text)
        with contextlib.suppress(Exception):
            plots.show_figures()
        return 1
    finally:
        for stream in (sys.stdout, sys.stderr):
            with contextlib.suppress(Exception):
                stream.flush()


def _forget_listings() -> None:
    """Let the cell import a module that was written within the same clock tick as the last listing."""
    with contextlib.suppress(Exception):
        sys.path_importer_cache.pop(os.getcwd(), None)


def _reopen_outputs() -> None:
    """Give a cell its outputs, even if an earlier one closed them or dropped a wrapper of them."""
    for fd, name, errors in ((1, "stdout", "surrogateescape"), (2, "stderr", "backslashreplace")):
        with contextlib.suppress(Exception):
            if getattr(sys, name).closed:
                raw = io.FileIO(fd, "w", closefd=False)
                setattr(sys, name, io.TextIOWrapper(raw, "utf-8", errors, write_through=True))


def _interrupt(*_: object) -> None:
    if not _interruptible:
        return
    if wire.sender == _thread.get_ident():
        wire.interrupted = True
    else:
        raise KeyboardInterrupt


def _stop_threads(ids: set[int]) -> None:
    """Make each thread exit when it next runs Python code."""
    import ctypes

    for ident in ids:
        ctypes.pythonapi.PyThreadState_SetAsyncExc(ctypes.c_ulong(ident), ctypes.py_object(SystemExit))
