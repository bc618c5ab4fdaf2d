"""Run untrusted code on a Sandfleet fleet.

    from sandfleet import Client

    print(Client().run("print(6 * 7)").stdout)

What a program did is in its Result. Only a refusal, or a fleet out of reach, raises a SandfleetError.
"""

from ._async import AsyncClient, AsyncSession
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
from ._options import Case, Checker, InputFile, Job, Limits
from ._results import (
    BuildStep,
    CaseOutcome,
    Difference,
    Event,
    FileInfo,
    Image,
    Layer,
    Outcome,
    Output,
    ProgramException,
    ReportedTest,
    Restored,
    Result,
    SessionInfo,
    Snapshot,
    Timing,
    Usage,
)
from ._sync import Client, Session

__all__ = [
    "AsyncClient",
    "AsyncSession",
    "BuildFailed",
    "BuildStep",
    "Case",
    "CaseOutcome",
    "Checker",
    "Client",
    "Conflict",
    "ConnectionFailed",
    "Difference",
    "Event",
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
    "ProgramException",
    "QueueFull",
    "ReportedTest",
    "Restored",
    "Result",
    "SandfleetError",
    "Session",
    "SessionInfo",
    "SessionLost",
    "Snapshot",
    "SnapshotDamaged",
    "StoreFull",
    "Timing",
    "TooLarge",
    "Unauthenticated",
    "Unavailable",
    "Usage",
]
