"""Starts a template or the server in such a way that a fork of it has an empty stack."""

from __future__ import annotations

import os
import sys

from . import preloaded
from .frames import unseen


def start(module: str) -> None:
    """Call a module's main function, which returns only in a fork, and then what that returns.

    The frame of `python3 -c` cannot be hidden, so an exception leaves it, and the hook goes on from there.
    """

    @unseen
    def proceed(*_: object) -> None:
        sys.excepthook = sys.__excepthook__
        for name in ("last_type", "last_value", "last_traceback", "last_exc"):
            vars(sys).pop(name, None)
        try:
            task = __import__(f"{__package__}.{module}", fromlist=["main"]).main()
        except Exception as error:
            sys.__excepthook__(type(error), error, error.__traceback__)
            os._exit(1)
        task()

    preloaded.track()
    sys.excepthook = proceed
    raise RuntimeError("leaving the first frame")
