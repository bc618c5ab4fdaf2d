import io
from datetime import datetime, timezone

import pytest
import sandfleet
from opentelemetry import trace
from sandfleet import Client

ENDLESS = "import time\nprint('begun', flush=True)\ntime.sleep(600)"


def test_bytes_and_files_arrive_whole(client, tmp_path):
    (tmp_path / "local").write_bytes(b"\x00\xfe")
    result = client.run(
        "import os, sys\nos.write(1, sys.stdin.buffer.read())\nopen('empty', 'w')\n"
        "open('out', 'wb').write(open('in/a', 'rb').read() + open('b', 'rb').read())",
        stdin=b"a\xff",
        files={"in/a": "é", "b": tmp_path / "local"},
        collect=["out", "empty"],
    )
    assert (result.ok, result.stdout, result.stdout_bytes) == (True, "a\ufffd", b"a\xff")
    assert result.files == {"out": b"\xc3\xa9\x00\xfe", "empty": b""}
    assert result.usage.wall_ms > 0


def test_a_failing_program_is_a_result(client):
    result = client.run("raise KeyError('k')")
    assert (result.status, result.exit_code, result.exception.name) == ("error", 1, "KeyError")


def test_batch(client):
    result = client.run("print(6 // int(input()))", cases=["2", b"3", {"stdin": "0"}])
    assert [(case.status, case.stdout) for case in result.cases] == [("ok", "3\n"), ("ok", "2\n"), ("error", "")]


def test_map_keeps_order_and_can_keep_errors(client):
    assert [result.stdout for result in client.map(f"print({n})" for n in range(20))] == [f"{n}\n" for n in range(20)]
    jobs = [{"code": "echo hi", "language": "bash"}, {"code": "", "tier": "none"}]
    good, bad = client.map(jobs, return_errors=True)
    assert (good.stdout, bad.field) == ("hi\n", "tier")
    with pytest.raises(sandfleet.InvalidRequest):
        client.map(jobs)


def test_submit_wait_and_cancel(client):
    assert client.wait(client.submit("print(1)").id).stdout == "1\n"
    job = client.submit(ENDLESS)
    assert client.result(job.id).status in ("queued", "running")
    assert client.cancel(job.id).status == "canceled"
    assert client.fleet()["workers"]


def test_stream_ends_with_the_result(client):
    *events, last = client.stream("print('a\\x85b\\u2028c')")
    assert "".join(event.text for event in events) == last.result.stdout == "a\x85b\u2028c\n"


def test_leaving_a_stream_cancels_the_job(client):
    stream = client.stream(ENDLESS)
    first = next(stream)
    stream.close()
    assert client.result(first.id).status == "canceled"


def test_refusals_are_typed(client):
    with pytest.raises(sandfleet.InvalidRequest, match="limits.timeout_ms"):
        client.run("", timeout=5)
    with pytest.raises(sandfleet.InvalidRequest, match="stdin is not valid Unicode"):
        list(client.stream("", stdin="\udc80"))
    with pytest.raises(sandfleet.NotFound):
        client.result("../fleet")
    key = client.run("").id
    client.run("1", idempotency_key=key)
    with pytest.raises(sandfleet.Conflict):
        client.run("2", idempotency_key=key)


def test_keys_and_policy(keyed):
    url, key = keyed
    with Client(url, "wrong") as stranger, pytest.raises(sandfleet.Unauthenticated):
        stranger.run("")
    with Client(url, key) as client, pytest.raises(sandfleet.Forbidden, match="timeout_ms"):
        client.run("", limits={"timeout_ms": 600001})


def test_the_callers_trace_continues(client):
    parent = trace.SpanContext(trace_id=0xABC, span_id=1, is_remote=False, trace_flags=trace.TraceFlags(1))
    with trace.use_span(trace.NonRecordingSpan(parent)):
        assert [int(result.trace_id, 16) for result in [client.run(""), *client.map([""])]] == [0xABC, 0xABC]
    assert client.run("", traceparent=f"00-{'1' * 32}-{'2' * 16}-01").trace_id == "1" * 32


def test_session(client):
    with client.session(metadata={"user": "é"}) as session:
        session.run("x = 41")
        stream = session.stream(ENDLESS)
        next(stream)
        stream.close()
        cell = client.attach(session.id).run("x + 1")
        assert (cell.outputs[0].text, cell.state_kept) == ("42", True)
        assert session.extend(idle_timeout_ms=123_000).idle_timeout_ms == 123_000
        assert session.info().expires_at > datetime.now(timezone.utc)
        assert {"user": "é"} in [info.metadata for info in client.sessions()]
    assert session.id not in [info.id for info in client.sessions()]
    session.close()


def test_session_files(client, tmp_path):
    name, local = "a b/é?#%2F.bin", tmp_path / "copy"
    with client.session() as session:
        assert session.upload(name, io.BytesIO(b"\xff" * 600_000)).size_bytes == 600_000
        assert [entry.name for entry in session.list("a b")] == ["é?#%2F.bin"]
        session.download_to(name, local)
        session.upload("/tmp/empty", "")
        assert session.download("/tmp/empty") == b""
        with pytest.raises(sandfleet.InvalidRequest, match="folder"):
            session.download_to("a b", local)
        session.remove("a b")
        with pytest.raises(sandfleet.NotFound):
            session.download(name)
    assert list(tmp_path.iterdir()) == [local]
    assert local.read_bytes() == b"\xff" * 600_000


def test_a_command_in_place_of_code(client: Client) -> None:
    script = sandfleet.InputFile(b"#!/bin/sh\necho $PWD $1", mode=0o755)
    assert client.run(command=["./show", "a"], files={"bin/show": script}, cwd="bin").stdout == "/home/user/bin a\n"
    assert [result.stdout for result in client.map([{"command": ["echo", "b"]}, "print('c')"])] == ["b\n", "c\n"]
    with pytest.raises(sandfleet.InvalidRequest, match="code is missing"):
        client.run()


def test_root_needs_the_operators_consent(keyless: tuple[str, str], keyed: tuple[str, str]) -> None:
    with Client(*keyless) as client, client.session() as session:
        session.upload("/etc/note", "kept", user="root")
        assert session.run(command=["chmod", "600", "/etc/note"], user="root").ok
        with pytest.raises(sandfleet.Forbidden):
            session.download("/etc/note")
        assert session.download("/etc/note", user="root") == b"kept"
        session.remove("/etc/note", user="root")
        assert "note" not in [entry.name for entry in session.list("/etc", user="root")]
    with Client(*keyed) as client, client.session() as session:
        with pytest.raises(sandfleet.Forbidden, match="allow_root"):
            client.run("", user="root")
        with pytest.raises(sandfleet.Forbidden, match="allow_root"):
            session.run("", user="root")
        with pytest.raises(sandfleet.Forbidden, match="allow_root"):
            session.list(user="root")
