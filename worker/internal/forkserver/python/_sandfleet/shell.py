"""Runs cells on the image's own IPython, as ipykernel would."""

# The libraries are the image's.
# mypy: disable-error-code="import-not-found, import-untyped"
from __future__ import annotations

import ast
import bdb
import contextlib
import inspect
import os
import sys
import time
import types
from collections.abc import Callable, Iterator
from typing import Any

from IPython.core import interactiveshell
from IPython.core.compilerop import CachingCompiler
from IPython.core.error import UsageError
from IPython.core.inputtransformer2 import PromptStripper
from IPython.display import display
from IPython.utils.text import SList
from traitlets.config import Config

from . import cell, commands, plots, report
from .loop import Loop
from .shell_display import Formatter, Hook, Publisher

_REHEARSAL = "_ = 1\nif _:\n    [_ for _ in 'a'];"
# IPython's own would end the shell and not the cell, and refuse to open standard input.
_LEFT_TO_PYTHON = ("exit", "quit", "open")


class _Compiler(CachingCompiler):  # type: ignore[misc]
    cell, parts = 0, 0

    def get_code_name(self, *_: object) -> str:
        """Name a cell by its number. A magic may run more code as part of it."""
        self.parts += 1
        return f"<cell {self.cell}>" if self.parts == 1 else f"<cell {self.cell}, part {self.parts}>"


class Shell(interactiveshell.InteractiveShell):  # type: ignore[misc]
    """Until `enter`, it holds no descriptor and no thread, so a template can make it."""

    # It keeps no files, so it starts on a full disk and leaves the home folder as it was.
    profile_dir = types.SimpleNamespace(location=os.devnull)
    _failure: BaseException | None = None
    _muted = False
    _loop: Loop | None = None

    def init_ipython_dir(self, _: object) -> None:
        pass

    def init_profile_dir(self, _: object) -> None:
        pass

    def init_virtualenv(self) -> None:
        pass

    def init_sys_modules(self) -> None:
        pass

    def init_user_ns(self) -> None:
        super().init_user_ns()
        for name in _LEFT_TO_PYTHON:
            self.user_ns.pop(name, None)

    def init_builtins(self) -> None:
        super().init_builtins()
        for name in _LEFT_TO_PYTHON:
            self.builtin_trap.auto_builtins.pop(name, None)

    def init_display_formatter(self) -> None:
        self.display_formatter = Formatter(parent=self)
        self.configurables.append(self.display_formatter)

    def init_magics(self) -> None:
        super().init_magics()
        self.register_magic_function(self._pip, "line", "pip")
        for name in ("bash", "sh"):
            self._run_plainly(name)
        self._time_awaits()

    def enter(self) -> None:
        """Become this process's shell."""
        sys.modules["__main__"] = self.user_module
        with contextlib.suppress(OSError):
            self.history_manager.dir_hist[:] = [type(path)(os.getcwd()) for path in self.history_manager.dir_hist[:1]]
        plots.display = display
        self._loop = Loop()

    def await_readable(self, fd: int) -> None:
        if self._loop:
            self._loop.run_until_readable(fd)

    def takes_interrupt(self, frame: types.FrameType | None) -> bool:
        return self._loop is not None and self._loop.takes_interrupt(frame)

    def next_number(self) -> int:
        return int(self.execution_count)

    def run(self, source: str) -> None:
        """Run a cell, which shows its own value. Raise what it failed with."""
        self.compile.cell, self.compile.parts, self._failure = self.execution_count, 0, None
        with self._loop.cell() if self._loop else contextlib.nullcontext():
            self.run_cell(cell.tidy(source), store_history=True)
            failure, self._failure = self._failure, None
            if failure is not None:
                raise failure

    def should_run_async(self, *_: object, **__: object) -> bool:
        return False  # run_code gives the loop each statement that awaits

    async def run_ast_nodes(self, nodelist: list[ast.stmt], cell_name: str, **options: Any) -> Any:
        # A cell that does not compile runs none of its statements.
        try:
            flags = self.compile.flags | ast.PyCF_ALLOW_TOP_LEVEL_AWAIT
            codes = [compile(ast.Module([node], []), cell_name, "exec", flags, dont_inherit=True) for node in nodelist]
        except SyntaxError as error:
            return self._fail(error, options.get("result"))
        if self._loop and any(code.co_flags & inspect.CO_COROUTINE for code in codes):
            self._loop.cell_awaits = True
        return await super().run_ast_nodes(nodelist, cell_name, **options)

    async def run_code(self, code: types.CodeType, result: Any = None, *, async_: bool = False) -> bool:
        try:
            if self._loop:
                self._loop.make_current()
            value = eval(code, self.user_global_ns, self.user_ns)
            if async_ and self._loop:
                self._loop.finish(value)
        except bdb.BdbQuit:
            return True
        except self.custom_exceptions:
            self.CustomTB(*sys.exc_info())
            return True
        except BaseException as error:
            return self._fail(error, result)
        return False

    def _fail(self, error: BaseException, result: Any) -> bool:
        if result is not None:
            result.error_in_exec = error
        self.showtraceback((type(error), error, error.__traceback__))
        return True

    def showtraceback(self, exc_tuple: Any = None, *_: object, **__: object) -> None:
        """Make an exception the cell's failure, even one that %run or %%capture would only print."""
        if self._muted:
            return
        error = (exc_tuple or sys.exc_info())[1]
        if error is None:  # %tb
            last = getattr(sys, "last_value", None)
            report.complain(cell.describe(last) if last else "No traceback available to show.\n")
            return
        if self._failure not in (None, error):
            report.complain(cell.describe(self._failure))
        self._failure = error
        if not isinstance(error, (SystemExit, UsageError)):
            vars(sys).update(last_type=type(error), last_value=error, last_traceback=error.__traceback__)

    def showsyntaxerror(self, *_: object, **__: object) -> None:
        self.showtraceback()

    showindentationerror = showsyntaxerror

    @contextlib.contextmanager
    def muted(self) -> Iterator[None]:
        before, self._muted = self._muted, True
        try:
            yield
        finally:
            self._muted = before

    # IPython 9 would keep all output and each traceback in memory, for a notebook's export.
    def _tee(self, channel: str) -> contextlib.nullcontext[None]:
        return contextlib.nullcontext()

    def _format_exception_for_storage(self, *_: object, **__: object) -> dict[str, Any]:
        return {}

    def enable_gui(self, gui: str | None = None) -> None:
        pass

    def enable_matplotlib(self, gui: str | None = None) -> tuple[str, str]:
        return "inline", "inline"  # figures always are

    def system(self, cmd: str) -> None:
        """Run `!command` in bash, with no terminal to change its line ends or merge its streams."""
        self.user_ns["_exit_code"] = commands.run(self._expand(cmd, 1))

    def getoutput(self, cmd: str, split: bool = True, depth: int = 0) -> Any:
        text = commands.output(self._expand(cmd, depth + 1))
        return SList(text.splitlines()) if split else text

    def _expand(self, command: str, depth: int) -> str:
        if "{{" in command:
            return str(self.var_expand(command, depth + 1))
        # IPython would fill in nothing at all in a command that also has one of the shell's variables.
        return commands.expand(command, {**self.user_ns, **sys._getframe(depth + 1).f_locals})

    def _pip(self, line: str) -> None:
        """Run pip for this interpreter. What it installs can be imported at once."""
        self.user_ns["_exit_code"] = commands.run(commands.pip(line))

    def _run_plainly(self, name: str) -> None:
        with_options = self.find_cell_magic(name)

        def script(line: str, body: str) -> None:
            """Run the cell in bash. With options, see %%script."""
            if line.strip():
                with_options(line, body)
            else:
                self.user_ns["_exit_code"] = commands.run(body)

        self.register_magic_function(script, "cell", name)

    def _time_awaits(self) -> None:
        without_await = self.find_cell_magic("time")

        def timed(line: str, body: str) -> object:
            """Time the cell, which may await."""
            if not super(Shell, self).should_run_async(body, transformed_cell=self.transform_cell(body)):
                return without_await(line, body, local_ns=self.user_ns)
            began = time.perf_counter()
            self.run_cell(body)
            print(f"Wall time: {time.perf_counter() - began:.3f} s")
            return None

        self.register_magic_function(timed, "cell", "time")


def make() -> Shell:
    config = Config()
    config.HistoryManager.enabled, config.HistoryManager.hist_file = False, ":memory:"
    config.PlainTextFormatter.max_seq_length = 100_000
    # Its store is a folder, which some releases make before a subclass can give another.
    vars(interactiveshell)["PickleShareDB"] = lambda _: {}
    shell: Shell = Shell.instance(
        config=config, colors="nocolor", compiler_class=_Compiler, displayhook_class=Hook, display_pub_class=Publisher
    )
    shell.db = {}
    steps = shell.input_transformers_cleanup
    steps[:] = [_if_pasted(step) if isinstance(step, PromptStripper) else step for step in steps]
    return shell


def _if_pasted(strip: Callable[[list[str]], list[str]]) -> Callable[[list[str]], list[str]]:
    """Strip prompts only from a cell that begins with one, and not from a docstring's examples."""
    return lambda lines: strip(lines) if lines and lines[0].startswith((">>>", "In [")) else lines


def rehearse(shell: Shell) -> None:
    """Do what IPython leaves to its first cell."""
    shell.run_cell(_REHEARSAL)
    shell.display_formatter.format([1])
    shell.user_ns["_"] = shell.displayhook._
