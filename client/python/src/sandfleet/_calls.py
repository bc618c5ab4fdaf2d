"""Each call of the API as data, for the blocking and the async client to send."""

from __future__ import annotations

import json
import os
import uuid
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Generic, TypeVar
from urllib.parse import quote, urlencode

from ._options import Job, Json, Tier, User, encode
from ._results import FileInfo, Image, Layer, Result, SessionInfo, Snapshot, decode

T = TypeVar("T")


@dataclass(frozen=True)
class Call(Generic[T]):
    method: str
    path: str
    parse: Callable[[Json], T]
    body: bytes | None = None
    # Whether making the call twice does no more than making it once.
    repeatable: bool = True
    traceparent: str | None = None


_result = partial(decode, Result)
_session = partial(decode, SessionInfo)
_snapshot = partial(decode, Snapshot)
_image = partial(decode, Image)
_layer = partial(decode, Layer)


def _sessions(body: Json) -> list[SessionInfo]:
    return [_session(item) for item in body["sessions"]]


def _nothing(_: Json) -> None:
    return None


def _segment(text: str) -> str:
    """Escape text so that nothing on the way takes it for path syntax."""
    return quote(os.fspath(text), safe="").replace(".", "%2E")


def _plain(value: object) -> object:
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    raise TypeError(f"a request cannot hold a {type(value).__name__} here; use str, numbers, lists and dicts")


def _sending(method: str, path: str, parse: Callable[[Json], T], options: Mapping[str, Any], once: bool) -> Call[T]:
    body = encode(options)
    traceparent = body.pop("traceparent", None)
    # A lone surrogate goes as its JSON escape, for the fleet to refuse by the name of its field.
    data = json.dumps(body, ensure_ascii=False, default=_plain).encode(errors="backslashreplace")
    return Call(method, path, parse, data, not once, traceparent)


def run(code: str | None, options: Mapping[str, Any], keyed: bool) -> Call[Result]:
    key = options.get("idempotency_key") or (uuid.uuid4().hex if keyed else None)
    return _sending("POST", "/v1/executions", _result, {"code": code, **options, "idempotency_key": key}, once=not key)


def submit(job: Call[Result]) -> Call[Result]:
    return replace(job, path=job.path + "?wait=false")


def jobs(items: Iterable[str | Job], shared: Mapping[str, Any], concurrency: int) -> list[Json]:
    """Return the arguments of `run` for each item of a map."""
    if isinstance(items, (str, Mapping)):
        raise TypeError("map takes a list of programs; use run for one")
    if concurrency < 1:
        raise ValueError(f"concurrency is {concurrency}; use 1 or more")
    return [{**shared, **({"code": item} if isinstance(item, str) else item)} for item in items]


def result(id: str, wait: bool) -> Call[Result]:
    return Call("GET", f"/v1/executions/{_segment(id)}?wait={str(wait).lower()}", _result)


def cancel(id: str) -> Call[Result]:
    return Call("DELETE", f"/v1/executions/{_segment(id)}", _result)


def fleet() -> Call[Json]:
    return Call("GET", "/v1/fleet", dict)


def create_session(options: Mapping[str, Any]) -> Call[SessionInfo]:
    return _sending("POST", "/v1/sessions", _session, options, once=True)


def list_sessions(labels: Mapping[str, str] | None) -> Call[list[SessionInfo]]:
    query = "?" + urlencode([("label", f"{key}={value}") for key, value in labels.items()]) if labels else ""
    return Call("GET", "/v1/sessions" + query, _sessions)


def list_snapshots() -> Call[list[Snapshot]]:
    return Call("GET", "/v1/snapshots", lambda body: [_snapshot(item) for item in body["snapshots"]])


def get_snapshot(id: str) -> Call[Snapshot]:
    return Call("GET", f"/v1/snapshots/{_segment(id)}", _snapshot)


def delete_snapshot(id: str) -> Call[None]:
    return Call("DELETE", f"/v1/snapshots/{_segment(id)}", _nothing, repeatable=False)


def create_image(name: str, options: Mapping[str, Any]) -> Call[Image]:
    return _sending("POST", "/v1/images", _image, {"name": name, **options}, once=True)


def list_images() -> Call[list[Image]]:
    return Call("GET", "/v1/images", lambda body: [_image(item) for item in body["images"]])


def get_image(name: str) -> Call[Image]:
    return Call("GET", f"/v1/images/{_segment(name)}", _image)


def delete_image(name: str) -> Call[None]:
    return Call("DELETE", f"/v1/images/{_segment(name)}", _nothing, repeatable=False)


def export_image(name: str) -> Call[None]:
    return Call("GET", f"/v1/images/{_segment(name)}/archive", _nothing)


def _layer_path(digest: str | None, tier: Tier | None) -> str:
    path = "/v1/layers" if digest is None else f"/v1/layers/{_segment(digest)}"
    return path + ("?" + urlencode({"tier": tier}) if tier else "")


def get_layer(digest: str, tier: Tier | None) -> Call[Layer]:
    return Call("GET", _layer_path(digest, tier), _layer)


def put_layer(digest: str | None, tier: Tier | None) -> Call[Layer]:
    return Call("POST" if digest is None else "PUT", _layer_path(digest, tier), _layer, repeatable=False)


class SessionCalls:
    def __init__(self, id: str) -> None:
        self._path = f"/v1/sessions/{_segment(id)}"

    def cell(self, code: str | None, options: Mapping[str, Any]) -> Call[Result]:
        once = not options.get("idempotency_key")
        return _sending("POST", self._path + "/executions", _result, {"code": code, **options}, once)

    def info(self) -> Call[SessionInfo]:
        return Call("GET", self._path, _session)

    def extend(self, lifetimes: Mapping[str, Any]) -> Call[SessionInfo]:
        return _sending("PATCH", self._path, _session, lifetimes, once=False)

    def delete(self) -> Call[None]:
        return Call("DELETE", self._path, _nothing)

    def pause(self, memory: bool | None) -> Call[SessionInfo]:
        return _sending("POST", self._path + "/pause", _session, {"memory": memory}, once=False)

    def resume(self) -> Call[SessionInfo]:
        return Call("POST", self._path + "/resume", _session)

    def snapshot(self, name: str | None, memory: bool | None) -> Call[Snapshot]:
        return _sending("POST", self._path + "/snapshots", _snapshot, {"name": name, "memory": memory}, once=True)

    def fork(self, count: int) -> Call[list[SessionInfo]]:
        return _sending("POST", self._path + "/fork", _sessions, {"count": count}, once=True)

    def rollback(self, snapshot: str) -> Call[SessionInfo]:
        return _sending("POST", self._path + "/rollback", _session, {"snapshot": snapshot}, once=True)

    def write(self, path: str, user: User | None) -> Call[FileInfo]:
        return self._file("PUT", path, user, partial(decode, FileInfo))

    def read(self, path: str, user: User | None) -> Call[list[FileInfo]]:
        return self._file("GET", path, user, lambda body: [decode(FileInfo, item) for item in body["entries"]])

    def remove(self, path: str, user: User | None) -> Call[None]:
        return self._file("DELETE", path, user, _nothing)

    def _file(self, method: str, path: str, user: User | None, parse: Callable[[Json], T]) -> Call[T]:
        query = "?" + urlencode({"user": user}) if user else ""
        return Call(method, f"{self._path}/files/{_segment(path)}{query}", parse, repeatable=method == "GET")
