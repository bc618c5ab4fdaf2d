"""Run untrusted code on a Sandfleet fleet.

    from sandfleet import Client

    print(Client().run("print(6 * 7)").stdout)

What a program did is in its Result. Only a refusal, or a fleet out of reach, raises a SandfleetError.
"""

from ._async.client import AsyncClient
from ._async.command import AsyncCommand
from ._async.connection import AsyncConnection
from ._async.session import AsyncSession
from ._async.watch import AsyncWatch
from ._descriptions import (
    BuildStep,
    Change,
    Changes,
    CommandInfo,
    Context,
    FileInfo,
    Image,
    Layer,
    Port,
    Sample,
    SessionInfo,
    Snapshot,
)
from ._errors import (
    BuildFailed,
    Conflict,
    ConnectionFailed,
    Forbidden,
    InvalidRequest,
    NotFound,
    QueueFull,
    SandfleetError,
    SessionLost,
    SnapshotDamaged,
    StoreFull,
    TooLarge,
    Unauthenticated,
    Unavailable,
)
from ._fleet import BuildLog, Caller, Execution, ExecutionFilter, ExecutionPage, Program, TenantUsage, UsageReport
from ._options import Case, Checker, Egress, InputFile, Job, Limits, PortSettings, TerminalSize
from ._results import (
    CaseOutcome,
    CommandOutput,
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
from ._sync.client import Client
from ._sync.command import Command
from ._sync.connection import Connection
from ._sync.session import Session
from ._sync.watch import Watch

__all__ = [
    "AsyncClient",
    "AsyncCommand",
    "AsyncConnection",
    "AsyncSession",
    "AsyncWatch",
    "BuildFailed",
    "BuildLog",
    "BuildStep",
    "Caller",
    "Case",
    "CaseOutcome",
    "Change",
    "Changes",
    "Checker",
    "Client",
    "Command",
    "CommandInfo",
    "CommandOutput",
    "Conflict",
    "Connection",
    "ConnectionFailed",
    "Context",
    "Difference",
    "Egress",
    "Event",
    "Execution",
    "ExecutionFilter",
    "ExecutionPage",
    "Exit",
    "FileInfo",
    "Forbidden",
    "Image",
    "InputFile",
    "InvalidRequest",
    "Job",
    "Layer",
    "Limits",
    "NotFound",
    "Outcome",
    "Output",
    "Port",
    "PortSettings",
    "Program",
    "ProgramException",
    "QueueFull",
    "ReportedTest",
    "Restored",
    "Result",
    "Sample",
    "SandfleetError",
    "Session",
    "SessionInfo",
    "SessionLost",
    "Snapshot",
    "SnapshotDamaged",
    "StoreFull",
    "TenantUsage",
    "TerminalSize",
    "Timing",
    "TooLarge",
    "Unauthenticated",
    "Unavailable",
    "Usage",
    "UsageReport",
    "Watch",
]
