"""Commands, watches, ports and the rest of what is in a session."""

import asyncio
import os
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urlsplit

import httpx
import pytest
from sandfleet import AsyncClient, Client, Conflict, Exit, InvalidRequest, NotFound

ECHO = """
import socket
server = socket.create_server(("127.0.0.1", 7000))
print("ready", flush=True)
with server.accept()[0] as peer:
    while data := peer.recv(65536):
        peer.sendall(data)
"""


@pytest.fixture
def session(keyless):
    with Client(*keyless) as client, client.session() as session:
        yield session


def test_a_command_is_fed_followed_and_replayed(session):
    command = session.start(["sh", "-c", "sort; echo $A >&2; exit 3"], open_stdin=True, env={"A": "€"}, tag="t")
    assert command.read().events == []
    command.input("b\n")
    command.input(b"a\n", close=True)
    assert command.wait() == Exit(exit_code=3)
    parts = list(session.attach_command(command.pid).follow())
    assert ("".join(part.stdout for part in parts), "".join(part.stderr for part in parts)) == ("a\nb\n", "€\n")
    assert [(part.events, part.exit) for part in command.follow(parts[-1].next)] == [([], Exit(3))]
    assert [(info.pid, info.tag, info.exit) for info in session.commands()] == [(command.pid, "t", Exit(3))]
    with pytest.raises(NotFound):
        session.attach_command(999_999).read()


def test_large_input_comes_back_byte_for_byte(session):
    sent = os.urandom(700_000)
    command = session.start(["cat"], open_stdin=True)
    command.input(sent, close=True)
    assert b"".join(event.data for part in command.follow() for event in part.events) == sent


def test_a_terminal_is_resized_and_signalled(session):
    command = session.start(["sh", "-c", "read x; stty size; exec sleep 600"], terminal={"rows": 24, "cols": 80})
    command.resize(30, 100)
    command.input("\n")
    assert any("30 100" in part.stdout for part in command.follow())
    with pytest.raises(InvalidRequest, match="SIGNOPE"):
        command.signal("SIGNOPE")
    command.signal("SIGTERM")
    assert command.wait() == Exit(signal="SIGTERM")


def test_a_watch(session):
    with session.watch(recursive=True) as watch:
        session.run(command=["mkdir", "a b"])
        first = next(watch.follow())
        assert [(change.type, change.name) for change in first.changes] == [("create", "a b")]
        session.remove("a b")
        later = session.attach_watch(watch.id).read(first.next)
        assert [(change.type, change.path) for change in later.changes] == [("remove", "/home/user/a b")]
        assert watch.read("unread").changes == []
    with pytest.raises(NotFound):
        watch.read()


def test_a_port_is_served(session, keyless):
    session.upload("index.html", "hello")
    next(session.start(["python3", "-u", "-m", "http.server", "8000", "--bind", "127.0.0.1"]).follow())
    url = urlsplit(session.port(8000).url)
    with httpx.Client(base_url=keyless[0], headers={"Host": url.netloc}, trust_env=False) as browser:
        assert browser.get("/").status_code == 403
        assert browser.get("/?" + url.query).text == "hello"


def test_a_connection_carries_both_directions_at_once(session):
    with pytest.raises(Conflict):
        session.connect(7000)
    next(session.start(["python3", "-c", ECHO]).follow())
    sent = os.urandom(2_000_000)
    with session.connect(7000) as connection, ThreadPoolExecutor() as pool:
        received = pool.submit(lambda: b"".join(iter(connection.receive, b"")))
        connection.send(sent[:10])
        connection.send(sent[10:], close=True)
        assert received.result() == sent


def test_contexts_usage_and_file_options(session):
    session.run("x = 1", context="other")
    assert "other" in [context.name for context in session.contexts()]
    session.delete_context("other")
    assert session.run("x", context="other").exception.name == "NameError"
    sample = session.usage()[-1]
    assert sample.memory_bytes > 0 and sample.at >= session.created.created_at
    file = session.upload("run", "#!/bin/sh\necho hi", mode=0o750, metadata={"a&b": "c=d é"})
    assert (file.mode, file.metadata, file.owner) == (0o750, {"a&b": "c=d é"}, "user")
    assert session.run(command=["./run"]).stdout == "hi\n"


def test_a_sessions_settings(keyless):
    settings = {"pause_after_ms": 600_000, "pause_files_only": True, "ports": {"host": "localhost:${PORT}"}}
    with Client(*keyless) as client, client.session(idempotency_key="k", egress={"deny": ["*"]}, **settings) as session:
        info = session.info()
        assert {name: getattr(info, name) for name in settings} == settings and info.port_token
        assert client.session(idempotency_key="k", egress={"deny": ["*"]}, **settings).id == session.id
        assert session.extend(pause_after_ms=900_000).pauses_at > info.pauses_at
        assert session.set_egress(deny=["*"], allow=["a.example"]).egress == {"deny": ["*"], "allow": ["a.example"]}


def test_asyncio(keyless):
    async def main():
        async with AsyncClient(*keyless) as client, client.session() as session:
            async with await session.watch() as watch:
                assert (await session.upload("a", "", mode="0600")).mode == 0o600
                assert (await watch.follow().__anext__()).changes[0].name == "a"

            server = await session.start(["python3", "-c", ECHO])
            assert (await server.read(wait_ms=30_000)).stdout.startswith("ready")
            async with await session.connect(7000) as connection:
                await connection.send("x", close=True)
                assert [await connection.receive() for _ in range(2)] == [b"x", b""]
            assert await server.wait() == Exit(0)

            shell = await session.start(["sh", "-c", "read x; stty size"], terminal={"rows": 1, "cols": 1})
            await shell.resize(5, 6)
            await shell.input("\n")
            assert "5 6" in "".join([part.stdout async for part in shell.follow()])
            await (await session.start(["sleep", "600"])).signal("SIGKILL")
            assert await session.attach_command((await session.commands())[-1].pid).wait() == Exit(signal="SIGKILL")

            await session.run("1")
            await session.delete_context()
            assert (await session.run("2", context="c")).ok and "c" in [c.name for c in await session.contexts()]
            assert (await session.port(80)).token and (await session.usage())[0].memory_bytes
            assert (await session.set_egress(deny=["*"])).egress == {"deny": ["*"]}

    asyncio.run(main())
