from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from typing import TYPE_CHECKING

from .._descriptions import Changes
from .._errors import NotFound, SessionLost
from .._session_calls import LONGEST_WAIT_MS, WatchCalls

if TYPE_CHECKING:
    from .client import Client


class Watch:
    """Notes the changes in a session's folder. Leaving its `with` block ends it."""

    def __init__(self, client: Client, id: str, calls: WatchCalls) -> None:
        self.id = id
        self._client = client
        self._calls = calls

    def __enter__(self) -> Watch:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """End the watch, unless it has ended already."""
        with suppress(NotFound, SessionLost):
            self._client._send(self._calls.delete())

    def read(self, after: str | None = None, *, wait_ms: int = 0) -> Changes:
        """Return the first changes, or those `after` an answer's `next`. "unread" goes on from the latest answer."""
        return self._client._send(self._calls.read(after, wait_ms))

    def follow(self, after: str | None = None) -> Iterator[Changes]:
        """Yield the changes as they come, without end."""
        while True:
            part = self.read(after, wait_ms=LONGEST_WAIT_MS)
            if part.changes or part.missed:
                yield part
            after = part.next
