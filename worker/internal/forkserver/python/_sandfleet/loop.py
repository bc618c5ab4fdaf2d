"""The event loop of an IPython kernel, which runs while a statement awaits and between cells.

Other statements run outside it, so that they can call `asyncio.run`. They still
find it as the running loop, so that they can call `asyncio.create_task`.
"""

from __future__ import annotations

import asyncio
import contextlib
import contextvars
import select
import sys
from _thread import get_ident
from collections.abc import Awaitable, Iterator
from os import getpid
from types import FrameType

_TO_UNWIND = 0.2
_MACHINERY = ("asyncio.", "_weakrefset", __name__)


class Loop:
    def __init__(self) -> None:
        self._loop = asyncio.new_event_loop()
        self._owner = getpid(), get_ident()
        self.cell_awaits = self._finishing = self._interrupted = False
        asyncio.set_event_loop(self._loop)
        asyncio.get_running_loop = asyncio.events.get_running_loop = self._running

    def _running(self) -> asyncio.AbstractEventLoop:
        """Return the running event loop."""
        if (running := asyncio._get_running_loop()) is not None:
            return running
        # Some libraries refuse to block inside a loop. They see one only in a cell that awaits.
        caller = str(sys._getframe(1).f_globals.get("__name__"))
        if self._owner == (getpid(), get_ident()) and (self.cell_awaits or caller.startswith(("asyncio.", "__main__"))):
            return self._open()
        raise RuntimeError("no running event loop")

    def _open(self) -> asyncio.AbstractEventLoop:
        if self._loop.is_closed():
            self._loop = asyncio.new_event_loop()
        return self._loop

    def make_current(self) -> None:
        """Give `get_event_loop` a loop, since `asyncio.run` leaves it none."""
        try:
            if not asyncio.get_event_loop().is_closed():
                return
        except RuntimeError:
            pass
        if self._owner == (getpid(), get_ident()):
            asyncio.set_event_loop(self._open())

    @contextlib.contextmanager
    def cell(self) -> Iterator[None]:
        """Cancel the tasks that a cell started, if it is interrupted."""
        self.cell_awaits, before = False, asyncio.all_tasks(self._loop)
        try:
            yield
        except KeyboardInterrupt:
            started = asyncio.all_tasks(self._loop) - before
            for task in started:
                task.cancel()
            if started and not self._loop.is_closed():
                self._loop.run_until_complete(asyncio.wait(started, timeout=_TO_UNWIND))
            raise

    def finish(self, statement: Awaitable[object]) -> None:
        """Run a statement that awaits. The context variables that it sets stay set."""

        async def run() -> contextvars.Context:
            await statement
            return contextvars.copy_context()

        try:
            self._finishing = True
            context = self._open().run_until_complete(run())
        finally:
            self._finishing = False
            self._raise_interrupt()
        for variable, value in context.items():
            variable.set(value)

    def takes_interrupt(self, frame: FrameType | None) -> bool:
        """Keep an interrupt for the loop's next turn if it fell inside asyncio, where it could end the wrong task."""
        if not (self._finishing and frame and str(frame.f_globals.get("__name__")).startswith(_MACHINERY)):
            return False
        self._interrupted = True
        self._loop.call_soon_threadsafe(self._raise_interrupt)
        return True

    def _raise_interrupt(self) -> None:
        if self._interrupted:
            self._interrupted = False
            raise KeyboardInterrupt

    def run_until_readable(self, fd: int) -> None:
        waiting = select.poll()
        waiting.register(fd, select.POLLIN)
        while not waiting.poll(0):  # a task may stop the loop too
            loop = self._open()
            loop.add_reader(fd, loop.stop)
            try:
                with contextlib.suppress(SystemExit, KeyboardInterrupt):  # these end their task, which keeps them
                    loop.run_forever()
            finally:
                loop.remove_reader(fd)
