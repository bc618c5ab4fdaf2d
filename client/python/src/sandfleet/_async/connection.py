from __future__ import annotations

from contextlib import suppress
from typing import TYPE_CHECKING

from .._errors import NotFound, SessionLost
from .._session_calls import ConnectionCalls

if TYPE_CHECKING:
    from .client import AsyncClient


class AsyncConnection:
    """`Connection` for asyncio."""

    def __init__(self, client: AsyncClient, calls: ConnectionCalls) -> None:
        self._client = client
        self._calls = calls

    async def __aenter__(self) -> AsyncConnection:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def close(self) -> None:
        with suppress(NotFound, SessionLost):
            await self._client._send(self._calls.delete())

    async def send(self, data: str | bytes = b"", *, close: bool = False) -> None:
        for call in self._calls.send(data, close):
            await self._client._send(call)

    async def receive(self) -> bytes:
        while not self._calls.ended:
            if data := await self._client._send(self._calls.receive()):
                return data
        return b""
