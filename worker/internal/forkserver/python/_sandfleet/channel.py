"""The sockets over which the agent directs the server or a template.

A message is one packet of words, with descriptors attached. The agent's side
is in channel.go.
"""

from __future__ import annotations

import _socket
import os
import struct
from collections.abc import Sequence

_MOST_FDS = 16
_ROOM = _socket.CMSG_SPACE(4 * _MOST_FDS)


class Channel:
    def __init__(self, fd: int) -> None:
        self.fd = fd
        self._socket = _socket.socket(fileno=fd)
        self._socket.setblocking(True)

    def receive(self) -> tuple[list[bytes], tuple[int, ...]]:
        """Return the next message, or exit if the agent has gone."""
        try:
            packet, extras, _, _ = self._socket.recvmsg(256, _ROOM, _socket.MSG_CMSG_CLOEXEC)
        except ConnectionError:
            os._exit(0)
        if not packet:
            os._exit(0)
        rights = extras[0][2] if extras else b""
        return packet.split(), struct.unpack(f"{len(rights) // 4}i", rights)

    def send(self, packet: bytes, fds: Sequence[int] = ()) -> None:
        rights = [(_socket.SOL_SOCKET, _socket.SCM_RIGHTS, struct.pack(f"{len(fds)}i", *fds))] if fds else []
        try:
            self._socket.sendmsg([packet], rights)
        except ConnectionError:
            os._exit(0)

    def refuse(self, call: bytes, error: OSError) -> None:
        self.send(b"%s failed %s" % (call, str(error).encode()[:200]))

    def close(self) -> None:
        self._socket.close()

    def forget(self) -> None:
        """Let go of the descriptor without closing it, since its number may be another's by now."""
        self._socket.detach()


def close_all(fds: Sequence[int]) -> None:
    for fd in fds:
        os.close(fd)
