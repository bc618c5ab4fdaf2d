"""Moves the interpreter's machine code and constants to huge pages.

A fork gets none of its parent's mappings of a file, and so faults each part of
that code in again. An anonymous huge page it inherits in one step.
"""

from __future__ import annotations

import ctypes

_HUGE = 2 << 20
_READ_WRITE, _READ_EXECUTE, _ANONYMOUS, _WANT_HUGE, _MOVE_THERE = 3, 5, 0x22, 14, 3

_libc = ctypes.CDLL(None)


def remap() -> None:
    start, end = _read_only_range(ctypes.cast(ctypes.pythonapi.Py_Initialize, ctypes.c_void_p).value or 0)
    start, end = _align(start + _HUGE - 1), _align(end)
    size = end - start
    if size <= 0 or not _has_huge_pages():
        return
    room = _call("mmap", 0, size + _HUGE, _READ_WRITE, _ANONYMOUS, -1, 0)
    if room == -1:
        return
    copy = _align(room + _HUGE - 1)
    if _call("madvise", copy, size, _WANT_HUGE) == 0:
        ctypes.memmove(copy, start, size)
        if _call("mprotect", copy, size, _READ_EXECUTE) == 0:
            _call("mremap", copy, size, size, _MOVE_THERE, start)
    _call("munmap", room, size + _HUGE)


def _read_only_range(address: int) -> tuple[int, int]:
    """Return the adjoining read-only mappings around an address."""
    start = end = 0
    with open("/proc/self/maps") as maps:
        for span, rights, *_ in map(str.split, maps):
            low, high = (int(bound, 16) for bound in span.split("-"))
            if low != end or not rights.startswith("r-"):
                if start <= address < end:
                    break
                start = low if rights.startswith("r-") else high
            end = high
    return (start, end) if start <= address < end else (0, 0)


def _has_huge_pages() -> bool:
    with open("/proc/self/status") as status:
        return "THP_enabled:\t1\n" in status


def _align(address: int) -> int:
    return address - address % _HUGE


def _call(name: str, *arguments: int) -> int:
    function = _libc[name]
    function.restype = ctypes.c_long
    return int(function(*map(ctypes.c_long, arguments)))
