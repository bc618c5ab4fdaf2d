import asyncio
import inspect

import pytest
import sandfleet
from sandfleet import AsyncClient


@pytest.mark.parametrize("name", ["Client", "Session", "Command", "Watch", "Connection"])
def test_each_method_has_an_async_twin(name):
    def methods(kind):
        public = ((name, method) for name, method in vars(kind).items() if not name.startswith("_"))
        return {name: list(inspect.signature(method).parameters) for name, method in public}

    assert methods(getattr(sandfleet, name)) == methods(getattr(sandfleet, "Async" + name))


def test_jobs(client):
    async def main():
        async with AsyncClient() as fleet:
            results = await fleet.map([f"print({n})" for n in range(10)], concurrency=3)
            assert [result.stdout for result in results] == [f"{n}\n" for n in range(10)]
            with pytest.raises(sandfleet.InvalidRequest):
                await fleet.map(["", ""], tier="none")
            assert (await fleet.wait((await fleet.submit("print(1)")).id)).stdout == "1\n"
            assert [event async for event in fleet.stream("print(2)")][-1].result.stdout == "2\n"

    asyncio.run(main())


def test_cancelling_the_task_cancels_a_streamed_job(client):
    async def main():
        async with AsyncClient() as fleet:
            seen = asyncio.Queue()

            async def follow():
                async for event in fleet.stream("import time\nprint(1, flush=True)\ntime.sleep(600)"):
                    seen.put_nowait(event)

            task = asyncio.create_task(follow())
            first = await seen.get()
            task.cancel()
            await asyncio.wait([task])
            assert (await fleet.result(first.id)).status == "canceled"

    asyncio.run(main())


def test_session(client):
    async def main():
        async with AsyncClient() as fleet:
            async with fleet.session() as session:
                await session.upload("n", "41")
                await session.run("n = int(open('n').read())")
                assert [event async for event in session.stream("n + 1")][-1].result.outputs[0].text == "42"
                assert await session.download("n") == b"41"
                assert "n" in [entry.name for entry in await session.list()]
                await session.remove("n")
            kept = await fleet.session()
            assert [info.id for info in await fleet.sessions()] == [kept.id]
            await kept.close()

    asyncio.run(main())


def test_root(keyless: tuple[str, str]) -> None:
    async def main() -> None:
        async with AsyncClient(*keyless) as fleet, fleet.session() as session:
            await session.upload("/etc/note", "kept", user="root")
            assert (await session.run(command=["chmod", "600", "/etc/note"], user="root")).ok
            assert await session.download("/etc/note", user="root") == b"kept"
            await session.remove("/etc/note", user="root")

    asyncio.run(main())
