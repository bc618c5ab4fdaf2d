"""What a cell's source and traceback go through, whichever evaluator runs it."""

from __future__ import annotations

import textwrap

_MACHINERY = ("/_sandfleet/", "/IPython/", "<decorator-gen-", "/decorator.py")


def tidy(source: str) -> str:
    source = source.removeprefix("\ufeff").replace("\r\n", "\n")
    pasted = source.lstrip("\n").startswith((" ", "\t"))  # from an indented string
    return textwrap.dedent(source) if pasted else source


def describe(error: BaseException) -> str:
    """Return a cell's traceback, without the frames that led to its code."""
    import traceback

    frames = error.__traceback__
    while frames and frames.tb_frame.f_code.co_name != "<module>":
        frames = frames.tb_next
    summary = traceback.TracebackException(type(error), error, frames)
    summary.stack[:] = [frame for frame in summary.stack if not any(part in frame.filename for part in _MACHINERY)]
    return "".join(summary.format())
