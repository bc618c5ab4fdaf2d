from __future__ import annotations

import asyncio
import itertools
import os
import ssl
import tempfile
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Generator, Iterable, Mapping
from contextlib import asynccontextmanager, suppress
from datetime import datetime
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any, Literal, TypeVar, overload

import httpx

from .. import _batches, _calls, _errors, _folder, _options, _protocol
from .._batches import Answer, Batch
from .._calls import Call
from .._descriptions import Image, Layer, SessionInfo, Snapshot
from .._errors import SandfleetError
from .._fleet import BuildLog, Caller, Execution, ExecutionFilter, ExecutionPage, UsageReport
from .._map import Item, Plan, passing
from .._options import Job, JobOptions, Tier
from .._results import Event, Result
from .session import AsyncSession
from .transfer import pieces, save

if TYPE_CHECKING:
    from typing_extensions import Unpack

T = TypeVar("T")


class AsyncClient:
    """`Client` for asyncio. Use it within one event loop."""

    def __init__(
        self,
        url: str | None = None,
        api_key: str | None = None,
        *,
        retries: int = 4,
        verify: ssl.SSLContext | None = None,
    ) -> None:
        self._endpoint = _protocol.Endpoint(url, api_key, retries, verify)
        self._http = httpx.AsyncClient(**self._endpoint.settings)

    async def __aenter__(self) -> AsyncClient:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def close(self) -> None:
        await self._http.aclose()

    async def run(self, code: str | None = None, **options: Unpack[JobOptions]) -> Result:
        return await self._send(_calls.run(code, options, self._endpoint.retries > 0))

    async def submit(self, code: str | None = None, **options: Unpack[JobOptions]) -> Result:
        return await self._send(_calls.submit(_calls.run(code, options, self._endpoint.retries > 0)))

    def stream(self, code: str | None = None, **options: Unpack[JobOptions]) -> AsyncGenerator[Event, None]:
        """Closing the generator, or cancelling the task that waits on it, cancels the job."""
        return self._events(_calls.run(code, options, keyed=True), cancels=True)

    @overload
    async def map(
        self, jobs: Iterable[str | Job], *, concurrency: int = 16, **options: Unpack[JobOptions]
    ) -> list[Result]: ...
    @overload
    async def map(
        self,
        jobs: Iterable[str | Job],
        *,
        concurrency: int = 16,
        return_errors: Literal[True],
        **options: Unpack[JobOptions],
    ) -> list[Result | SandfleetError]: ...
    async def map(
        self, jobs: Iterable[str | Job], *, concurrency: int = 16, return_errors: bool = False, **options: Any
    ) -> Any:
        work = _calls.jobs(jobs, options, concurrency)
        results: list[Result | SandfleetError | None] = [None] * len(work)
        failures: list[Exception] = []

        def settle(index: int, answer: Result | Exception) -> None:
            if isinstance(answer, Result) or return_errors and isinstance(answer, SandfleetError):
                results[index] = answer
            else:
                failures.append(answer)
                plan.stopped = True

        async def lane() -> None:
            while items := plan.part():
                await self._map_part(plan, items, 1)
            if failures:
                raise failures[0]

        plan = Plan(work, concurrency, self._endpoint.retries > 0, settle)
        if (items := plan.whole()) and not failures:
            await self._map_part(plan, items, concurrency)
        tasks = [asyncio.create_task(lane()) for _ in range(max(plan.lanes(), 1))]
        try:
            await asyncio.gather(*tasks)
        finally:
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)
        return results

    async def _map_part(self, plan: Plan, items: list[Item], concurrency: int) -> None:
        batch = plan.batch(items, concurrency)
        try:
            if len(items) == 1:
                plan.settle(items[0].index, await self._send(items[0].call, items[0].tries))
                return
            call = batch.begin()
            try:
                async with self._open(call, events=True) as response:
                    async for chunk in response.aiter_bytes():
                        for index, answer in batch.feed(chunk):
                            plan.settle(index, answer)
                        if plan.stopped:
                            return
                batch.end()
            except SandfleetError as error:
                if batch.left and passing(error):
                    await asyncio.sleep(self._endpoint.pause(call, error, 0))
                plan.take_back(items, batch, error, whole=concurrency > 1)
        except Exception as error:
            plan.fail(batch, error)

    async def run_batch(
        self, jobs: Iterable[str | Job], *, concurrency: int | None = None, **options: Unpack[JobOptions]
    ) -> list[Answer]:
        return _batches.in_order([pair async for pair in self.stream_batch(jobs, concurrency=concurrency, **options)])

    def stream_batch(
        self, jobs: Iterable[str | Job], *, concurrency: int | None = None, **options: Unpack[JobOptions]
    ) -> AsyncGenerator[tuple[int, Answer], None]:
        return self._batch(_batches.batch(jobs, options, concurrency, wait=True, keyed=self._endpoint.retries > 0))

    async def submit_batch(self, jobs: Iterable[str | Job], **options: Unpack[JobOptions]) -> list[Answer]:
        batch = _batches.batch(jobs, options, None, wait=False, keyed=self._endpoint.retries > 0)
        return _batches.in_order([pair async for pair in self._batch(batch)])

    async def _batch(self, batch: Batch) -> AsyncGenerator[tuple[int, Answer], None]:
        tries = itertools.count()
        while batch.left:
            call = batch.begin()
            try:
                async with self._open(call, events=batch.wait) as response:
                    async for chunk in response.aiter_bytes():
                        for pair in batch.feed(chunk):
                            yield pair
                batch.end()
            except SandfleetError as error:
                try:
                    await asyncio.sleep(self._endpoint.pause(call, error, next(tries)) if batch.left else 0)
                except SandfleetError:
                    if batch.untouched():
                        raise
                    for pair in batch.rest(error):
                        yield pair

    async def result(self, id: str) -> Result:
        return await self._send(_calls.result(id, wait=False))

    async def wait(self, id: str) -> Result:
        return await self._send(_calls.result(id, wait=True))

    async def cancel(self, id: str) -> Result:
        return await self._send(_calls.cancel(id))

    async def fleet(self) -> _options.Json:
        return await self._send(_calls.fleet())

    async def executions(self, **wanted: Unpack[ExecutionFilter]) -> ExecutionPage:
        return await self._send(_calls.list_executions(wanted))

    async def execution(self, id: str) -> Execution:
        return await self._send(_calls.get_execution(id))

    async def caller(self) -> Caller:
        return await self._send(_calls.caller())

    async def usage(
        self, *, tenant: str | None = None, since: datetime | str | None = None, until: datetime | str | None = None
    ) -> UsageReport:
        return await self._send(_calls.usage(tenant, since, until))

    async def activity(self, *, window_ms: int | None = None) -> _options.Json:
        return await self._send(_calls.activity(window_ms))

    async def build_log(self, name: str, *, tenant: str | None = None) -> BuildLog:
        return await self._send(_calls.build_log(name, tenant))

    async def cordon(self, worker: str) -> _options.Json:
        return await self._send(_calls.order(worker, "cordon"))

    async def uncordon(self, worker: str) -> _options.Json:
        return await self._send(_calls.order(worker, "uncordon"))

    async def drain(self, worker: str) -> _options.Json:
        return await self._send(_calls.order(worker, "drain"))

    def session(self, **options: Unpack[_options.SessionOptions]) -> _Opening:
        """Start a session: with `async with` to end it on leaving, or with `await` to keep it."""
        return _Opening(self, _calls.create_session(options))

    def attach(self, id: str) -> AsyncSession:
        return AsyncSession(self, id)

    async def sessions(
        self, *, labels: Mapping[str, str] | None = None, tenant: str | None = None
    ) -> list[SessionInfo]:
        return await self._send(_calls.list_sessions(labels, tenant))

    async def snapshots(self, *, tenant: str | None = None) -> list[Snapshot]:
        return await self._send(_calls.list_snapshots(tenant))

    async def snapshot(self, id: str) -> Snapshot:
        return await self._send(_calls.get_snapshot(id))

    async def delete_snapshot(self, id: str) -> None:
        await self._send(_calls.delete_snapshot(id))

    async def create_image(
        self,
        name: str,
        folder: str | os.PathLike[str] | None = None,
        *,
        log: Callable[[str], object] | None = None,
        **options: Unpack[_options.ImageOptions],
    ) -> Image:
        """Cancelling the task stops the build."""
        place = None if folder is None else Path(folder)
        text, path = _folder.dockerfile(place, options.get("dockerfile"))
        request: _options.Json = {**options, "dockerfile": text}
        if place is not None:
            digest = await self._send_folder(place, path, options.get("tier"))
            request["context"] = [*options.get("context", ()), digest]
        call, tries = _calls.create_image(name, request), itertools.count()
        while True:
            reader = _protocol.ImageReader(log)
            try:
                async with self._open(call, events=True) as response:
                    async for chunk in response.aiter_bytes():
                        if image := reader.feed(chunk):
                            return image
                raise _protocol.cut_short()
            except SandfleetError as error:
                if reader.begun:
                    raise
                await asyncio.sleep(self._endpoint.pause(call, error, next(tries)))

    async def _send_folder(self, folder: Path, dockerfile: Path | None, tier: Tier | None) -> str:
        with tempfile.TemporaryFile() as tar:
            digest = await asyncio.to_thread(_folder.pack, folder, dockerfile, tar)
            with suppress(_errors.NotFound):
                return (await self.layer(digest, tier=tier)).digest
            return (await self.put_layer(tar, digest=digest, tier=tier)).digest

    async def images(self, *, tenant: str | None = None) -> list[Image]:
        return await self._send(_calls.list_images(tenant))

    async def image(self, name: str, *, tenant: str | None = None) -> Image:
        return await self._send(_calls.get_image(name, tenant))

    async def delete_image(self, name: str, *, tenant: str | None = None) -> None:
        await self._send(_calls.delete_image(name, tenant))

    async def export_image(
        self, name: str, to: str | os.PathLike[str] | IO[bytes], *, tenant: str | None = None
    ) -> None:
        async with self._open(_calls.export_image(name, tenant)) as response:
            await save(response, to)

    async def layer(self, digest: str, *, tier: Tier | None = None) -> Layer:
        return await self._send(_calls.get_layer(digest, tier))

    async def put_layer(self, tar: _options.Content, *, digest: str | None = None, tier: Tier | None = None) -> Layer:
        return await self._once(_calls.put_layer(digest, tier), pieces(tar))

    @asynccontextmanager
    async def _open(
        self, call: Call[Any], content: object = None, events: bool = False
    ) -> AsyncIterator[httpx.Response]:
        with self._endpoint.link():
            async with self._http.stream(**self._endpoint.request(call, content, events)) as response:
                if not response.is_success:
                    await response.aread()
                    self._endpoint.answer(call, response)
                yield response

    async def _once(self, call: Call[T], content: object = None) -> T:
        async with self._open(call, content) as response:
            await response.aread()
        return self._endpoint.answer(call, response)

    async def _send(self, call: Call[T], tried: int = 0) -> T:
        tries = itertools.count(tried)
        while True:
            try:
                return await self._once(call)
            except SandfleetError as error:
                await asyncio.sleep(self._endpoint.pause(call, error, next(tries)))

    async def _events(self, call: Call[Result], cancels: bool = False) -> AsyncGenerator[Event, None]:
        reader, tries = _protocol.EventReader(), itertools.count()
        try:
            while not reader.finished:
                reader.restart()
                try:
                    async with self._open(call, events=True) as response:
                        async for chunk in response.aiter_bytes():
                            for event in reader.feed(chunk):
                                yield event
                    reader.end()
                except SandfleetError as error:
                    if not reader.finished:
                        await asyncio.sleep(self._endpoint.pause(call, error, next(tries)))
        except (GeneratorExit, asyncio.CancelledError):
            if cancels and not reader.finished and not self._http.is_closed:
                with suppress(SandfleetError):
                    await self.cancel(reader.id or (await self._send(_calls.submit(call))).id)
            raise


class _Opening:
    def __init__(self, client: AsyncClient, call: Call[SessionInfo]) -> None:
        self._client = client
        self._call = call

    def __await__(self) -> Generator[Any, None, AsyncSession]:
        return self.__aenter__().__await__()

    async def __aenter__(self) -> AsyncSession:
        created = await self._client._send(self._call)
        self._session = AsyncSession(self._client, created.id, created)
        return self._session

    async def __aexit__(self, *_: object) -> None:
        await self._session.close()
