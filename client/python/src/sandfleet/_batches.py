"""Many jobs in one call, over all of its tries. It does no I/O."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable, Mapping
from typing import Any, TypeVar, Union

from . import _calls
from ._calls import Call
from ._decode import decode
from ._errors import QueueFull, SandfleetError, Unavailable, refusal
from ._options import Job, Json
from ._protocol import cut_short, event_bodies
from ._results import Result

Answer = Union[Result, SandfleetError]
Failure = TypeVar("Failure", bound=Exception)


class Batch:
    """Each try sends the jobs that are `left`. `named` has errors name the index of their job."""

    def __init__(self, jobs: Mapping[int, Call[Result]], concurrency: int | None, wait: bool, named: bool) -> None:
        self.left = dict(jobs)
        self.wait = wait
        self.size = len(jobs)
        self._concurrency = concurrency
        self._named = named
        self._sent: list[int] = []
        self._pending = bytearray()
        # The errors of this try that another may mend.
        self._passing: dict[int, SandfleetError] = {}

    def begin(self) -> Call[Json]:
        """Begin a try."""
        self._sent, self._passing, self._pending = list(self.left), {}, bytearray()
        jobs = list(self.left.values())
        bound = b"" if self._concurrency is None else b'"concurrency":%d,' % min(self._concurrency, len(jobs))
        body = b'{%b"executions":[%b]}' % (bound, b",".join(job.body or b"" for job in jobs))
        path = "/v1/batches" if self.wait else "/v1/batches?wait=false"
        return Call("POST", path, dict, body, all(job.repeatable for job in jobs), jobs[0].traceparent)

    def feed(self, chunk: bytes) -> list[tuple[int, Answer]]:
        """Return the final answers that a piece of the response completes."""
        if self.wait:
            events = event_bodies(self._pending, chunk)
            return self._answers((event["index"], event.get("result", event)) for event in events)
        self._pending += chunk
        if not self._pending[-16:].rstrip().endswith(b"]}"):
            return []
        try:
            results = json.loads(self._pending)["results"]
        except ValueError:  # The piece only looked like the last.
            return []
        self._pending.clear()
        return self._answers(enumerate(results))

    def end(self) -> None:
        """End a try, and raise the reason for another if jobs are left."""
        if len(self._passing) < len(self.left):
            raise cut_short()
        if self._passing:
            raise next(iter(self._passing.values()))

    def rest(self, error: Failure) -> list[tuple[int, SandfleetError | Failure]]:
        """Give up after an error, and return the answers for the jobs that are left."""
        left, self.left = self.left, {}
        return [(index, self._passing.get(index, error)) for index in left]

    def untouched(self) -> bool:
        """Whether the fleet has said nothing of any single job."""
        return len(self.left) == self.size and not self._passing

    def _answers(self, entries: Iterable[tuple[int, Json]]) -> list[tuple[int, Answer]]:
        # All are read before any counts as answered, since the reading may raise.
        read = [(self._sent[place], entry) for place, entry in entries]
        answers = [(i, self._error(i, entry) if "error" in entry else decode(Result, entry)) for i, entry in read]
        final: list[tuple[int, Answer]] = []
        for index, answer in answers:
            if isinstance(answer, (QueueFull, Unavailable)):
                self._passing[index] = answer
            else:
                del self.left[index]
                final.append((index, answer))
        return final

    def _error(self, index: int, entry: Json) -> SandfleetError:
        place = r"executions\[\d+\]"
        pattern, name = (f"^{place}", f"executions[{index}]") if self._named else (rf"^{place}(: |\.|$)", "")
        said = {key: re.sub(pattern, name, entry["error"].get(key, "")) or None for key in ("message", "field")}
        error = refusal(
            {**entry["error"], **said}, 1 if entry["error"]["code"] in ("queue_full", "unavailable") else None
        )
        error.id = entry.get("id")
        return error


def batch(
    items: Iterable[str | Job], shared: Mapping[str, Any], concurrency: int | None, wait: bool, keyed: bool
) -> Batch:
    """Return the batch of a client's method. The shared `idempotency_key` is that of the whole."""
    key, calls = shared.get("idempotency_key"), {}
    for index, job in enumerate(_calls.jobs(items, {**shared, "idempotency_key": None}, concurrency)):
        job["idempotency_key"] = job["idempotency_key"] or key and f"{key}/{index}"
        calls[index] = _calls.run(None, job, keyed)
    return Batch(calls, concurrency, wait, named=True)


def in_order(answers: Iterable[tuple[int, Answer]]) -> list[Answer]:
    return [answer for _, answer in sorted(answers, key=lambda pair: pair[0])]
