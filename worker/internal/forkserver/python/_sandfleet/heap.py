"""Arranges a template's memory so that its forks copy as few pages as they can."""

from __future__ import annotations

import ctypes
import gc
import os
import re
import sys
from collections.abc import Iterable
from types import FunctionType, ModuleType

# A row of the allocator's statistics: class, size, pools, blocks in use, blocks free.
_SIZE_CLASS = re.compile(rb"^ +\d+ +(\d+) +\d+ +\d+ +(\d+)$", re.MULTILINE)


def settle(run_by_forks: Iterable[ModuleType]) -> None:
    gc.collect()
    # The collector never scans frozen objects, so it never writes to their pages.
    gc.freeze()
    _plug_holes()
    _plug_malloc()
    _look_up_names(run_by_forks)


def _plug_holes() -> None:
    """Use up the free blocks that imports left all over the heap.

    A fork's new objects would otherwise go into them, and each would cost it a
    page of its own.
    """
    allocate = ctypes.pythonapi.PyObject_Malloc
    allocate.argtypes, allocate.restype = (ctypes.c_size_t,), None
    for size, free in [(int(size), int(free)) for size, free in _SIZE_CLASS.findall(_statistics())]:
        for _ in range(free):
            allocate(size)


def _plug_malloc() -> None:
    """Do the same for glibc's heap. A hole is used before the top, whose size is then unchanged."""
    library = ctypes.CDLL(None)
    if not hasattr(library, "mallinfo2"):
        return
    library.mallinfo2.restype = type("Info", (ctypes.Structure,), {"_fields_": [("sizes", ctypes.c_size_t * 10)]})
    library.malloc_trim(0)
    for size in (4096, 512, 24):
        top = library.mallinfo2().sizes[9]
        while library.mallinfo2().sizes[9] == top:
            for _ in range(64):
                library.malloc(size)


def _look_up_names(modules: Iterable[ModuleType]) -> None:
    """Fill Python's cache of attributes for code that only a fork can run. Each miss there writes to three pages."""
    for module in modules:
        for function in vars(module).values():
            for name in function.__code__.co_names if isinstance(function, FunctionType) else ():
                getattr(module, name, None)


def _statistics() -> bytes:
    stderr, report = os.dup(2), os.memfd_create("statistics")
    try:
        os.dup2(report, 2)
        sys._debugmallocstats()
        return os.pread(report, 1 << 16, 0)
    finally:
        os.dup2(stderr, 2)
        os.close(stderr)
        os.close(report)
