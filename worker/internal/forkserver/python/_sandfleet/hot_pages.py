"""Has a fork take, before it has a program, the page faults that one would wait for.

One fork of the template runs a sample, and tells which pages that copied and
which it read. Later forks ask the kernel for those, which changes no byte of
their memory and costs less than a fault for each.
"""

from __future__ import annotations

import ctypes
import itertools
import os
import struct
from collections.abc import Iterator

from . import script, shutdown, spare, wire

_PLAIN_SAMPLE = b"print(len([1, 2]) * 3)"
_DATA_SAMPLE = b"""
import pandas
frame = pandas.DataFrame({"k": ["a", "b", "a"], "n": [1, 2, 3], "x": [0.5, 1.5, 2.5]})
print(frame[frame.n > 1].groupby("k").x.mean())
"""

_PAGE = os.sysconf("SC_PAGE_SIZE")
_POPULATE_READ, _POPULATE_WRITE = 22, 23
# In the highest byte of a page's entry in pagemap.
_PRESENT, _FILE, _EXCLUSIVE = 0x80, 0x20, 0x01
# Start, size and advice.
_RANGE = struct.Struct("NNi")

_madvise = ctypes.CDLL(None).madvise
_madvise.argtypes = (ctypes.c_size_t, ctypes.c_size_t, ctypes.c_int)
_ranges = b""


def learn(data: bool) -> None:
    """Find the pages that a sample needs. Where the kernel will not say, there are none."""
    global _ranges
    ours, theirs = os.pipe()
    pid = os.fork()
    if pid == 0:
        try:
            _run_sample(_DATA_SAMPLE if data else _PLAIN_SAMPLE, theirs)
        finally:
            os._exit(0)
    os.close(theirs)
    with open(ours, "rb") as pipe:
        report = pipe.read()
    if os.waitpid(pid, 0)[1] == 0:
        _ranges = report


def fetch() -> None:
    for start, size, advice in _RANGE.iter_unpack(_ranges):
        _madvise(start, size, advice)


def _run_sample(source: bytes, report_to: int) -> None:
    mappings, pagemap = _mappings(), os.open("/proc/self/pagemap", os.O_RDONLY)

    def report(_: int) -> None:
        flags = [os.pread(pagemap, (end - start) // _PAGE * 8, start // _PAGE * 8)[7::8] for start, end in mappings]
        wire.write(report_to, b"".join(b"".join(_used(start, part)) for (start, _), part in zip(mappings, flags)))

    program, sink = os.memfd_create("sample"), os.open(os.devnull, os.O_WRONLY)
    os.write(program, source)
    os.dup2(sink, 1)
    os.dup2(sink, 2)
    vars(script)["_PATH"], vars(shutdown)["_exit"] = f"/proc/self/fd/{program}", report
    spare.rehearse()
    script.run()


def _mappings() -> list[tuple[int, int]]:
    with open("/proc/self/maps") as maps:
        spans = [span.split("-") for span, rights, *_ in map(str.split, maps) if rights[0] + rights[3] == "rp"]
    return [(int(start, 16), int(end, 16)) for start, end in spans]


def _used(start: int, flags: bytes) -> Iterator[bytes]:
    for advice, pages in itertools.groupby(map(_advice, flags)):
        size = len(list(pages)) * _PAGE
        if advice:
            yield _RANGE.pack(start, size, advice)
        start += size


def _advice(flags: int) -> int:
    if not flags & _PRESENT:
        return 0
    if flags & _FILE:
        return _POPULATE_READ
    return _POPULATE_WRITE if flags & _EXCLUSIVE else 0
