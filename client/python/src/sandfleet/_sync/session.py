from __future__ import annotations

import builtins
import io
import os
from collections.abc import Generator, Mapping, Sequence
from contextlib import closing, suppress
from typing import IO, TYPE_CHECKING

from .._descriptions import CommandInfo, Context, FileInfo, Port, Sample, SessionInfo, Snapshot
from .._errors import NotFound, SessionLost
from .._options import CellOptions, CommandOptions, Content, Egress, Lifetimes, User, chunks
from .._protocol import EventReader, check_type, destination
from .._results import Event, Result
from .._session_calls import SessionCalls
from .command import Command
from .connection import Connection
from .watch import Watch

if TYPE_CHECKING:
    from typing_extensions import Unpack

    from .client import Client


class Session:
    """A sandbox that keeps variables and files between cells.

    Paths are absolute, or start at the home folder. A file call has the rights of its `user`.
    `created` is how the fleet described the session when it made it, and None after `attach`.
    """

    def __init__(self, client: Client, id: str, created: SessionInfo | None = None) -> None:
        self.id = id
        self.created = created
        self._client = client
        self._calls = SessionCalls(id)

    def __enter__(self) -> Session:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """End the session, unless it has ended already."""
        with suppress(NotFound, SessionLost):
            self._client._send(self._calls.delete())

    def run(self, code: str | None = None, **options: Unpack[CellOptions]) -> Result:
        """Run one cell. Ctrl-C interrupts it and keeps the variables."""
        return self._client._send(self._calls.cell(code, options))

    def stream(self, code: str | None = None, **options: Unpack[CellOptions]) -> Generator[Event, None, None]:
        """Run one cell, yielding its output as it happens and then its result. Leaving early interrupts it."""
        return self._client._events(self._calls.cell(code, options), EventReader())

    def info(self) -> SessionInfo:
        return self._client._send(self._calls.info())

    def extend(self, **lifetimes: Unpack[Lifetimes]) -> SessionInfo:
        """Set new lifetimes, counting from now."""
        return self._client._send(self._calls.extend(lifetimes))

    def pause(self, *, memory: bool | None = None) -> SessionInfo:
        """Store the session and free its sandbox, until the next cell or file call. `memory` is as in `snapshot`."""
        return self._client._send(self._calls.pause(memory))

    def resume(self) -> SessionInfo:
        """Give a paused session a sandbox again, on any worker."""
        return self._client._send(self._calls.resume())

    def snapshot(self, name: str | None = None, *, memory: bool | None = None) -> Snapshot:
        """Save the files, and the memory where it can be kept. `memory` True insists on it, and False leaves it out."""
        return self._client._send(self._calls.snapshot(name, memory))

    def fork(self, count: int = 1) -> builtins.list[Session]:
        """Make copies, all or none. Each lasts until its own `close`."""
        return [Session(self._client, info.id, info) for info in self._client._send(self._calls.fork(count))]

    def rollback(self, snapshot: str) -> SessionInfo:
        """Go back to the snapshot with that id."""
        return self._client._send(self._calls.rollback(snapshot))

    def upload(
        self,
        path: str,
        content: Content,
        *,
        user: User | None = None,
        mode: int | str | None = None,
        metadata: Mapping[str, str] | None = None,
    ) -> FileInfo:
        """Stream text, bytes, an open file or a local `Path` into a file, making its folders."""
        with closing(chunks(content)) as pieces:
            return self._client._once(self._calls.write(path, user, mode, metadata), pieces)

    def download(self, path: str, *, user: User | None = None) -> bytes:
        """Return a file's content."""
        buffer = io.BytesIO()
        self.download_to(path, buffer, user=user)
        return buffer.getvalue()

    def download_to(self, path: str, to: str | os.PathLike[str] | IO[bytes], *, user: User | None = None) -> None:
        """Stream a file to a local path or an open file."""
        with self._client._open(self._calls.read(path, user)) as response, destination(to) as file:
            check_type(response, path, "file")
            file.writelines(response.iter_bytes())

    def list(self, path: str = "", *, user: User | None = None) -> builtins.list[FileInfo]:
        """Return the entries of a folder, by default the home folder."""
        call = self._calls.read(path, user)
        with self._client._open(call) as response:
            check_type(response, path, "folder")
            response.read()
        return call.parse(response.json())

    def remove(self, path: str, *, user: User | None = None) -> None:
        """Delete a file, or a folder with all that it holds."""
        self._client._send(self._calls.remove(path, user))

    def set_egress(self, **rules: Unpack[Egress]) -> SessionInfo:
        """Replace the rules that narrow the session's network. Its open connections to hosts end."""
        return self._client._send(self._calls.set_egress(rules))

    def usage(self) -> builtins.list[Sample]:
        """Take a sample of what the session uses, and return it after those of earlier calls."""
        return self._client._send(self._calls.usage())

    def contexts(self) -> builtins.list[Context]:
        """List the session's interpreters."""
        return self._client._send(self._calls.contexts())

    def delete_context(self, name: str = "-") -> None:
        """End an interpreter and its variables, by default that of cells which name none."""
        self._client._send(self._calls.delete_context(name))

    def start(self, command: Sequence[str], **options: Unpack[CommandOptions]) -> Command:
        """Start an executable with its arguments, and return at once. It has no timeout."""
        started = self._client._send(self._calls.start(command, options))
        return self.attach_command(started.pid)

    def commands(self) -> builtins.list[CommandInfo]:
        """List those that run or ended lately, oldest first."""
        return self._client._send(self._calls.commands())

    def attach_command(self, pid: int) -> Command:
        """Return an existing command, without asking the fleet about it."""
        return Command(self._client, pid, self._calls.command(pid))

    def watch(self, path: str = "", *, recursive: bool = False, user: User | None = None) -> Watch:
        """Start to note the changes in a folder, by default the home folder."""
        return self.attach_watch(self._client._send(self._calls.create_watch(path, recursive, user)))

    def attach_watch(self, id: str) -> Watch:
        """Return an existing watch, without asking the fleet about it."""
        return Watch(self._client, id, self._calls.watch(id))

    def port(self, port: int) -> Port:
        """Return the address of an HTTP server that listens on the session's loopback."""
        return self._client._send(self._calls.port(port))

    def connect(self, port: int) -> Connection:
        """Open a TCP connection to a server on the session's loopback."""
        return Connection(self._client, self._calls.connection(self._client._send(self._calls.connect(port))))
