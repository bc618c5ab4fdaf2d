from __future__ import annotations

import builtins
import io
import os
from collections.abc import AsyncGenerator, Mapping, Sequence
from contextlib import suppress
from typing import IO, TYPE_CHECKING

from .. import _errors, _options, _protocol
from .._descriptions import CommandInfo, Context, FileInfo, Port, Sample, SessionInfo, Snapshot
from .._options import CellOptions, CommandOptions, Egress, User
from .._results import Event, Result
from .._session_calls import SessionCalls
from .command import AsyncCommand
from .connection import AsyncConnection
from .transfer import pieces, save
from .watch import AsyncWatch

if TYPE_CHECKING:
    from typing_extensions import Unpack

    from .client import AsyncClient


class AsyncSession:
    """`Session` for asyncio. Cancelling the task that waits on a cell interrupts the cell."""

    def __init__(self, client: AsyncClient, id: str, created: SessionInfo | None = None) -> None:
        self.id = id
        self.created = created
        self._client = client
        self._calls = SessionCalls(id)

    async def __aenter__(self) -> AsyncSession:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def close(self) -> None:
        with suppress(_errors.NotFound, _errors.SessionLost):
            await self._client._send(self._calls.delete())

    async def run(self, code: str | None = None, **options: Unpack[CellOptions]) -> Result:
        return await self._client._send(self._calls.cell(code, options))

    def stream(self, code: str | None = None, **options: Unpack[CellOptions]) -> AsyncGenerator[Event, None]:
        return self._client._events(self._calls.cell(code, options))

    async def info(self) -> SessionInfo:
        return await self._client._send(self._calls.info())

    async def extend(self, **lifetimes: Unpack[_options.Lifetimes]) -> SessionInfo:
        return await self._client._send(self._calls.extend(lifetimes))

    async def pause(self, *, memory: bool | None = None) -> SessionInfo:
        return await self._client._send(self._calls.pause(memory))

    async def resume(self) -> SessionInfo:
        return await self._client._send(self._calls.resume())

    async def snapshot(self, name: str | None = None, *, memory: bool | None = None) -> Snapshot:
        return await self._client._send(self._calls.snapshot(name, memory))

    async def fork(self, count: int = 1) -> builtins.list[AsyncSession]:
        return [AsyncSession(self._client, info.id, info) for info in await self._client._send(self._calls.fork(count))]

    async def rollback(self, snapshot: str) -> SessionInfo:
        return await self._client._send(self._calls.rollback(snapshot))

    async def upload(
        self,
        path: str,
        content: _options.Content,
        *,
        user: User | None = None,
        mode: int | str | None = None,
        metadata: Mapping[str, str] | None = None,
    ) -> FileInfo:
        return await self._client._once(self._calls.write(path, user, mode, metadata), pieces(content))

    async def download(self, path: str, *, user: User | None = None) -> bytes:
        buffer = io.BytesIO()
        await self.download_to(path, buffer, user=user)
        return buffer.getvalue()

    async def download_to(self, path: str, to: str | os.PathLike[str] | IO[bytes], *, user: User | None = None) -> None:
        async with self._client._open(self._calls.read(path, user)) as response:
            _protocol.check_type(response, path, "file")
            await save(response, to)

    async def list(self, path: str = "", *, user: User | None = None) -> builtins.list[FileInfo]:
        call = self._calls.read(path, user)
        async with self._client._open(call) as response:
            _protocol.check_type(response, path, "folder")
            await response.aread()
        return call.parse(response.json())

    async def remove(self, path: str, *, user: User | None = None) -> None:
        await self._client._send(self._calls.remove(path, user))

    async def set_egress(self, **rules: Unpack[Egress]) -> SessionInfo:
        return await self._client._send(self._calls.set_egress(rules))

    async def usage(self) -> builtins.list[Sample]:
        return await self._client._send(self._calls.usage())

    async def contexts(self) -> builtins.list[Context]:
        return await self._client._send(self._calls.contexts())

    async def delete_context(self, name: str = "-") -> None:
        await self._client._send(self._calls.delete_context(name))

    async def start(self, command: Sequence[str], **options: Unpack[CommandOptions]) -> AsyncCommand:
        started = await self._client._send(self._calls.start(command, options))
        return self.attach_command(started.pid)

    async def commands(self) -> builtins.list[CommandInfo]:
        return await self._client._send(self._calls.commands())

    def attach_command(self, pid: int) -> AsyncCommand:
        return AsyncCommand(self._client, pid, self._calls.command(pid))

    async def watch(self, path: str = "", *, recursive: bool = False, user: User | None = None) -> AsyncWatch:
        return self.attach_watch(await self._client._send(self._calls.create_watch(path, recursive, user)))

    def attach_watch(self, id: str) -> AsyncWatch:
        return AsyncWatch(self._client, id, self._calls.watch(id))

    async def port(self, port: int) -> Port:
        return await self._client._send(self._calls.port(port))

    async def connect(self, port: int) -> AsyncConnection:
        id = await self._client._send(self._calls.connect(port))
        return AsyncConnection(self._client, self._calls.connection(id))
