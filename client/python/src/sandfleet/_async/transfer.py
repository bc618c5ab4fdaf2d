"""Moves local files to and from calls, off the event loop."""

from __future__ import annotations

import asyncio
import os
from collections.abc import AsyncIterator
from typing import IO

import httpx

from .. import _options, _protocol


async def pieces(content: _options.Content) -> AsyncIterator[bytes]:
    source = _options.chunks(content)
    while piece := await asyncio.to_thread(next, source, b""):
        yield piece


async def save(response: httpx.Response, to: str | os.PathLike[str] | IO[bytes]) -> None:
    with _protocol.destination(to) as file:
        async for chunk in response.aiter_bytes():
            await asyncio.to_thread(file.write, chunk)
