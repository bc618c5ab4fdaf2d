"""The calls about one session, and about what is in it."""

from __future__ import annotations

import base64
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import Any

from ._calls import Call, nothing, query, segment, sending
from ._decode import decode, each
from ._descriptions import Changes, CommandInfo, Context, FileInfo, Port, Received, Sample, SessionInfo, Snapshot
from ._options import Json, User, octal
from ._results import CommandOutput, Result

LONGEST_WAIT_MS = 30_000
_PART_BYTES = 256 << 10
_session = partial(decode, SessionInfo)


def _id(body: Json) -> str:
    return str(body["id"])


def _parts(data: str | bytes, close: bool) -> Iterator[tuple[int, Json]]:
    """Yield the size and the body of each call that sends data. Even no data takes one."""
    raw = data.encode() if isinstance(data, str) else data
    for start in range(0, len(raw) or 1, _PART_BYTES):
        part = raw[start : start + _PART_BYTES]
        yield len(part), {"base64": base64.b64encode(part).decode(), "close": close and start + len(part) == len(raw)}


class SessionCalls:
    def __init__(self, id: str) -> None:
        self._path = f"/v1/sessions/{segment(id)}"

    def cell(self, code: str | None, options: Mapping[str, Any]) -> Call[Result]:
        once = not options.get("idempotency_key")
        return sending("POST", self._path + "/executions", partial(decode, Result), {"code": code, **options}, once)

    def info(self) -> Call[SessionInfo]:
        return Call("GET", self._path, _session)

    def extend(self, lifetimes: Mapping[str, Any]) -> Call[SessionInfo]:
        return sending("PATCH", self._path, _session, lifetimes, once=False)

    def delete(self) -> Call[None]:
        return Call("DELETE", self._path, nothing)

    def pause(self, memory: bool | None) -> Call[SessionInfo]:
        return sending("POST", self._path + "/pause", _session, {"memory": memory}, once=False)

    def resume(self) -> Call[SessionInfo]:
        return Call("POST", self._path + "/resume", _session)

    def snapshot(self, name: str | None, memory: bool | None) -> Call[Snapshot]:
        request = {"name": name, "memory": memory}
        return sending("POST", self._path + "/snapshots", partial(decode, Snapshot), request, once=True)

    def fork(self, count: int) -> Call[list[SessionInfo]]:
        return sending("POST", self._path + "/fork", each(SessionInfo, "sessions"), {"count": count}, once=True)

    def rollback(self, snapshot: str) -> Call[SessionInfo]:
        return sending("POST", self._path + "/rollback", _session, {"snapshot": snapshot}, once=True)

    def set_egress(self, rules: Mapping[str, Any]) -> Call[SessionInfo]:
        return sending("PUT", self._path + "/egress", _session, rules, once=False)

    def usage(self) -> Call[list[Sample]]:
        return Call("GET", self._path + "/usage", each(Sample, "samples"))

    def contexts(self) -> Call[list[Context]]:
        return Call("GET", self._path + "/contexts", each(Context, "contexts"))

    def delete_context(self, name: str) -> Call[None]:
        return Call("DELETE", f"{self._path}/contexts/{segment(name or '-')}", nothing, repeatable=False)

    def write(
        self, path: str, user: User | None, mode: int | str | None, metadata: Mapping[str, str] | None
    ) -> Call[FileInfo]:
        target = self._file(path, user, mode=octal(mode), metadata=metadata)
        return Call("PUT", target, partial(decode, FileInfo), repeatable=False)

    def read(self, path: str, user: User | None) -> Call[list[FileInfo]]:
        return Call("GET", self._file(path, user), each(FileInfo, "entries"))

    def remove(self, path: str, user: User | None) -> Call[None]:
        return Call("DELETE", self._file(path, user), nothing, repeatable=False)

    def _file(self, path: str, user: User | None, **more: object) -> str:
        return f"{self._path}/files/{segment(path)}" + query({"user": user or None, **more})

    def start(self, command: Sequence[str], options: Mapping[str, Any]) -> Call[CommandInfo]:
        request = {"command": command, **options}
        return sending("POST", self._path + "/commands", partial(decode, CommandInfo), request, once=True)

    def commands(self) -> Call[list[CommandInfo]]:
        return Call("GET", self._path + "/commands", each(CommandInfo, "commands"))

    def command(self, pid: int) -> CommandCalls:
        return CommandCalls(f"{self._path}/commands/{segment(str(pid))}")

    def create_watch(self, path: str, recursive: bool, user: User | None) -> Call[str]:
        request = {"path": path, "recursive": recursive, "user": user}
        return sending("POST", self._path + "/watches", _id, request, once=True)

    def watch(self, id: str) -> WatchCalls:
        return WatchCalls(f"{self._path}/watches/{segment(id)}")

    def port(self, port: int) -> Call[Port]:
        return sending("POST", self._path + "/ports", partial(decode, Port), {"port": port}, once=False)

    def connect(self, port: int) -> Call[str]:
        # A connection that is opened twice expires.
        return sending("POST", self._path + "/connections", _id, {"port": port}, once=False)

    def connection(self, id: str) -> ConnectionCalls:
        return ConnectionCalls(f"{self._path}/connections/{segment(id)}")


class CommandCalls:
    def __init__(self, path: str) -> None:
        self._path = path

    def read(self, after: str | None, wait_ms: int) -> Call[CommandOutput]:
        target = self._path + "/output" + query({"from": after, "wait_ms": wait_ms})
        return Call("GET", target, partial(decode, CommandOutput))

    def input(self, data: str | bytes, close: bool) -> Iterator[Call[None]]:
        return (sending("POST", self._path + "/input", nothing, body, once=True) for _, body in _parts(data, close))

    def signal(self, name: str) -> Call[None]:
        return sending("POST", self._path + "/signal", nothing, {"signal": name}, once=True)

    def resize(self, rows: int, cols: int) -> Call[None]:
        return sending("POST", self._path + "/resize", nothing, {"rows": rows, "cols": cols}, once=False)


class WatchCalls:
    def __init__(self, path: str) -> None:
        self._path = path

    def read(self, after: str | None, wait_ms: int) -> Call[Changes]:
        target = self._path + query({"from": after, "wait_ms": wait_ms})
        return Call("GET", target, partial(decode, Changes), repeatable=after != "unread")

    def delete(self) -> Call[None]:
        return Call("DELETE", self._path, nothing)


class ConnectionCalls:
    """Also counts what has passed in each direction, so that a repeated call neither doubles nor drops a byte."""

    def __init__(self, path: str) -> None:
        self.ended = False
        self._path = path
        self._sent = 0
        self._next: str | None = None

    def send(self, data: str | bytes, close: bool) -> Iterator[Call[None]]:
        for size, body in _parts(data, close):
            yield sending("POST", self._path, nothing, {**body, "offset": self._sent}, once=False)
            self._sent += size

    def receive(self) -> Call[bytes]:
        return Call("GET", self._path + query({"from": self._next, "wait_ms": LONGEST_WAIT_MS}), self._received)

    def _received(self, body: Json) -> bytes:
        part = decode(Received, body)
        self._next, self.ended = part.next, part.closed
        return part.data

    def delete(self) -> Call[None]:
        return Call("DELETE", self._path, nothing)
