"""Evaluates one notebook cell."""

from __future__ import annotations
import __future__

import ast
import linecache
import re
import sys
import textwrap
import types
from typing import Any

from . import magics

_CO_COROUTINE = 0x80
_FUTURE_FLAGS = __future__.annotations.compiler_flag
_SILENCED = re.compile(r";\s*(#.*)?$")


class Evaluator:
    def __init__(self, scope: dict[str, Any]) -> None:
        self._scope = scope
        self._count = 0
        self._flags = ast.PyCF_ALLOW_TOP_LEVEL_AWAIT
        self._loop: Any = None

    def run(self, source: str) -> object:
        """Run a cell and return the value of its last expression."""
        self._count += 1
        filename = f"<cell {self._count}>"
        source = source.removeprefix("\ufeff").replace("\r\n", "\n")
        if source.lstrip("\n").startswith((" ", "\t")):  # pasted from an indented string
            source = textwrap.dedent(source)
        linecache.cache[filename] = len(source), None, source.splitlines(keepends=True), filename
        statements = magics.parse(source, filename).body
        last = statements[-1] if statements else None
        # One at a time, so that only a statement that awaits runs inside the
        # event loop, and the next may call asyncio.run. All compile before any runs.
        steps = [self._compile(statement, filename, statement is last) for statement in statements]
        value = None
        for step in steps:
            value = eval(step, self._scope)
            if step.co_flags & _CO_COROUTINE:
                value = self._await(value)
        return None if _SILENCED.search(source.rstrip().rpartition("\n")[2]) else value

    def _compile(self, statement: ast.stmt, filename: str, last: bool) -> types.CodeType:
        tree: ast.Module | ast.Expression = ast.Module([statement], [])
        mode = "exec"
        if last and isinstance(statement, ast.Expr):
            tree, mode = ast.Expression(statement.value), "eval"
        code: types.CodeType = compile(tree, filename, mode, self._flags, dont_inherit=True)
        self._flags |= code.co_flags & _FUTURE_FLAGS
        return code

    def _await(self, coroutine: Any) -> object:
        import asyncio

        if self._loop is None or self._loop.is_closed():
            self._loop = asyncio.new_event_loop()
        asyncio.set_event_loop(self._loop)
        before = asyncio.all_tasks(self._loop)
        try:
            return self._loop.run_until_complete(coroutine)
        except KeyboardInterrupt:
            started = asyncio.all_tasks(self._loop) - before
            for task in started:
                task.cancel()
            if started:
                self._loop.run_until_complete(asyncio.wait(started, timeout=0.2))
            raise


def describe(error: BaseException) -> str:
    """Return a cell's traceback, without the frames that led to its code."""
    import traceback

    frames = error.__traceback__
    while frames and not frames.tb_frame.f_code.co_filename.startswith("<cell "):
        frames = frames.tb_next
    summary = traceback.TracebackException(type(error), error, frames)
    summary.stack[:] = [frame for frame in summary.stack if "/_sandfleet/" not in frame.filename]
    return "".join(summary.format())


def thread_ids() -> set[int]:
    return set(sys._current_frames())
