from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from .._results import CommandOutput, Exit
from .._session_calls import LONGEST_WAIT_MS, CommandCalls

if TYPE_CHECKING:
    from .client import Client


class Command:
    """A process in a session. It outlives this client, and any other can take it up by its `pid`."""

    def __init__(self, client: Client, pid: int, calls: CommandCalls) -> None:
        self.pid = pid
        self._client = client
        self._calls = calls

    def read(self, after: str | None = None, *, wait_ms: int = 0) -> CommandOutput:
        """Return the first part of the output, or the one `after` another's `next`."""
        return self._client._send(self._calls.read(after, wait_ms))

    def follow(self, after: str | None = None) -> Iterator[CommandOutput]:
        """Yield the parts as they come, until the one with `exit`. Leaving early lets the command go on."""
        while True:
            part = self.read(after, wait_ms=LONGEST_WAIT_MS)
            if part.events or part.missed or part.exit:
                yield part
            if part.exit:
                return
            after = part.next

    def wait(self) -> Exit:
        """Return how the command ended. Its latest output stays for `follow` to replay."""
        part = self.read(wait_ms=LONGEST_WAIT_MS)
        while not part.exit:
            part = self.read(part.next, wait_ms=LONGEST_WAIT_MS)
        return part.exit

    def input(self, data: str | bytes = b"", *, close: bool = False) -> None:
        """Write to a command that has a `terminal` or `open_stdin`. `close` then ends its input."""
        for call in self._calls.input(data, close):
            self._client._send(call)

    def signal(self, name: str) -> None:
        """Send a signal, such as "SIGTERM", to the command's process group."""
        self._client._send(self._calls.signal(name))

    def resize(self, rows: int, cols: int) -> None:
        """Change the size of the command's terminal."""
        self._client._send(self._calls.resize(rows, cols))
