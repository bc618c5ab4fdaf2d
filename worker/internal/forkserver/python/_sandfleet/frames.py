"""Keeps the functions that run a program out of its view of the stack."""

from __future__ import annotations

import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import TypeVar

    _Function = TypeVar("_Function", bound=Callable[..., object])


def unseen(function: _Function) -> _Function:
    """Move a function's RESUME instruction past its end.

    From Python 3.11 on, a frame that has not reached it is left out of every stack and traceback.
    """
    if sys.version_info >= (3, 11):
        from opcode import opmap

        code = bytearray(function.__code__.co_code)
        code[2 * code[::2].index(opmap["RESUME"])] = opmap["NOP"]
        function.__code__ = function.__code__.replace(co_code=bytes([*code, opmap["RESUME"], 0]))
    return function
