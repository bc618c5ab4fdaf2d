"""The API's calls as data, for the blocking and the async client to send."""

from __future__ import annotations

import json
import os
import uuid
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from datetime import datetime
from functools import partial
from typing import Any, Generic, Literal, TypeVar
from urllib.parse import quote, urlencode

from ._decode import decode, each
from ._descriptions import Image, Layer, SessionInfo, Snapshot
from ._fleet import BuildLog, Caller, Execution, ExecutionFilter, ExecutionPage, UsageReport
from ._options import Job, Json, Tier, encode
from ._results import Result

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


def nothing(_: Json) -> None:
    return None


def segment(text: str) -> str:
    """Escape text so that nothing on the way takes it for path syntax."""
    return quote(os.fspath(text), safe="").replace(".", "%2E")


def query(parameters: Mapping[str, object]) -> str:
    """Return a URL's query, less what is None. A mapping becomes a KEY=VALUE for each of its items."""
    pairs: list[tuple[str, object]] = []
    for name, given in parameters.items():
        if isinstance(given, Mapping):
            pairs += [(name, f"{key}={value}") for key, value in given.items()]
        elif isinstance(given, datetime):
            pairs.append((name, given.astimezone().isoformat()))
        elif isinstance(given, (list, tuple, set)):
            pairs += [(name, item) for item in given]
        elif given is not None:
            pairs.append((name, given))
    return "?" + urlencode(pairs) if pairs else ""


def _plain(value: object) -> object:
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    raise TypeError(f"a request cannot hold a {type(value).__name__} here; use str, numbers, lists and dicts")


def sending(method: str, path: str, parse: Callable[[Json], T], options: Mapping[str, Any], once: bool) -> Call[T]:
    body = encode(options)
    traceparent = body.pop("traceparent", None)
    # A lone surrogate goes as its JSON escape, for the fleet to refuse by the name of its field.
    data = json.dumps(body, ensure_ascii=False, default=_plain).encode(errors="backslashreplace")
    return Call(method, path, parse, data, not once, traceparent)


def run(code: str | None, options: Mapping[str, Any], keyed: bool) -> Call[Result]:
    key = options.get("idempotency_key") or (uuid.uuid4().hex if keyed else None)
    return sending("POST", "/v1/executions", _result, {"code": code, **options, "idempotency_key": key}, once=not key)


def submit(job: Call[Result]) -> Call[Result]:
    return replace(job, path=job.path + "?wait=false")


def jobs(items: Iterable[str | Job], shared: Mapping[str, Any], concurrency: int | None) -> list[Json]:
    """Return the arguments of `run` for each item of a map or a batch."""
    if isinstance(items, (str, Mapping)):
        raise TypeError("map and batches take a list of programs; use run for one")
    if concurrency is not None and concurrency < 1:
        raise ValueError(f"concurrency is {concurrency}; use 1 or more")
    return [{**shared, **({"code": item} if isinstance(item, str) else item)} for item in items]


def result(id: str, wait: bool) -> Call[Result]:
    return Call("GET", f"/v1/executions/{segment(id)}?wait={str(wait).lower()}", _result)


def cancel(id: str) -> Call[Result]:
    return Call("DELETE", f"/v1/executions/{segment(id)}", _result)


def fleet() -> Call[Json]:
    return Call("GET", "/v1/fleet", dict)


def list_executions(wanted: ExecutionFilter) -> Call[ExecutionPage]:
    parameters = {"label" if name == "labels" else name: value for name, value in wanted.items()}
    return Call("GET", "/v1/executions" + query(parameters), partial(decode, ExecutionPage))


def get_execution(id: str) -> Call[Execution]:
    return Call("GET", f"/v1/executions/{segment(id)}/details", partial(decode, Execution))


def caller() -> Call[Caller]:
    return Call("GET", "/v1/caller", partial(decode, Caller))


def usage(tenant: str | None, since: datetime | str | None, until: datetime | str | None) -> Call[UsageReport]:
    parameters = {"tenant": tenant, "since": since, "until": until}
    return Call("GET", "/v1/usage" + query(parameters), partial(decode, UsageReport))


def activity(window_ms: int | None) -> Call[Json]:
    return Call("GET", "/v1/fleet/activity" + query({"window_ms": window_ms}), dict)


def order(worker: str, verb: Literal["cordon", "uncordon", "drain"]) -> Call[Json]:
    return Call("POST", f"/v1/workers/{segment(worker)}/{verb}", dict)


def _of(tenant: str | None) -> str:
    return query({"tenant": tenant})


def create_session(options: Mapping[str, Any]) -> Call[SessionInfo]:
    return sending("POST", "/v1/sessions", _session, options, once=not options.get("idempotency_key"))


def list_sessions(labels: Mapping[str, str] | None, tenant: str | None) -> Call[list[SessionInfo]]:
    return Call("GET", "/v1/sessions" + query({"label": labels, "tenant": tenant}), each(SessionInfo, "sessions"))


def list_snapshots(tenant: str | None) -> Call[list[Snapshot]]:
    return Call("GET", "/v1/snapshots" + _of(tenant), each(Snapshot, "snapshots"))


def get_snapshot(id: str) -> Call[Snapshot]:
    return Call("GET", f"/v1/snapshots/{segment(id)}", _snapshot)


def delete_snapshot(id: str) -> Call[None]:
    return Call("DELETE", f"/v1/snapshots/{segment(id)}", nothing, repeatable=False)


def create_image(name: str, options: Mapping[str, Any]) -> Call[Image]:
    return sending("POST", "/v1/images", _image, {"name": name, **options}, once=True)


def list_images(tenant: str | None) -> Call[list[Image]]:
    return Call("GET", "/v1/images" + _of(tenant), each(Image, "images"))


def get_image(name: str, tenant: str | None) -> Call[Image]:
    return Call("GET", f"/v1/images/{segment(name)}{_of(tenant)}", _image)


def build_log(name: str, tenant: str | None) -> Call[BuildLog]:
    return Call("GET", f"/v1/build-logs/{segment(name)}{_of(tenant)}", partial(decode, BuildLog))


def delete_image(name: str, tenant: str | None) -> Call[None]:
    return Call("DELETE", f"/v1/images/{segment(name)}{_of(tenant)}", nothing, repeatable=False)


def export_image(name: str, tenant: str | None) -> Call[None]:
    return Call("GET", f"/v1/images/{segment(name)}/archive{_of(tenant)}", nothing)


def _layer_path(digest: str | None, tier: Tier | None) -> str:
    path = "/v1/layers" if digest is None else f"/v1/layers/{segment(digest)}"
    return path + query({"tier": tier or None})


def get_layer(digest: str, tier: Tier | None) -> Call[Layer]:
    return Call("GET", _layer_path(digest, tier), _layer)


def put_layer(digest: str | None, tier: Tier | None) -> Call[Layer]:
    return Call("POST" if digest is None else "PUT", _layer_path(digest, tier), _layer, repeatable=False)
