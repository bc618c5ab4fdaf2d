"""Sessions that last. Whether memory is kept depends on the host, so each test holds the fleet to what it says."""

from __future__ import annotations

import asyncio

import pytest
import sandfleet
from sandfleet import AsyncClient, Client, Result, SessionInfo
from sandfleet._decode import decode

MARK = "word = {!r}\nwith open('word', 'w') as f: f.write(word)"
READ = "print(open('word').read(), globals().get('word'))"


def marked(said: SessionInfo | None, word: str) -> str:
    assert said and said.state == "running" and said.memory_kept == (said.memory_reason is None)
    return f"{word} {word if said.memory_kept else None}\n"


def test_blocking(keyed: tuple[str, str]) -> None:
    with Client(*keyed) as client, client.session(labels={"a&b": "c=d"}, on_idle="pause") as session:
        session.run(MARK.format("one"))
        snapshot = session.snapshot("first")
        assert (snapshot.name, snapshot.session) == ("first", session.id)
        assert client.snapshots() == [client.snapshot(snapshot.id)] == [snapshot]
        assert client.run(command=["cat", "word"], snapshot=snapshot.id).stdout == "one"

        session.run(MARK.format("two"))
        assert session.pause().state == "paused"
        assert [(info.state, info.on_idle) for info in client.sessions(labels={"a&b": "c=d"})] == [("paused", "pause")]
        assert client.sessions(labels={"a&b": "c"}) == []
        assert marked(session.resume(), "two") == session.run(READ).stdout
        with session.fork()[0] as fork:
            assert marked(session.rollback(snapshot.id), "one") == session.run(READ).stdout
            assert marked(fork.created, "two") == fork.run(READ).stdout

        with pytest.raises(sandfleet.InvalidRequest, match="from 1 to 100"):
            session.fork(0)
        client.delete_snapshot(snapshot.id)
        with pytest.raises(sandfleet.NotFound):
            session.rollback(snapshot.id)


def test_async(keyless: tuple[str, str]) -> None:
    async def main() -> None:
        async with AsyncClient(*keyless) as client, client.session() as session:
            await session.run(MARK.format("one"))
            snapshot = await session.snapshot(memory=False)
            assert not snapshot.memory_kept and snapshot.memory_reason
            assert await client.snapshot(snapshot.id) in await client.snapshots()

            await session.run(MARK.format("two"))
            assert (await session.pause(memory=False)).memory_kept is False
            assert marked(await session.resume(), "two") == (await session.run(READ)).stdout
            forks = await session.fork(2)
            assert marked(await session.rollback(snapshot.id), "one") == (await session.run(READ)).stdout
            for fork in forks:
                async with fork:
                    assert await fork.download("word") == b"two"
            async with client.session(snapshot=snapshot.id) as other:
                assert marked(other.created, "one") == (await other.run(READ)).stdout
            await client.delete_snapshot(snapshot.id)

    asyncio.run(main())


def test_a_result_says_from_when_its_session_was_restored() -> None:
    restored = decode(
        Result, {"status": "ok", "restored": {"snapshot": "s", "taken_at": "2026-01-31T12:00:00.5Z"}}
    ).restored
    assert restored and (restored.snapshot, restored.taken_at.isoformat()) == ("s", "2026-01-31T12:00:00.500000+00:00")
