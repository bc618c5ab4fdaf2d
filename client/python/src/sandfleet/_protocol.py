"""What the blocking and the async client share: addresses, headers, retries and event streams. It does no I/O."""

from __future__ import annotations

import json
import os
import random
import ssl
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any, TypeVar
from uuid import uuid4

import httpx

from ._calls import Call
from ._decode import decode
from ._descriptions import Image
from ._errors import ConnectionFailed, InvalidRequest, QueueFull, SandfleetError, Unavailable, refusal
from ._options import Json
from ._results import Event

try:
    from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

    _inject: Any = TraceContextTextMapPropagator().inject
except ImportError:
    _inject = None

T = TypeVar("T")
# A job may take days, but a stream has a heartbeat every two seconds.
_WAITING = httpx.Timeout(None, connect=10)
_STREAMING = httpx.Timeout(None, connect=10, read=30)


class Endpoint:
    """A fleet's address, and how to call it."""

    def __init__(self, url: str | None, api_key: str | None, retries: int, verify: ssl.SSLContext | None) -> None:
        address = (url or os.environ.get("SANDFLEET_URL") or "http://127.0.0.1:8642").strip()
        try:
            parsed = httpx.URL(address)
        except httpx.InvalidURL:
            parsed = httpx.URL()
        if parsed.scheme not in ("http", "https") or not parsed.host:
            raise ValueError(
                "this client speaks HTTP; write the fleet's URL (SANDFLEET_URL) like http://127.0.0.1:8642"
            )
        key = (os.environ.get("SANDFLEET_API_KEY", "") if api_key is None else api_key).strip()
        if not (key.isascii() and key.isprintable()):
            raise ValueError("the API key (SANDFLEET_API_KEY) holds a character that no header can carry")
        self.retries = retries
        self._shown = str(parsed.copy_with(userinfo=b""))
        self.settings: Json = {
            "base_url": parsed,
            "headers": {"Authorization": f"Bearer {key}"} if key else {},
            "limits": httpx.Limits(max_connections=None, max_keepalive_connections=64),
            "verify": verify or True,
            # A proxy in the environment cannot reach this machine's loopback.
            "trust_env": parsed.scheme == "https" or parsed.host not in ("localhost", "127.0.0.1", "::1"),
        }

    def request(self, call: Call[Any], content: object = None, events: bool = False) -> Json:
        """Return the arguments of httpx's build_request."""
        headers = {"Content-Type": "application/json" if content is None else "application/octet-stream"}
        if events:
            headers["Accept"] = "text/event-stream"
        if call.traceparent:
            headers["traceparent"] = call.traceparent
        elif _inject:
            _inject(headers)
        return {
            "method": call.method,
            "url": call.path,
            "content": content or call.body,
            "headers": headers,
            "timeout": _STREAMING if events else _WAITING,
        }

    @contextmanager
    def link(self) -> Iterator[None]:
        """Turn a failure of the connection into ConnectionFailed."""
        try:
            yield
        except (httpx.ConnectError, httpx.ConnectTimeout) as cause:
            fix = "start one with `sandfleet dev`, or correct SANDFLEET_URL"
            error = ConnectionFailed(f"no fleet answers at {self._shown} ({cause}); {fix}")
            error.unsent = True
            raise error from None
        except httpx.TransportError as cause:
            raise ConnectionFailed(f"the call to {self._shown} broke off: {cause!r}") from cause

    def answer(self, call: Call[T], response: httpx.Response) -> T:
        """Return what a response that has been read says, or raise its refusal."""
        try:
            body = response.json() if response.content else {}
            if response.is_success:
                return call.parse(body)
            after = response.headers.get("Retry-After", "")
            error = refusal(body["error"], float(after) if after.isdigit() else None)
        except (ValueError, KeyError, TypeError):
            kind = ConnectionFailed if response.is_server_error else SandfleetError
            error = kind(f"{self._shown} answered {response.status_code}, not as a Sandfleet fleet does; check the URL")
        raise error

    def pause(self, call: Call[Any], error: SandfleetError, tries: int) -> float:
        """Return the seconds to wait before another try, or raise the error if that is unsafe or useless."""
        untouched = isinstance(error, QueueFull) or isinstance(error, ConnectionFailed) and error.unsent
        passing = isinstance(error, (Unavailable, ConnectionFailed))
        if tries >= self.retries or not (untouched or passing and call.repeatable):
            raise error
        return max(min(error.retry_after or 0, 30), 0.1 * (1 << min(tries, 6))) * random.uniform(1, 1.5)


def event_bodies(pending: bytearray, chunk: bytes) -> Iterator[Json]:
    """Yield the events that chunk completes, and keep the rest of it in pending. The call's refusal is raised."""
    pending += chunk
    if b"\n" not in chunk:
        return
    *lines, pending[:] = pending.split(b"\n")
    for body in (json.loads(line[5:]) for line in lines if line.startswith(b"data:")):
        if "error" in body and "index" not in body:
            raise refusal(body["error"])
        yield body


class ImageReader:
    """Passes on the log in one try's stream, and finds the image at its end."""

    def __init__(self, log: Callable[[str], object] | None) -> None:
        self.begun = False
        self._log = log
        self._pending = bytearray()

    def feed(self, chunk: bytes) -> Image | None:
        for body in event_bodies(self._pending, chunk):
            self.begun = True
            if "result" in body:
                return decode(Image, body["result"])
            if self._log and body.get("text"):
                self._log(body["text"])
        return None


def cut_short() -> ConnectionFailed:
    return ConnectionFailed("the stream ended before the result")


class EventReader:
    """Makes events of a stream's bytes, over all the tries of one call."""

    def __init__(self) -> None:
        self.id = ""
        self.finished = False
        self._pending = bytearray()
        self._muted = False

    def restart(self) -> None:
        # A second stream would repeat or skip output with no sign of it, so only its result counts.
        self._muted = bool(self.id)
        self._pending.clear()

    def feed(self, chunk: bytes) -> Iterator[Event]:
        for body in event_bodies(self._pending, chunk):
            event = decode(Event, body)
            self.id, self.finished = event.id, event.result is not None
            if self.finished or not self._muted:
                yield event

    def end(self) -> None:
        if not self.finished:
            raise cut_short()


def check_type(response: httpx.Response, path: str, wanted: str) -> None:
    found = response.headers.get("Sandfleet-File-Type")
    if found != wanted:
        raise InvalidRequest(f"{path!r} is a {found}, not a {wanted}; download files and list folders", "path")


@contextmanager
def destination(to: str | os.PathLike[str] | IO[bytes]) -> Iterator[IO[bytes]]:
    """Open where a download goes. A local file is replaced only by a whole download."""
    if not isinstance(to, (str, os.PathLike)):
        yield to
        return
    partial = Path(to).with_name(f".{uuid4().hex}.part")
    try:
        with partial.open("xb") as file:
            yield file
        partial.replace(to)
    finally:
        partial.unlink(missing_ok=True)
