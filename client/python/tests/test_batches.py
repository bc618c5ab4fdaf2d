"""Batches, and the map that travels in them, in the blocking and the async client."""

from __future__ import annotations

import asyncio
import json
import threading
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

import httpx
import pytest
import sandfleet
from sandfleet import AsyncClient, Client

RANDOM = "import os; print(os.urandom(8).hex())"


@dataclass
class Relay:
    """Stands before a real fleet. `spoil` may change the path of a call, and `cut` the first answer."""

    url: str = ""
    spoil: Callable[[str], str] = str
    cut: Callable[[bytes], bytes] = bytes
    calls: list[tuple[str, Any, bytes]] = field(default_factory=list)

    def paths(self) -> list[str]:
        return [path for path, _, _ in self.calls]


@pytest.fixture
def relay(keyless: tuple[str, str]) -> Iterator[Relay]:
    state = Relay()

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self) -> None:
            body = self.rfile.read(int(self.headers["Content-Length"]))
            answer = fleet.post(state.spoil(self.path), content=body, headers={"Accept": self.headers["Accept"]})
            content = answer.content if state.calls else state.cut(answer.content)
            state.calls.append((self.path, json.loads(body), answer.content))
            self.wfile.write(b"HTTP/1.0 %d X\r\n\r\n%b" % (answer.status_code, content))

    fleet = httpx.Client(base_url=keyless[0], timeout=60, trust_env=False)
    with fleet, ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.02]).start()
        state.url = f"http://127.0.0.1:{server.server_port}"
        yield state
        server.shutdown()


@pytest.fixture(params=["blocking", "async"])
def call(request: pytest.FixtureRequest, relay: Relay) -> Callable[..., Any]:
    """Calls a method of each kind of client, through the relay."""

    def blocking(method: str, *args: Any, retries: int = 4, **options: Any) -> Any:
        with Client(relay.url, retries=retries) as client:
            return getattr(client, method)(*args, **options)

    async def awaiting(method: str, *args: Any, retries: int = 4, **options: Any) -> Any:
        async with AsyncClient(relay.url, retries=retries) as client:
            return await getattr(client, method)(*args, **options)

    return blocking if request.param == "blocking" else lambda *args, **options: asyncio.run(awaiting(*args, **options))


def counting(count: int) -> list[str]:
    return [f"print({n})" for n in range(count)]


def counted(results: list[sandfleet.Result]) -> int:
    assert [result.stdout for result in results] == [f"{n}\n" for n in range(len(results))]
    return len(results)


def first_event(answer: bytes) -> bytes:
    return next(event for event in answer.split(b"\n\n") if b"data:" in event) + b"\n\n"


def test_a_batch_keeps_its_order_and_its_refusals(call: Callable[..., Any]) -> None:
    *results, refused = call("run_batch", [*counting(3), {"code": "", "language": "tcl"}], concurrency=2)
    assert (counted(results), type(refused), refused.field) == (3, sandfleet.InvalidRequest, "executions[3].language")
    assert call("run_batch", []) == []
    with pytest.raises(sandfleet.InvalidRequest, match=r"executions\[1\]\.tier"):
        call("run_batch", ["", {"code": "", "tier": "none"}])


def test_a_batchs_key_leads_to_its_jobs(call: Callable[..., Any], request: pytest.FixtureRequest) -> None:
    queued = call("submit_batch", [RANDOM] * 2, idempotency_key=request.node.name)
    results = call("run_batch", [RANDOM] * 2, idempotency_key=request.node.name)
    assert [job.id for job in queued] == [result.id for result in results]
    assert (
        call("run", RANDOM, idempotency_key=request.node.name + "/1").stdout == results[1].stdout != results[0].stdout
    )


def test_a_batch_streams_as_its_jobs_end(keyless: tuple[str, str]) -> None:
    slow: sandfleet.Job = {"command": ["sleep", "600"], "idempotency_key": "slow in a batch"}
    with Client(*keyless) as client:
        stream = client.stream_batch([slow, "print(1)"])
        assert next(stream)[0] == 1
        client.cancel(client.submit(**slow).id)
        assert [(index, result.status) for index, result in stream] == [(0, "canceled")]


@pytest.mark.parametrize("method", ["map", "run_batch"])
def test_after_a_break_each_job_has_run_once(call: Callable[..., Any], relay: Relay, method: str) -> None:
    relay.cut = first_event
    results = call(method, [RANDOM] * 3)
    assert len({result.stdout for result in results}) == 3
    assert all(result.stdout.strip().encode() in relay.calls[0][2] for result in results)
    assert sum(len(body.get("executions", [body])) for _, body, _ in relay.calls[1:]) == 2


def test_without_retries_a_break_keeps_the_results_before_it(call: Callable[..., Any], relay: Relay) -> None:
    relay.cut = first_event
    first, second = call("map", counting(2), concurrency=1, return_errors=True, retries=0)
    assert (first.stdout, type(second), len(relay.calls)) == ("0\n", sandfleet.ConnectionFailed, 1)


def test_a_small_map_is_one_call(call: Callable[..., Any], relay: Relay) -> None:
    assert counted(call("map", counting(10), concurrency=3)) == 10
    assert [(path, body["concurrency"]) for path, body, _ in relay.calls] == [("/v1/batches", 3)]
    assert call("map", []) == []


def test_a_large_map_goes_in_parts(call: Callable[..., Any], relay: Relay) -> None:
    jobs = [*counting(39), {"code": "print(39)", "stdin": "x" * 1_000_000}]
    assert counted(call("map", jobs, concurrency=2)) == 40
    assert {body["concurrency"] for path, body, _ in relay.calls if path == "/v1/batches"} == {1}
    assert len(relay.calls) < 30


def test_a_map_reads_files_as_it_goes(call: Callable[..., Any], relay: Relay, tmp_path: Path) -> None:
    late = tmp_path / "late"
    relay.spoil = lambda path: late.write_text("here") and path
    jobs = [{"code": "", "stdin": "x" * 1_100_000}, {"command": ["cat", "a"], "files": {"a": late}}]
    assert call("map", jobs, concurrency=1)[1].stdout == "here"
    with pytest.raises(FileNotFoundError):
        call("map", ["", "", {"code": "", "files": {"a": tmp_path / "none"}}], return_errors=True)


def test_a_maps_refusals_are_those_of_run(call: Callable[..., Any]) -> None:
    for bad in ({"code": "", "language": "tcl"}, {"code": "", "tier": "none"}):
        with pytest.raises(sandfleet.InvalidRequest) as alone:
            call("run", **bad)
        *results, refused = call("map", [*counting(3), bad], return_errors=True)
        assert (counted(results), str(refused), refused.field) == (3, str(alone.value), alone.value.field)
        with pytest.raises(sandfleet.InvalidRequest):
            call("map", ["", bad])


def test_a_map_needs_no_batches(call: Callable[..., Any], relay: Relay) -> None:
    relay.spoil = lambda path: path.replace("batches", "absent")
    assert counted(call("map", counting(10), concurrency=2, retries=0)) == 10
    assert relay.paths() == ["/v1/batches"] + ["/v1/executions"] * 10
