from __future__ import annotations

from collections.abc import AsyncIterator
from contextlib import suppress
from typing import TYPE_CHECKING

from .._descriptions import Changes
from .._errors import NotFound, SessionLost
from .._session_calls import LONGEST_WAIT_MS, WatchCalls

if TYPE_CHECKING:
    from .client import AsyncClient


class AsyncWatch:
    """`Watch` for asyncio."""

    def __init__(self, client: AsyncClient, id: str, calls: WatchCalls) -> None:
        self.id = id
        self._client = client
        self._calls = calls

    async def __aenter__(self) -> AsyncWatch:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def close(self) -> None:
        with suppress(NotFound, SessionLost):
            await self._client._send(self._calls.delete())

    async def read(self, after: str | None = None, *, wait_ms: int = 0) -> Changes:
        return await self._client._send(self._calls.read(after, wait_ms))

    async def follow(self, after: str | None = None) -> AsyncIterator[Changes]:
        while True:
            part = await self.read(after, wait_ms=LONGEST_WAIT_MS)
            if part.changes or part.missed:
                yield part
            after = part.next
