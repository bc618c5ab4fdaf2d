"""Connects a newly started interpreter to the agent, and steps out of its way."""

from __future__ import annotations

import atexit
import os
import sys

_HERE = os.path.dirname(__file__)


def _report() -> None:
    error = getattr(sys, "last_value", None)
    if error is not None:
        report.exception(error, report.describe(error))


def _restore_path() -> None:
    sys.path.remove(_HERE)
    if others := os.environ.pop("PYTHONPATH").partition(os.pathsep)[2]:
        os.environ["PYTHONPATH"] = others


def _run_the_real_one() -> None:
    myself = sys.modules.pop(__name__)
    try:
        __import__(__name__)
    except ImportError:
        sys.modules[__name__] = myself


_restore_path()
sys.path.insert(0, os.path.dirname(_HERE))
from _sandfleet import output, plots, report, wire  # noqa: E402

del sys.path[0]
os.set_inheritable(wire.FD, False)
wire.publisher = os.getpid()
plots.watch_imports()
output.install()
if os.path.isfile(sys.argv[0]):
    with open(sys.argv[0], "rb") as _main:
        output.hide_from_tracers(_main.read())
atexit.register(_report)
_run_the_real_one()
