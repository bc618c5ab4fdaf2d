"""How the fleet describes sessions, what is in them, snapshots and images."""

from __future__ import annotations

from dataclasses import dataclass, field
from datetime import datetime
from typing import Literal

from ._options import Egress, Limits, OnIdle, PortSettings, TerminalSize, Tier, User
from ._results import Exit, Restored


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
    pause_after_ms: int | None = None
    pauses_at: datetime | None = None
    pause_files_only: bool = False
    ports: PortSettings = field(default_factory=PortSettings)
    egress: Egress = field(default_factory=Egress)
    port_token: str | None = field(default=None, repr=False)
    tenant: str | None = None
    snapshot: str | None = None
    forked_from: str | None = None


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
    tenant: str | None = None
    parent: str | None = None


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
    tenant: str | None = None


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
    owner: str | None = None
    group: str | None = None
    metadata: dict[str, str] = field(default_factory=dict, hash=False)


@dataclass(frozen=True)
class CommandInfo:
    """A command that runs, or with `exit` one that ended lately."""

    pid: int
    command: list[str]
    env: dict[str, str] = field(default_factory=dict)
    cwd: str | None = None
    user: User = "user"
    open_stdin: bool = False
    terminal: TerminalSize | None = None
    tag: str | None = None
    exit: Exit | None = None


@dataclass(frozen=True)
class Change:
    """What happened to a file. `name` starts at the watched folder, and `path` is absolute."""

    type: Literal["create", "write", "chmod", "rename", "remove"]
    name: str
    path: str


@dataclass(frozen=True)
class Changes:
    """A part of what a watch has noted. With `missed`, there was more than it could keep."""

    next: str
    changes: list[Change] = field(default_factory=list)
    missed: bool = False


@dataclass(frozen=True)
class Port:
    """A browser can open `url` as it is. `token` opens the port in the header Sandfleet-Port-Token."""

    url: str
    token: str


@dataclass(frozen=True)
class Received:
    data: bytes
    next: str
    closed: bool = False


@dataclass(frozen=True)
class Context:
    """An interpreter with variables of its own. That of cells which name none is "-"."""

    name: str
    language: str | None = None
    cwd: str | None = None


@dataclass(frozen=True)
class Sample:
    """What a session used. `cpus` is the average number of busy processors since the sample before."""

    at: datetime
    cpus: float
    memory_bytes: int
    disk_bytes: int
