from __future__ import annotations

from contextlib import suppress
from typing import TYPE_CHECKING

from .._errors import NotFound, SessionLost
from .._session_calls import ConnectionCalls

if TYPE_CHECKING:
    from .client import Client


class Connection:
    """TCP to a server in a session. It ends after 60 s without a call, and when the session pauses or moves.

    One thread may send while another receives.
    """

    def __init__(self, client: Client, calls: ConnectionCalls) -> None:
        self._client = client
        self._calls = calls

    def __enter__(self) -> Connection:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """End the connection, unless it has ended already."""
        with suppress(NotFound, SessionLost):
            self._client._send(self._calls.delete())

    def send(self, data: str | bytes = b"", *, close: bool = False) -> None:
        """Send all of `data`. `close` then tells the server that no more follows."""
        for call in self._calls.send(data, close):
            self._client._send(call)

    def receive(self) -> bytes:
        """Wait for the server's next bytes. There are none once it has closed its direction."""
        while not self._calls.ended:
            if data := self._client._send(self._calls.receive()):
                return data
        return b""
