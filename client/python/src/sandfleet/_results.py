"""What programs did: results, streams and the output of commands."""

from __future__ import annotations

import base64
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, Literal

from ._options import Json, Tier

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
    cpu_wait_ms: float = 0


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
class Exit:
    """How a command ended. It has one of the two."""

    exit_code: int | None = None
    signal: str | None = None


@dataclass(frozen=True)
class CommandOutput:
    """A part of what a command printed. With `missed`, output before it is gone, and with `exit`, none follows."""

    next: str
    events: list[Event] = field(default_factory=list)
    missed: bool = False
    exit: Exit | None = None

    @property
    def stdout(self) -> str:
        return "".join(event.text for event in self.events if event.type == "stdout")

    @property
    def stderr(self) -> str:
        return "".join(event.text for event in self.events if event.type == "stderr")
