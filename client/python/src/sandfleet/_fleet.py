"""How the fleet describes its past, its callers and what they use."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Literal, TypedDict

from ._options import Json, Tier


class ExecutionFilter(TypedDict, total=False):
    """A time is a datetime, or a text such as "2030-01-31" or "15m" (ago)."""

    tenant: str
    status: str | Sequence[str]
    labels: Mapping[str, str]
    session: str
    since: datetime | str
    until: datetime | str
    limit: int
    cursor: str | None


@dataclass(frozen=True)
class Program:
    """What is kept of a request. With `truncated`, that is only its start."""

    code: str | None = None
    command: list[str] | None = None
    args: list[str] = field(default_factory=list)
    truncated: bool = False


@dataclass(frozen=True)
class Execution:
    """A job or a cell as a list shows it. Only `Client.execution` gives its `program`."""

    id: str
    tenant: str
    status: str
    tier: Tier
    created_at: datetime
    started_at: datetime | None = None
    ended_at: datetime | None = None
    duration_ms: float = 0
    exit_code: int | None = None
    signal: str | None = None
    exception: str | None = None
    reason: str | None = None
    language: str | None = None
    image: str | None = None
    worker: str | None = None
    session: str | None = None
    labels: dict[str, str] = field(default_factory=dict)
    trace_id: str | None = None
    cpu_ms: float = 0
    peak_memory_bytes: int = 0
    cases: int = 0
    passed: int | None = None
    program: Program | None = None


@dataclass(frozen=True)
class ExecutionPage:
    """Newest first. `next` is the `cursor` of the page after it, or None on the last."""

    executions: list[Execution]
    next: str | None = None


@dataclass(frozen=True)
class Caller:
    name: str
    tenant: str
    operator: bool
    keyless: bool
    rules: Json
    default_tier: Tier | None = None


@dataclass(frozen=True)
class TenantUsage:
    """The first four figures cover the report's period, and the rest are as they are now."""

    tenant: str
    executions: int
    cpu_ms: float
    memory_mb_ms: float
    session_ms: float
    stored_bytes: int
    result_bytes: int
    snapshot_bytes: int
    running: int
    queued: int
    sessions: int
    paused_sessions: int
    images: int
    rules: Json | None = None


@dataclass(frozen=True)
class UsageReport:
    since: datetime
    until: datetime
    tenants: list[TenantUsage]


@dataclass(frozen=True)
class BuildLog:
    """What the latest build of a name printed. With `truncated`, `log` is only the end."""

    name: str
    status: Literal["ok", "error"]
    log: str
    started_at: datetime
    ended_at: datetime
    tenant: str | None = None
    digest: str | None = None
    error: str | None = None
    truncated: bool = False
