"""What the fleet answers with. Fields that a later release adds are ignored."""

from __future__ import annotations

import base64
import re
from collections.abc import Callable
from dataclasses import dataclass, field, fields
from datetime import datetime
from typing import Any, Literal, TypeVar

from ._options import Json, Limits, OnIdle, Tier

T = TypeVar("T")
Status = Literal[
    "queued",
    "running",
    "ok",
    "error",
    "timeout",
    "cpu_limit",
    "memory_limit",
    "compile_error",
    "wrong_answer",
    "skipped",
    "checker_error",
    "canceled",
    "expired",
    "lost",
]


@dataclass(frozen=True)
class ProgramException:
    """An exception that the program did not catch."""

    name: str
    message: str
    traceback: str


@dataclass(frozen=True)
class Usage:
    wall_ms: float = 0
    cpu_ms: float = 0
    peak_memory_bytes: int = 0


@dataclass(frozen=True)
class Timing:
    queue_ms: float = 0
    start_ms: float = 0
    run_ms: float = 0


@dataclass(frozen=True)
class Output:
    """A rich value, such as a plot or a table. `data` has each of its forms by MIME type."""

    data: Json

    @property
    def text(self) -> str | None:
        return self.data.get("text/plain")

    @property
    def html(self) -> str | None:
        return self.data.get("text/html")

    @property
    def json(self) -> Any:
        return self.data.get("application/json")

    @property
    def png(self) -> bytes | None:
        return base64.b64decode(self.data["image/png"]) if "image/png" in self.data else None

    def __repr__(self) -> str:
        return f"<Output {', '.join(self.data)}: {self.text!r:.80}>"


@dataclass(frozen=True)
class Difference:
    """Where an output first parts from the expected one. A side that had ended is empty."""

    line: int
    expected: str
    got: str
    token: int | None = None


@dataclass(frozen=True)
class ReportedTest:
    """One test of a suite, as its test runner reported it."""

    name: str
    status: Literal["passed", "failed", "error", "skipped"]
    suite: str = ""
    message: str = ""
    wall_ms: float = 0


@dataclass(frozen=True)
class Outcome:
    """What one run of a program did. `stdout` shows invalid bytes as U+FFFD, and `stdout_bytes` is exact."""

    status: Status
    exit_code: int | None = None
    signal: str | None = None
    stdout: str = ""
    stderr: str = ""
    stdout_bytes: bytes = field(default=b"", repr=False)
    stderr_bytes: bytes = field(default=b"", repr=False)
    stdout_dropped_bytes: int = 0
    stderr_dropped_bytes: int = 0
    exception: ProgramException | None = None
    outputs: list[Output] = field(default_factory=list)
    files: dict[str, bytes] = field(default_factory=dict, repr=False)
    usage: Usage = Usage()

    @property
    def ok(self) -> bool:
        return self.status == "ok"


@dataclass(frozen=True)
class CaseOutcome(Outcome):
    """What one case did, and how it was judged."""

    difference: Difference | None = None
    checker: Outcome | None = None
    tests: list[ReportedTest] = field(default_factory=list)


@dataclass(frozen=True)
class Restored:
    """The session's worker died, and it came back from this snapshot. What it did after `taken_at` is lost."""

    snapshot: str
    taken_at: datetime


@dataclass(frozen=True)
class Result(Outcome):
    """An execution: how it ended, or that it is still queued or running."""

    id: str = ""
    tier: Tier | None = None
    isolation: str | None = None
    worker: str | None = None
    attempt: int = 0
    trace_id: str | None = None
    reason: str | None = None
    timing: Timing = Timing()
    cases: list[CaseOutcome] = field(default_factory=list)
    omitted: list[str] = field(default_factory=list)
    state_kept: bool | None = None
    execution_count: int | None = None
    restored: Restored | None = None
    labels: dict[str, str] = field(default_factory=dict)
    image_changed: bool = False
    image_digest: str | None = None
    compile: Outcome | None = None
    passed: int | None = None
    checker: Outcome | None = None
    tests: list[ReportedTest] = field(default_factory=list)


@dataclass(frozen=True)
class Event:
    """One item of a stream, whose last has the result. A gap in `seq` means that the reader fell behind."""

    type: Literal["stdout", "stderr", "output", "result"]
    seq: int
    id: str = ""
    attempt: int = 0
    case: int | None = None
    text: str = ""
    data: bytes = field(default=b"", repr=False)
    output: Output | None = None
    last_expression: bool = False
    result: Result | None = None


@dataclass(frozen=True)
class SessionInfo:
    id: str
    tier: Tier
    isolation: str
    worker: str
    limits: Limits
    idle_timeout_ms: int
    created_at: datetime
    expires_at: datetime
    image: str | None = None
    network: str | None = None
    metadata: dict[str, str] = field(default_factory=dict)
    state: Literal["running", "paused"] = "running"
    memory_kept: bool | None = None
    memory_reason: str | None = None
    on_idle: OnIdle = "delete"
    snapshot_every_ms: int | None = None
    labels: dict[str, str] = field(default_factory=dict)
    image_changed: bool = False
    restored: Restored | None = None
    image_digest: str | None = None


@dataclass(frozen=True)
class Snapshot:
    """A session's files at one moment, and its memory if `memory_kept`. Otherwise `memory_reason` says why not."""

    id: str
    tier: Tier
    limits: Limits
    memory_kept: bool
    stored_bytes: int
    created_at: datetime
    expires_at: datetime | None = None
    memory_reason: str | None = None
    name: str | None = None
    session: str | None = None
    image: str | None = None
    restored: Restored | None = None


@dataclass(frozen=True)
class BuildStep:
    """An instruction of a Dockerfile that changes files."""

    line: int
    instruction: str
    cached: bool
    wall_ms: float = 0


@dataclass(frozen=True)
class Image:
    """What a name stands for. Only the answer to a build has `steps`."""

    name: str
    digest: str
    scope: Literal["tenant", "fleet", "worker"]
    languages: list[str] = field(default_factory=list)
    work_dir: str | None = None
    size_bytes: int = 0
    source: str | None = None
    warm: bool = False
    labels: dict[str, str] = field(default_factory=dict)
    created_at: datetime | None = None
    steps: list[BuildStep] = field(default_factory=list)


@dataclass(frozen=True)
class Layer:
    """An uploaded tar, which an image or a build can use."""

    digest: str
    size_bytes: int


@dataclass(frozen=True)
class FileInfo:
    name: str
    path: str
    type: Literal["file", "folder", "link", "other"]
    size_bytes: int
    mode: int
    modified_at: datetime
    target: str | None = None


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
    "taken_at": _time,
    "created_at": _time,
    "expires_at": _time,
    "modified_at": _time,
}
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
            values[name] = _DECODERS[name](body[name]) if name in _DECODERS else body[name]
    return kind(**values)
