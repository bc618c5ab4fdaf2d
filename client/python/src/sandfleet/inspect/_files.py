"""Reads and writes files for Inspect, and fails with Python's own errors."""

from __future__ import annotations

import errno
import io
import os
from typing import TYPE_CHECKING

from inspect_ai.util import OutputLimitExceededError, SandboxEnvironmentLimits

from .._async.session import AsyncSession
from .._errors import Forbidden, InvalidRequest, NotFound
from . import _exec
from ._accounts import Account

if TYPE_CHECKING:
    from _typeshed import ReadableBuffer

_WRITE = 'mkdir -p -- "${1%/*}/" && cat > "$1"'
_CAUSES = (errno.ENOENT, errno.EACCES, errno.EISDIR, errno.ENOTDIR)


def _too_large() -> OutputLimitExceededError:
    return OutputLimitExceededError(SandboxEnvironmentLimits.MAX_READ_FILE_SIZE_STR, None)


class _Bounded(io.BytesIO):
    def write(self, data: ReadableBuffer, /) -> int:
        written = super().write(data)
        if self.tell() > SandboxEnvironmentLimits.MAX_READ_FILE_SIZE:
            raise _too_large()
        return written


async def read(session: AsyncSession, account: Account, path: str) -> bytes:
    if account.switch:  # File calls have the rights of "user" or of root.
        finished = await _shell(session, account, 'head -c "$2" -- "$1"', path)
        if finished.cut:
            raise _too_large()
        return bytes(finished.stdout)
    content = _Bounded()
    try:
        await session.download_to(path, content, user=account.user)
    except NotFound as refusal:
        await session.info()  # The code is the same if it is the session that is gone.
        raise _os_error(errno.ENOENT, path) from refusal
    except Forbidden as refusal:
        raise PermissionError(errno.EACCES, str(refusal), path) from refusal
    except InvalidRequest as refusal:
        if "is a folder" in str(refusal):
            raise _os_error(errno.EISDIR, path) from refusal
        raise OSError(errno.EINVAL, str(refusal), path) from refusal
    return content.getvalue()


async def write(session: AsyncSession, account: Account, path: str, content: str | bytes) -> None:
    """Write in place, as Inspect expects. An upload would replace even a file that is read-only."""
    await _shell(session, account, _WRITE, path, content)


def _os_error(number: int, path: str) -> OSError:
    return OSError(number, os.strerror(number), path)


async def _shell(
    session: AsyncSession, account: Account, script: str, path: str, stdin: str | bytes | None = None
) -> _exec.Finished:
    most = SandboxEnvironmentLimits.MAX_READ_FILE_SIZE
    words, env = ["/bin/sh", "-c", script, "sh", path, str(most + 1)], {"PATH": "/usr/bin:/bin", "LC_ALL": "C"}
    finished = await _exec.run(session, account, words, cwd="/", keep_bytes=most, env=env, stdin=stdin)
    if finished.code == 0:
        return finished
    said = finished.stderr.decode(errors="replace").strip()
    raise next((_os_error(cause, path) for cause in _CAUSES if said.endswith(os.strerror(cause))), OSError(said))
