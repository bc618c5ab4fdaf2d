"""Keeps what a template has loaded out of sys.modules until a program imports it.

Each import so finds what it would in a new interpreter, which may be a file
that the program wrote a moment ago. A package here is a top-level name.
"""

from __future__ import annotations

import builtins
import os
import sys
from os import listdir, statvfs  # by name, since a program may replace them

from . import HOME

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import ModuleType
    from typing import Any

_importlib: Any = sys.modules["_frozen_importlib"]
_import, _load = builtins.__import__, _importlib._find_and_load
_at_start = {*sys.modules, "_sandfleet"}

# By package: those that it imports, and its modules.
_needs: dict[str, set[str]] = {}
_hidden: dict[str, dict[str, ModuleType]] = {}
# How the template searched, and where a program without a disk can add to that.
_search: list[list[Any]] = []
_writable: list[str] = []


def track() -> None:
    """Note from now on which package imports which."""

    def noting(name: str, globals: Any = None, locals: Any = None, fromlist: Any = (), level: int = 0) -> ModuleType:
        if globals and not level:
            _needs.setdefault(_package(globals.get("__name__", "")), set()).add(_package(name))
        return _import(name, globals, locals, fromlist, level)

    builtins.__import__ = noting


def hide() -> None:
    """Take out every package that a file could stand in for."""
    builtins.__import__ = _import
    for name in list(sys.modules):
        package = _package(name)
        if name == package and name not in _at_start and _origin(sys.modules[name]):
            _hidden[package] = {}
    for name in [name for name in sys.modules if _package(name) in _hidden]:
        _hidden[_package(name)][name] = sys.modules.pop(name)
    closures = {package: _closure(package) for package in _hidden}
    _needs.clear()
    _needs.update(closures)
    _search[:] = list(sys.path), list(sys.meta_path)
    _writable[:] = (folder for folder in sys.path if folder.startswith(HOME))
    # Tracebacks and warnings pass over the frames of that file.
    _find_and_load.__code__ = _find_and_load.__code__.replace(co_filename=_load.__code__.co_filename)
    _importlib._find_and_load = _find_and_load


def show_all() -> None:
    _importlib._find_and_load = _load
    while _hidden:
        sys.modules.update(_hidden.popitem()[1])


def get(name: str) -> ModuleType | None:
    """Return a module that is loaded, in sight or not."""
    return sys.modules.get(name) or _hidden.get(_package(name), {}).get(name)


def every() -> list[ModuleType]:
    return [*sys.modules.values(), *(module for modules in _hidden.values() for module in modules.values())]


def _package(name: str) -> str:
    return name.partition(".")[0]


def _origin(module: object) -> str | None:
    spec = vars(module).get("__spec__") if isinstance(module, type(sys)) else None
    return spec.origin if spec and spec.has_location else None


def _closure(package: str) -> set[str]:
    found, pending = {package}, [package]
    while pending:
        new = (_needs.get(pending.pop(), set()) & _hidden.keys()) - found
        found |= new
        pending += new
    return found


def _find_and_load(name: str, import_: object) -> object:
    """Stand in for what the import system calls when a name is not in sys.modules."""
    package = _package(name)
    if package in _hidden and package not in sys.modules:
        doubtful = _doubtful()
        if package not in doubtful or _still_found(package):
            for needed in _needs[package]:
                if needed not in sys.modules and (needed not in doubtful or _still_found(needed)):
                    sys.modules.update(_hidden.get(needed, ()))
                    _hidden.pop(needed, None)  # only now, or another thread would find it in neither
            if module := sys.modules.get(name):
                return module
    return _load(name, import_)


def _doubtful() -> set[str]:
    """Name the packages that a search might find somewhere else by now."""
    if [sys.path, sys.meta_path] != _search or not statvfs("/").f_flag & os.ST_RDONLY:
        return set(_hidden)
    names: set[str] = set()
    for folder in _writable:
        try:  # noqa: SIM105
            names.update(map(_package, listdir(folder)))
        except (FileNotFoundError, NotADirectoryError, PermissionError):
            pass
    return names


def _still_found(package: str) -> bool:
    try:
        return bool(_importlib._find_spec(package, None).origin == _origin(_hidden[package][package]))
    except (ImportError, AttributeError, KeyError):  # A real import will say why.
        return False
