"""Makes dataclasses of the fleet's JSON. Fields that a later release adds are ignored."""

from __future__ import annotations

import base64
import re
from collections.abc import Callable
from dataclasses import fields
from datetime import datetime
from typing import Any, TypeVar

from ._descriptions import BuildStep, Change
from ._fleet import Execution, Program, TenantUsage
from ._options import Json
from ._results import (
    CaseOutcome,
    Difference,
    Event,
    Exit,
    Outcome,
    Output,
    ProgramException,
    ReportedTest,
    Restored,
    Result,
    Timing,
    Usage,
)

T = TypeVar("T")


def _time(text: str) -> datetime:
    # Before Python 3.11, fromisoformat reads neither Z nor nanoseconds.
    text = re.sub(r"\.\d+", lambda digits: digits[0][:7].ljust(7, "0"), text)
    return datetime.fromisoformat(text.replace("Z", "+00:00"))


_DECODERS: dict[str, Callable[[Any], Any]] = {
    "exception": lambda value: decode(ProgramException, value),
    "usage": lambda value: decode(Usage, value),
    "timing": lambda value: decode(Timing, value),
    "result": lambda value: decode(Result, value),
    "cases": lambda values: [decode(CaseOutcome, value) for value in values],
    "compile": lambda value: decode(Outcome, value),
    "checker": lambda value: decode(Outcome, value),
    "difference": lambda value: decode(Difference, value),
    "tests": lambda values: [decode(ReportedTest, value) for value in values],
    "output": Output,
    "outputs": lambda values: [Output(value) for value in values],
    "files": lambda values: {value["path"]: base64.b64decode(value["base64"] or "") for value in values},
    "restored": lambda value: decode(Restored, value),
    "steps": lambda values: [decode(BuildStep, value) for value in values],
    "events": lambda values: [decode(Event, value) for value in values],
    "exit": lambda value: decode(Exit, value),
    "changes": lambda values: [decode(Change, value) for value in values],
    "program": lambda value: decode(Program, value),
    "executions": lambda values: [decode(Execution, value) for value in values],
    "tenants": lambda values: [decode(TenantUsage, value) for value in values],
    "at": _time,
    "started_at": _time,
    "ended_at": _time,
    "since": _time,
    "until": _time,
    "pauses_at": _time,
    "taken_at": _time,
    "created_at": _time,
    "expires_at": _time,
    "modified_at": _time,
}
# These have the name of a field above, and are a plain text or number.
_PLAIN = {(Execution, "exception"), (Execution, "cases"), (TenantUsage, "executions")}
# Each field of exact bytes has its text, and base64 only where the text cannot hold them.
_EXACT = {
    "stdout_bytes": ("stdout", "stdout_base64"),
    "stderr_bytes": ("stderr", "stderr_base64"),
    "data": ("text", "base64"),
}


def decode(kind: type[T], body: Json) -> T:
    values: Json = {}
    for name in (f.name for f in fields(kind)):  # type: ignore[arg-type]
        if name in _EXACT:
            text, encoded = (body.get(key, "") for key in _EXACT[name])
            values[name] = base64.b64decode(encoded) if encoded else text.encode()
        elif body.get(name) is not None:
            values[name] = (
                _DECODERS[name](body[name]) if name in _DECODERS and (kind, name) not in _PLAIN else body[name]
            )
    return kind(**values)


def each(kind: type[T], name: str) -> Callable[[Json], list[T]]:
    """Return a decoder of the list that an answer has under `name`."""
    return lambda body: [decode(kind, item) for item in body[name]]
