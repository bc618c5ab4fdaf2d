"""Runs a session's cells, one after another, in one namespace."""

from __future__ import annotations

import _thread
import contextlib
import io
import os
import signal
import sys
from collections.abc import Iterator
from os import _exit, getpid  # by name, since a cell may replace them
from types import FrameType
from typing import NoReturn, Protocol

from . import cell, ipython, output, plots, report, seeds, wire

_interruptible = False


class Evaluator(Protocol):
    def enter(self) -> None: ...
    def await_readable(self, fd: int) -> None: ...
    def next_number(self) -> int: ...
    def run(self, source: str) -> None: ...
    def takes_interrupt(self, frame: FrameType | None) -> bool: ...


def serve() -> NoReturn:
    sys.path[0] = ""  # modules are found in whatever the working folder is by then
    evaluator: Evaluator | None = ipython.take()
    if evaluator is None:
        from . import standin

        evaluator = standin.Evaluator()
    evaluator.enter()
    plots.in_cells, pid = True, getpid()
    while True:
        try:
            evaluator.await_readable(wire.FD)
            kind, payload = wire.receive()
        except (EOFError, OSError):
            _exit(0)
        if kind == wire.RESEED:
            with contextlib.suppress(Exception):  # a cell may have a module of its own by either name
                seeds.reseed()
            continue
        with _inputs(payload) as source:
            wire.publisher = pid
            status = _run(evaluator, source)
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
    output.hide_from_tracers(rest[:length])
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


def _run(evaluator: Evaluator, source: str) -> int:
    global _interruptible
    signal.signal(signal.SIGINT, lambda _, frame: _interrupt(evaluator, frame))
    threads = set(sys._current_frames())
    _forget_listings()
    _reopen_outputs()
    wire.publish(wire.OUTPUT, b'{"application/vnd.sandfleet.count+json":%d}' % evaluator.next_number())
    try:
        try:
            _interruptible = True
            wire.send(wire.BEGUN)
            evaluator.run(source)
            plots.show_figures()
        finally:
            _interruptible = False
        return 0
    except SystemExit as request:
        return report.exit_status(request)
    except BaseException as error:
        if isinstance(error, KeyboardInterrupt):
            _stop_threads(set(sys._current_frames()) - threads)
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


def _interrupt(evaluator: Evaluator, frame: FrameType | None) -> None:
    if not _interruptible:
        return
    if wire.sender == _thread.get_ident():
        wire.interrupted = True
    elif not evaluator.takes_interrupt(frame):
        raise KeyboardInterrupt


def _stop_threads(ids: set[int]) -> None:
    """Make each thread exit when it next runs Python code."""
    import ctypes

    for ident in ids:
        ctypes.pythonapi.PyThreadState_SetAsyncExc(ctypes.c_ulong(ident), ctypes.py_object(SystemExit))
