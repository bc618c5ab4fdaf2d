"""Arranges a template's memory so that its forks copy as few pages as they can."""

from __future__ import annotations

import ctypes
import gc
import os
import re
import sys

# A row of the allocator's statistics: class, size, pools, blocks in use, blocks free.
_SIZE_CLASS = re.compile(rb"^ +\d+ +(\d+) +\d+ +\d+ +(\d+)$", re.MULTILINE)


def settle() -> None:
    gc.collect()
    # The collector never scans frozen objects, so it never writes to their pages.
    gc.freeze()
    _plug_holes()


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
