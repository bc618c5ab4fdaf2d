"""Refusals, one class for each code."""

from __future__ import annotations

from typing import Any


class SandfleetError(Exception):
    """A call failed. `field` names the part of the request at fault, and `retry_after` is in seconds.

    `line` is the one at fault in a Dockerfile, and `output` the end of what its step printed. In a batch, `id`
    is that of a job that was accepted nonetheless.
    """

    code = ""
    id: str | None = None
    line: int | None = None
    output: str | None = None

    def __init__(self, message: str, field: str | None = None, retry_after: float | None = None) -> None:
        super().__init__(message)
        self.field = field
        self.retry_after = retry_after


class InvalidRequest(SandfleetError):
    """The request is malformed or out of bounds."""

    code = "invalid_request"


class Unauthenticated(SandfleetError):
    """The API key is missing or unknown."""

    code = "unauthenticated"


class Forbidden(SandfleetError):
    """The operator's policy does not allow the request."""

    code = "forbidden"


class NotFound(SandfleetError):
    """The tenant has no such execution, session, snapshot, image, layer or file."""

    code = "not_found"


class Conflict(SandfleetError):
    """The call contradicts an earlier one, as a reused idempotency key does."""

    code = "conflict"


class SessionLost(SandfleetError):
    """The session's sandbox is gone, with its variables and files."""

    code = "session_lost"


class TooLarge(SandfleetError):
    """The body or the file does not fit."""

    code = "too_large"


class QueueFull(SandfleetError):
    """The tenant has as much queued or running as it may."""

    code = "queue_full"


class Unavailable(SandfleetError):
    """The fleet cannot take the call now."""

    code = "unavailable"


class StoreFull(SandfleetError):
    """The snapshot or image does not fit the fleet's store, or the tenant's share of it. The session is as it was."""

    code = "store_full"


class SnapshotDamaged(SandfleetError):
    """A part of the snapshot is missing or corrupt."""

    code = "snapshot_damaged"


class BuildFailed(SandfleetError):
    """A step of a Dockerfile was run, and did not succeed. The image's name is as it was."""

    code = "build_failed"


class ConnectionFailed(SandfleetError):
    """No answer came from the fleet. Unless `unsent` is true, the call may have taken effect."""

    code = "connection_failed"
    unsent = False


_BY_CODE = {kind.code: kind for kind in SandfleetError.__subclasses__()}


def refusal(error: dict[str, Any], retry_after: float | None = None) -> SandfleetError:
    raised = _BY_CODE.get(error["code"], SandfleetError)(error["message"], error.get("field"), retry_after)
    raised.code, raised.line, raised.output = error["code"], error.get("line"), error.get("output")
    return raised
