from __future__ import annotations

from collections.abc import AsyncIterator
from typing import TYPE_CHECKING

from .._results import CommandOutput, Exit
from .._session_calls import LONGEST_WAIT_MS, CommandCalls

if TYPE_CHECKING:
    from .client import AsyncClient


class AsyncCommand:
    """`Command` for asyncio."""

    def __init__(self, client: AsyncClient, pid: int, calls: CommandCalls) -> None:
        self.pid = pid
        self._client = client
        self._calls = calls

    async def read(self, after: str | None = None, *, wait_ms: int = 0) -> CommandOutput:
        return await self._client._send(self._calls.read(after, wait_ms))

    async def follow(self, after: str | None = None) -> AsyncIterator[CommandOutput]:
        while True:
            part = await self.read(after, wait_ms=LONGEST_WAIT_MS)
            if part.events or part.missed or part.exit:
                yield part
            if part.exit:
                return
            after = part.next

    async def wait(self) -> Exit:
        part = await self.read(wait_ms=LONGEST_WAIT_MS)
        while not part.exit:
            part = await self.read(part.next, wait_ms=LONGEST_WAIT_MS)
        return part.exit

    async def input(self, data: str | bytes = b"", *, close: bool = False) -> None:
        for call in self._calls.input(data, close):
            await self._client._send(call)

    async def signal(self, name: str) -> None:
        await self._client._send(self._calls.signal(name))

    async def resize(self, rows: int, cols: int) -> None:
        await self._client._send(self._calls.resize(rows, cols))
