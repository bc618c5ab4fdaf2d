"""Loads the image's IPython. A template keeps it out of its scripts' sight."""

from __future__ import annotations

import atexit
import builtins
import contextlib
import importlib
import linecache
import sys
import types
import warnings

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from typing import Any

    from .shell import Shell

_OLDEST = 8
_ABSENT = object()

_ready: Shell | None = None
# What loading it did to this interpreter: a namespace, a name in it and the value.
_hidden: list[tuple[dict[str, Any], str, object]] = []
_filters: list[Any] = []


def preload() -> None:
    """Make a shell for a fork that becomes a kernel, and undo what any other could notice of it."""
    global _ready
    spaces = [(space, dict(space)) for space in (sys.modules, vars(builtins), vars(sys), vars(linecache))]
    filters = list(warnings.filters)
    with warnings.catch_warnings():
        _ready = _load(rehearse=True)
        _filters[:] = (entry for entry in warnings.filters if entry not in filters)
    for space, before in spaces:
        changed = [name for name, value in space.items() if before.get(name, _ABSENT) is not value]
        for name in [name for name in changed if space is not sys.modules or not _stays(name, before)]:
            _hidden.append((space, name, space[name]))
            if name in before:
                space[name] = before[name]
            else:
                del space[name]


def _stays(name: str, before: dict[str, Any]) -> bool:
    """Keep the new parts of loaded packages, and standard modules, whose state in C cannot be loaded twice."""
    package = name.partition(".")[0]
    return package in before or "-packages/" not in str(getattr(sys.modules.get(package), "__file__", ""))


def take() -> Shell | None:
    """Return the shell for this process's cells, or None if the image has no IPython that works."""
    if _ready is None:
        # The working folder may hold a code.py or a random.py.
        path, sys.path = sys.path, [folder for folder in sys.path if folder]
        try:
            return _load(rehearse=False)
        finally:
            sys.path = path
    for space, name, value in _hidden:
        space[name] = value
    for action, message, category, module, line in reversed(_filters):
        warnings.filterwarnings(action, getattr(message, "pattern", ""), category, getattr(module, "pattern", ""), line)
    return _ready


def _load(rehearse: bool) -> Shell | None:
    try:
        with _without_terminal():
            if __import__("IPython").version_info[0] < _OLDEST:
                return None
            from . import shell

            made = shell.make()
        _let_go(made)
        if rehearse:
            shell.rehearse(made)
        return made
    except Exception as error:
        if not isinstance(error, ModuleNotFoundError) or error.name != "IPython":
            print(f"cannot load IPython, so cells run without it: {error!r}", file=sys.stderr)
        return None


@contextlib.contextmanager
def _without_terminal() -> Iterator[None]:
    """Leave out its prompt and its completions, which take longer to load than the rest. jedi also has side effects."""

    def embed(**options: object) -> None:
        importlib.import_module("IPython.terminal.embed").embed(**options)

    stubs: dict[str, Any] = {"jedi": None, "IPython.terminal.embed": types.SimpleNamespace(embed=embed)}
    stubs = {name: stub for name, stub in stubs.items() if name not in sys.modules}
    sys.modules.update(stubs)
    try:
        yield
    finally:
        for name in stubs:
            sys.modules.pop(name, None)


def _let_go(shell: Shell) -> None:
    """Keep it from running at a script's exit, and from owning a descriptor whose number a fork will use again."""
    atexit.unregister(shell.atexit_operations)
    atexit.unregister(shell.magics_manager.registry["ScriptMagics"].kill_bg_processes)
    if devnull := vars(importlib.import_module("IPython.utils.io")).get("devnull"):
        atexit.unregister(devnull.close)
        devnull.close()
