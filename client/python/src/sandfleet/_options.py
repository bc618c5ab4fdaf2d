"""The keyword arguments of calls, and how they become JSON. Names are those of the API's fields."""

from __future__ import annotations

import base64
import os
from collections.abc import Generator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any, Literal, TypedDict, Union

Json = dict[str, Any]
Tier = Literal["process", "container", "microvm"]
User = Literal["user", "root"]
OnIdle = Literal["delete", "pause"]
# A str is the content itself. To send a local file, pass its pathlib.Path.
Content = Union[str, bytes, "os.PathLike[str]", IO[bytes]]


@dataclass(frozen=True)
class InputFile:
    """A value of `files` that has permissions: `InputFile(script, mode=0o755)`."""

    content: Content
    mode: int | str


class Limits(TypedDict, total=False):
    timeout_ms: int
    cpu_ms: int
    cpus: float
    memory_mb: int
    processes: int
    disk_mb: int
    output_bytes: int


class _Input(TypedDict, total=False):
    stdin: str | bytes
    args: Sequence[str]


class Case(_Input, total=False):
    """One input of a program, and the output that is right."""

    expected: str | bytes


class Checker(TypedDict, total=False):
    """A program that judges each case. It gets the files of the input, the output and the expected output."""

    code: str
    language: str
    files: Mapping[str, Content | InputFile]
    limits: Limits


class _ProgramOptions(_Input, total=False):
    language: str
    command: Sequence[str]
    user: User
    disk: bool
    cwd: str
    env: Mapping[str, str]
    files: Mapping[str, Content | InputFile]
    collect: Sequence[str]
    fetch: Sequence[str]
    limits: Limits
    compile_limits: Limits
    idempotency_key: str
    traceparent: str


class CellOptions(_ProgramOptions, total=False):
    context: str


class JobOptions(_ProgramOptions, total=False):
    tier: Tier
    image: str
    snapshot: str
    labels: Mapping[str, str]
    network: str
    queue_timeout_ms: int
    retry: bool
    warm: bool
    cases: Sequence[Case | str | bytes]
    compare: Literal["tokens", "lines", "exact"]
    tolerance: float
    checker: Checker
    stop_on_failure: bool


class Job(JobOptions, total=False):
    """One item of a `map` or a batch: `code` or a `command`, with options of its own."""

    code: str


class Lifetimes(TypedDict, total=False):
    idle_timeout_ms: int
    lifetime_ms: int
    pause_after_ms: int


class PortSettings(TypedDict, total=False):
    public: bool
    host: str
    stay_paused: bool


class Egress(TypedDict, total=False):
    """Narrows a session's network: what `deny` covers is refused, unless `allow` covers it too."""

    deny: Sequence[str]
    allow: Sequence[str]


class SessionOptions(Lifetimes, total=False):
    tier: Tier
    image: str
    network: str
    limits: Limits
    env: Mapping[str, str]
    metadata: Mapping[str, str]
    labels: Mapping[str, str]
    snapshot: str
    on_idle: OnIdle
    snapshot_every_ms: int
    pause_files_only: bool
    ports: PortSettings
    egress: Egress
    idempotency_key: str


class TerminalSize(TypedDict):
    rows: int
    cols: int


class CommandOptions(TypedDict, total=False):
    env: Mapping[str, str]
    cwd: str
    user: User
    open_stdin: bool
    terminal: TerminalSize
    tag: str


class ImageOptions(TypedDict, total=False):
    # A str is the text itself. To send a local file, pass its pathlib.Path.
    dockerfile: str | os.PathLike[str]
    snapshot: str
    registry: str
    image: str
    config: bytes
    tier: Tier
    preload: Sequence[str]
    labels: Mapping[str, str]
    context: Sequence[str]
    files: Mapping[str, Content | InputFile]
    build_args: Mapping[str, str]
    target: str
    no_cache: bool
    network: str
    limits: Limits


def encode(options: Mapping[str, Any]) -> Json:
    """Return a request's body. Unknown options pass through, since the fleet's refusal names the likely one."""
    body = {name: value for name, value in options.items() if value is not None}
    for name in ("stdin", "expected", "config"):
        if isinstance(body.get(name), (bytes, bytearray)):
            body[name + "_base64"] = base64.b64encode(body.pop(name)).decode()
    if isinstance(body.get("files"), Mapping):
        body["files"] = [_encode_file(path, content) for path, content in body["files"].items()]
    if isinstance(body.get("checker"), Mapping):
        body["checker"] = encode(body["checker"])
    if "cases" in body and not isinstance(body["cases"], (str, bytes, Mapping)):
        body["cases"] = [encode(case if isinstance(case, Mapping) else {"stdin": case}) for case in body["cases"]]
    return body


def octal(mode: int | str | None) -> str | None:
    return f"{mode:04o}" if isinstance(mode, int) else mode


def _encode_file(path: str, content: Content | InputFile) -> Json:
    if isinstance(content, InputFile):
        return {**_encode_file(path, content.content), "mode": octal(content.mode)}
    if isinstance(content, str):
        return {"path": os.fspath(path), "text": content}
    return {"path": os.fspath(path), "base64": base64.b64encode(b"".join(chunks(content))).decode()}


def chunks(content: Content) -> Generator[bytes, None, None]:
    """Yield content in pieces, so that no file is held whole."""
    if isinstance(content, str):
        yield content.encode()
    elif isinstance(content, (bytes, bytearray, memoryview)):
        yield bytes(content)
    elif isinstance(content, os.PathLike):
        with Path(content).open("rb") as file:
            yield from chunks(file)
    elif hasattr(content, "read"):
        while piece := content.read(256 << 10):
            yield from chunks(piece)
    else:
        raise TypeError(f"a file's content is str, bytes, a Path or an open file, not {type(content).__name__}")
