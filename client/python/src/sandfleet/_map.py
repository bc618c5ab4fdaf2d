"""How `map` deals its jobs out to calls. It does no I/O but to read their files."""

from __future__ import annotations

import threading
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass

from . import _calls
from ._batches import Batch
from ._calls import Call
from ._errors import ConnectionFailed, NotFound, QueueFull, SandfleetError, Unavailable
from ._options import Json
from ._results import Result

# A batch stays in its dispatcher's memory until its last job is queued, so these are small.
_WHOLE_BYTES = 1_000_000
_PART_BYTES = 48 << 10


@dataclass
class Item:
    index: int
    call: Call[Result]
    # How often it has been sent to no avail.
    tries: int = 0

    @property
    def size(self) -> int:
        return len(self.call.body or b"") + 1


class Plan:
    """Jobs that fit one call go as one batch, which the fleet holds to the concurrency.

    Otherwise that many lanes each take a part, whose jobs run one after another. Parts shrink towards the end, so
    that no lane is left with a queue while others idle. A job that a batch did not answer is sent again alone.
    `settle` gets each job's result or exception. Threads may share a plan.
    """

    def __init__(
        self, jobs: list[Json], concurrency: int, keyed: bool, settle: Callable[[int, Result | Exception], None]
    ) -> None:
        self.settle = settle
        self.stopped = False
        self._concurrency = concurrency
        self._keyed = keyed
        self._lock = threading.Lock()
        self._unread = deque(enumerate(jobs))
        self._ready: deque[Item] = deque()
        self._alone: deque[Item] = deque()
        self._batching = True

    def whole(self) -> list[Item]:
        """Take all of the jobs if they make one batch, and else none."""
        items = self._take(len(self._unread), _WHOLE_BYTES)
        if len(items) > 1 and not self._ready and not self._unread:
            return items
        self._ready.extendleft(reversed(items))
        return []

    def lanes(self) -> int:
        return min(self._concurrency, self._left())

    def part(self) -> list[Item]:
        """Take a lane's next jobs. There are none once it has no more to do."""
        with self._lock:
            if self.stopped:
                return []
            if self._alone:
                return [self._alone.popleft()]
            return self._take(self._left() // (4 * self._concurrency) if self._batching else 1, _PART_BYTES)

    def batch(self, items: list[Item], concurrency: int) -> Batch:
        return Batch({item.index: item.call for item in items}, concurrency, wait=True, named=False)

    def take_back(self, items: list[Item], batch: Batch, error: SandfleetError, whole: bool) -> None:
        """Take back what a batch has left, to find out which job was at fault or to try it again."""
        left = [item for item in items if item.index in batch.left]
        with self._lock:
            self._batching = self._batching and not isinstance(error, NotFound)  # A release that has no batches.
            for item in left:
                item.tries = int(passing(error))
            (self._ready if whole and not passing(error) else self._alone).extend(left)

    def fail(self, batch: Batch, error: Exception) -> None:
        """Give up on the jobs that a batch has left."""
        for index, answer in batch.rest(error):
            self.settle(index, answer)

    def _left(self) -> int:
        return len(self._unread) + len(self._ready) + len(self._alone)

    def _take(self, count: int, room: int) -> list[Item]:
        items: list[Item] = []
        while len(items) < max(count, 1) and room > 0 and (item := self._next()):
            room -= item.size
            if items and (room < 0 or item.call.traceparent != items[0].call.traceparent):
                self._ready.appendleft(item)
                break
            items.append(item)
        return items

    def _next(self) -> Item | None:
        if self._ready:
            return self._ready.popleft()
        while self._unread:
            index, job = self._unread.popleft()
            try:
                return Item(index, _calls.run(None, job, self._keyed))
            except Exception as error:
                self.settle(index, error)
        return None


def passing(error: SandfleetError) -> bool:
    """Whether the error is one to wait out. After any other refusal of a whole batch, none of it has run."""
    return isinstance(error, (QueueFull, Unavailable, ConnectionFailed))
