"""Loads the image's IPython. A template keeps it out of its scripts' sight."""

from __future__ import annotations

import atexit
import builtins
import linecache
import sys
import warnings

TYPE_CHECKING = False
if TYPE_CHECKING:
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
    # No cell asks for completions, and jedi is slow to load and raises the recursion limit.
    unloaded = "jedi" not in sys.modules
    sys.modules.setdefault("jedi", None)  # type: ignore[arg-type]
    try:
        if __import__("IPython").version_info[0] < _OLDEST:
            return None
        from . import shell

        made = shell.make()
        atexit.unregister(made.atexit_operations)
        atexit.unregister(made.magics_manager.registry["ScriptMagics"].kill_bg_processes)
        if rehearse:
            shell.rehearse(made)
        return made
    except Exception as error:
        if not isinstance(error, ModuleNotFoundError) or error.name != "IPython":
            print(f"cannot load IPython, so cells run without it: {error!r}", file=sys.stderr)
        return None
    finally:
        if unloaded:
            del sys.modules["jedi"]
