from __future__ import annotations

import itertools
import os
import ssl
import tempfile
import time
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from contextvars import copy_context
from datetime import datetime
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any, Literal, TypeVar, overload

import httpx

from .. import _batches, _calls, _folder
from .._batches import Answer, Batch
from .._calls import Call
from .._descriptions import Image, Layer, SessionInfo, Snapshot
from .._errors import NotFound, SandfleetError
from .._fleet import BuildLog, Caller, Execution, ExecutionFilter, ExecutionPage, UsageReport
from .._map import Item, Plan, passing
from .._options import Content, ImageOptions, Job, JobOptions, Json, SessionOptions, Tier, chunks
from .._protocol import Endpoint, EventReader, ImageReader, cut_short, destination
from .._results import Event, Result
from .session import Session

if TYPE_CHECKING:
    from typing_extensions import Unpack

T = TypeVar("T")


class Client:
    """A connection to a fleet, which threads may share.

    `url` defaults to $SANDFLEET_URL, else the address of `sandfleet dev`, and `api_key` to $SANDFLEET_API_KEY.
    A call is repeated up to `retries` times while the fleet is out of reach, full or unavailable, and no
    retry runs a program, forks, snapshots or builds twice. `verify` is for a private certificate authority.
    """

    def __init__(
        self,
        url: str | None = None,
        api_key: str | None = None,
        *,
        retries: int = 4,
        verify: ssl.SSLContext | None = None,
    ) -> None:
        self._endpoint = Endpoint(url, api_key, retries, verify)
        self._http = httpx.Client(**self._endpoint.settings)

    def __enter__(self) -> Client:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Release the connections. Jobs and sessions go on."""
        self._http.close()

    def run(self, code: str | None = None, **options: Unpack[JobOptions]) -> Result:
        """Run `code`, or a `command` in its place, and return the result. With `cases`, run it once for each."""
        return self._send(_calls.run(code, options, self._endpoint.retries > 0))

    def submit(self, code: str | None = None, **options: Unpack[JobOptions]) -> Result:
        """Queue a program. The result holds the id to `wait` for."""
        return self._send(_calls.submit(_calls.run(code, options, self._endpoint.retries > 0)))

    def stream(self, code: str | None = None, **options: Unpack[JobOptions]) -> Generator[Event, None, None]:
        """Run a program, yielding its output as it happens and then its result. Leaving early cancels it."""
        call, reader = _calls.run(code, options, keyed=True), EventReader()
        try:
            yield from self._events(call, reader)
        except (GeneratorExit, KeyboardInterrupt):
            if not reader.finished and not self._http.is_closed:
                with suppress(SandfleetError):  # The key of a job that was silent leads to its id.
                    self.cancel(reader.id or self._send(_calls.submit(call)).id)
            raise

    @overload
    def map(
        self, jobs: Iterable[str | Job], *, concurrency: int = 16, **options: Unpack[JobOptions]
    ) -> list[Result]: ...
    @overload
    def map(
        self,
        jobs: Iterable[str | Job],
        *,
        concurrency: int = 16,
        return_errors: Literal[True],
        **options: Unpack[JobOptions],
    ) -> list[Result | SandfleetError]: ...
    def map(
        self, jobs: Iterable[str | Job], *, concurrency: int = 16, return_errors: bool = False, **options: Any
    ) -> Any:
        """Run many programs at once, and return their results in order. They travel in batches if the fleet has those.

        A refusal is raised, or with `return_errors` takes the place of its result.
        """
        work = _calls.jobs(jobs, options, concurrency)
        answers: list[Future[Result | SandfleetError]] = [Future() for _ in work]

        def settle(index: int, answer: Result | Exception) -> None:
            if isinstance(answer, Result) or return_errors and isinstance(answer, SandfleetError):
                answers[index].set_result(answer)
            else:
                answers[index].set_exception(answer)

        def lane() -> None:
            while items := plan.part():
                self._map_part(plan, items, 1)

        def start() -> None:
            if items := plan.whole():
                self._map_part(plan, items, concurrency)
            for _ in range(plan.lanes()):
                pool.submit(copy_context().run, lane)

        plan, pool = Plan(work, concurrency, self._endpoint.retries > 0, settle), ThreadPoolExecutor(concurrency)
        try:
            pool.submit(copy_context().run, start)
            return [answer.result() for answer in answers]
        finally:
            plan.stopped = True
            pool.shutdown(wait=False, cancel_futures=True)

    def _map_part(self, plan: Plan, items: list[Item], concurrency: int) -> None:
        batch = plan.batch(items, concurrency)
        try:
            if len(items) == 1:
                plan.settle(items[0].index, self._send(items[0].call, items[0].tries))
                return
            call = batch.begin()
            try:
                with self._open(call, events=True) as response:
                    for chunk in response.iter_bytes():
                        for index, answer in batch.feed(chunk):
                            plan.settle(index, answer)
                        if plan.stopped:
                            return
                batch.end()
            except SandfleetError as error:
                if batch.left and passing(error):
                    time.sleep(self._endpoint.pause(call, error, 0))
                plan.take_back(items, batch, error, whole=concurrency > 1)
        except Exception as error:
            plan.fail(batch, error)

    def run_batch(
        self, jobs: Iterable[str | Job], *, concurrency: int | None = None, **options: Unpack[JobOptions]
    ) -> list[Answer]:
        """Run many programs in one call, and return their results in order.

        An invalid job raises, and none runs. Any other refusal takes the place of its job's result. Without a
        `concurrency` all are queued at once. An `idempotency_key` among the options is that of the whole.
        """
        return _batches.in_order(self.stream_batch(jobs, concurrency=concurrency, **options))

    def stream_batch(
        self, jobs: Iterable[str | Job], *, concurrency: int | None = None, **options: Unpack[JobOptions]
    ) -> Generator[tuple[int, Answer], None, None]:
        """Yield the index and the answer of each job as it ends. If you leave early, only queued jobs go on."""
        return self._batch(_batches.batch(jobs, options, concurrency, wait=True, keyed=self._endpoint.retries > 0))

    def submit_batch(self, jobs: Iterable[str | Job], **options: Unpack[JobOptions]) -> list[Answer]:
        """Queue many programs in one call. Each result holds the id to `wait` for."""
        batch = _batches.batch(jobs, options, None, wait=False, keyed=self._endpoint.retries > 0)
        return _batches.in_order(self._batch(batch))

    def _batch(self, batch: Batch) -> Generator[tuple[int, Answer], None, None]:
        tries = itertools.count()
        while batch.left:
            call = batch.begin()
            try:
                with self._open(call, events=batch.wait) as response:
                    for chunk in response.iter_bytes():
                        yield from batch.feed(chunk)
                batch.end()
            except SandfleetError as error:
                try:
                    time.sleep(self._endpoint.pause(call, error, next(tries)) if batch.left else 0)
                except SandfleetError:
                    if batch.untouched():
                        raise
                    yield from batch.rest(error)

    def result(self, id: str) -> Result:
        """Return an execution's result, or its status if it has not ended."""
        return self._send(_calls.result(id, wait=False))

    def wait(self, id: str) -> Result:
        """Return an execution's result once it has ended."""
        return self._send(_calls.result(id, wait=True))

    def cancel(self, id: str) -> Result:
        """End a job or a cell, and return its result."""
        return self._send(_calls.cancel(id))

    def fleet(self) -> Json:
        """Describe the fleet's workers and queues."""
        return self._send(_calls.fleet())

    def executions(self, **wanted: Unpack[ExecutionFilter]) -> ExecutionPage:
        """Return a page of jobs and cells, newest first: the tenant's own, or for an operator everyone's."""
        return self._send(_calls.list_executions(wanted))

    def execution(self, id: str) -> Execution:
        """Describe a job or a cell, and what it ran. `result` has its output."""
        return self._send(_calls.get_execution(id))

    def caller(self) -> Caller:
        """Say whose key this is, and what the policy allows."""
        return self._send(_calls.caller())

    def usage(
        self, *, tenant: str | None = None, since: datetime | str | None = None, until: datetime | str | None = None
    ) -> UsageReport:
        """Say what tenants used over whole days of UTC, by default the last 30, and what they hold now."""
        return self._send(_calls.usage(tenant, since, until))

    def activity(self, *, window_ms: int | None = None) -> Json:
        """Return the fleet's recent throughput, latency and backlog."""
        return self._send(_calls.activity(window_ms))

    def build_log(self, name: str, *, tenant: str | None = None) -> BuildLog:
        """Return the log of the latest build of an image's name, which may have failed."""
        return self._send(_calls.build_log(name, tenant))

    def cordon(self, worker: str) -> Json:
        """Have a worker take no new job or session. Like `uncordon` and `drain`, it is for operators."""
        return self._send(_calls.order(worker, "cordon"))

    def uncordon(self, worker: str) -> Json:
        """Have a worker take work again."""
        return self._send(_calls.order(worker, "uncordon"))

    def drain(self, worker: str) -> Json:
        """Cordon a worker and have its sessions move. `fleet` shows it as draining until it is empty."""
        return self._send(_calls.order(worker, "drain"))

    def session(self, **options: Unpack[SessionOptions]) -> Session:
        """Start a sandbox that keeps variables and files. Leaving its `with` block ends it."""
        created = self._send(_calls.create_session(options))
        return Session(self, created.id, created)

    def attach(self, id: str) -> Session:
        """Return an existing session, without asking the fleet about it."""
        return Session(self, id)

    def sessions(self, *, labels: Mapping[str, str] | None = None, tenant: str | None = None) -> list[SessionInfo]:
        """List the tenant's sessions, running and paused, or those that have all of the `labels`."""
        return self._send(_calls.list_sessions(labels, tenant))

    def snapshots(self, *, tenant: str | None = None) -> list[Snapshot]:
        """List the tenant's snapshots, oldest first."""
        return self._send(_calls.list_snapshots(tenant))

    def snapshot(self, id: str) -> Snapshot:
        """Describe a snapshot."""
        return self._send(_calls.get_snapshot(id))

    def delete_snapshot(self, id: str) -> None:
        """Delete a snapshot. Sessions that started from it go on."""
        self._send(_calls.delete_snapshot(id))

    def create_image(
        self,
        name: str,
        folder: str | os.PathLike[str] | None = None,
        *,
        log: Callable[[str], object] | None = None,
        **options: Unpack[ImageOptions],
    ) -> Image:
        """Build a `folder` or a `dockerfile`, or give the name to a `snapshot`, an `image` or a `registry`'s image.

        A folder is sent less what its .dockerignore names, unless the fleet has it. `log` gets the
        build's output as it comes. A step that fails raises BuildFailed, and Ctrl-C stops the build.
        """
        place = None if folder is None else Path(folder)
        text, path = _folder.dockerfile(place, options.get("dockerfile"))
        request: Json = {**options, "dockerfile": text}
        if place is not None:
            request["context"] = [*options.get("context", ()), self._send_folder(place, path, options.get("tier"))]
        call, tries = _calls.create_image(name, request), itertools.count()
        while True:
            reader = ImageReader(log)
            try:
                with self._open(call, events=True) as response:
                    for chunk in response.iter_bytes():
                        if image := reader.feed(chunk):
                            return image
                raise cut_short()
            except SandfleetError as error:
                if reader.begun:
                    raise
                time.sleep(self._endpoint.pause(call, error, next(tries)))

    def _send_folder(self, folder: Path, dockerfile: Path | None, tier: Tier | None) -> str:
        with tempfile.TemporaryFile() as tar:
            digest = _folder.pack(folder, dockerfile, tar)
            with suppress(NotFound):
                return self.layer(digest, tier=tier).digest
            return self.put_layer(tar, digest=digest, tier=tier).digest

    def images(self, *, tenant: str | None = None) -> list[Image]:
        """List the images that the tenant may run, by name."""
        return self._send(_calls.list_images(tenant))

    def image(self, name: str, *, tenant: str | None = None) -> Image:
        """Describe what a name stands for now."""
        return self._send(_calls.get_image(name, tenant))

    def delete_image(self, name: str, *, tenant: str | None = None) -> None:
        """Delete a name. Accepted jobs, sessions and snapshots keep their image."""
        self._send(_calls.delete_image(name, tenant))

    def export_image(self, name: str, to: str | os.PathLike[str] | IO[bytes], *, tenant: str | None = None) -> None:
        """Stream an image, as an OCI archive, to a local path or an open file."""
        with self._open(_calls.export_image(name, tenant)) as response, destination(to) as file:
            file.writelines(response.iter_bytes())

    def layer(self, digest: str, *, tier: Tier | None = None) -> Layer:
        """Describe an uploaded layer, or raise NotFound."""
        return self._send(_calls.get_layer(digest, tier))

    def put_layer(self, tar: Content, *, digest: str | None = None, tier: Tier | None = None) -> Layer:
        """Stream an uncompressed tar, for a `config` or a `context` to use within an hour."""
        with closing(chunks(tar)) as pieces:
            return self._once(_calls.put_layer(digest, tier), pieces)

    @contextmanager
    def _open(self, call: Call[Any], content: object = None, events: bool = False) -> Iterator[httpx.Response]:
        with self._endpoint.link(), self._http.stream(**self._endpoint.request(call, content, events)) as response:
            if not response.is_success:
                response.read()
                self._endpoint.answer(call, response)
            yield response

    def _once(self, call: Call[T], content: object = None) -> T:
        with self._open(call, content) as response:
            response.read()
        return self._endpoint.answer(call, response)

    def _send(self, call: Call[T], tried: int = 0) -> T:
        tries = itertools.count(tried)
        while True:
            try:
                return self._once(call)
            except SandfleetError as error:
                time.sleep(self._endpoint.pause(call, error, next(tries)))

    def _events(self, call: Call[Result], reader: EventReader) -> Generator[Event, None, None]:
        tries = itertools.count()
        while not reader.finished:
            reader.restart()
            try:
                with self._open(call, events=True) as response:
                    for chunk in response.iter_bytes():
                        yield from reader.feed(chunk)
                reader.end()
            except SandfleetError as error:
                if not reader.finished:
                    time.sleep(self._endpoint.pause(call, error, next(tries)))
