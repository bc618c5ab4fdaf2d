"""Runs cells in an image without IPython."""

from __future__ import annotations
import __future__

import ast
import builtins
import linecache
import os
import re
import sys
import types
from typing import Any

from . import cell, magics, rich, wire

_CO_COROUTINE = 0x80
_FUTURE_FLAGS = __future__.annotations.compiler_flag
_SILENCED = re.compile(r";\s*(#.*)?$")


class Evaluator:
    def __init__(self) -> None:
        self._scope = vars(sys.modules["__main__"])
        self._count = 0
        self._flags = ast.PyCF_ALLOW_TOP_LEVEL_AWAIT
        self._loop: Any = None

    def enter(self) -> None:
        for name in ("__file__", "__cached__", "serve"):
            self._scope.pop(name, None)
        vars(builtins).update({"display": rich.display, magics.NAME: magics})
        sys.path.append(os.path.join(os.path.dirname(os.path.dirname(__file__)), "standins"))
        if unusable := sys.modules.get("IPython.display"):
            vars(unusable)["display"] = rich.display

    def await_readable(self, fd: int) -> None:
        """Do nothing: tasks advance only while a cell awaits."""

    def takes_interrupt(self, frame: types.FrameType | None) -> bool:
        return False

    def next_number(self) -> int:
        return self._count + 1

    def run(self, source: str) -> None:
        """Run a cell and show the value of its last expression."""
        self._count += 1
        filename = f"<cell {self._count}>"
        source = cell.tidy(source)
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
        if value is not None and not _SILENCED.search(source.rstrip().rpartition("\n")[2]):
            self._scope["_"] = value
            rich.publish(wire.VALUE, value)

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
