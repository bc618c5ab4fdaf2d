"""Runs one of Inspect's commands. It is not a cell, whose input, output and time have the tenant's bounds."""

from __future__ import annotations

import asyncio
import shlex
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field
from uuid import uuid4

import anyio
from inspect_ai.util import SandboxTimeoutError

from .._async.command import AsyncCommand
from .._async.session import AsyncSession
from .._errors import Conflict, InvalidRequest, NotFound, SandfleetError
from .._results import Exit
from ._accounts import Account

# The fleet takes 1 MiB of arguments and variables together.
_LONG_COMMAND_BYTES = 512 << 10
_CLEANUP_SECONDS = 30
# Linux's, by number from 1. This program may run on another system.
_SIGNALS = (
    "HUP INT QUIT ILL TRAP ABRT BUS FPE KILL USR1 SEGV USR2 PIPE ALRM TERM STKFLT CHLD CONT STOP TSTP TTIN TTOU URG "
    "XCPU XFSZ VTALRM PROF WINCH IO PWR SYS"
)
_NUMBERS = {"SIG" + name: number for number, name in enumerate(_SIGNALS.split(), 1)}


@dataclass
class Finished:
    """A shell's exit code, and the end of each output. `cut` says that a start is missing."""

    code: int = 0
    stdout: bytearray = field(default_factory=bytearray)
    stderr: bytearray = field(default_factory=bytearray)
    cut: bool = False


async def run(
    session: AsyncSession,
    account: Account,
    words: list[str],
    *,
    cwd: str,
    keep_bytes: int,
    env: dict[str, str] | None = None,
    stdin: str | bytes | None = None,
    timeout: float | None = None,
) -> Finished:
    finished = Finished()
    async with _fitting(session, account, account.switch + words) as fitted:
        variables = {**account.env, **(env or {})}
        try:
            with anyio.CancelScope(shield=True):  # A command whose start is abandoned could not be killed.
                command = await session.start(fitted, cwd=cwd, env=variables, user=account.user, open_stdin=bool(stdin))
        except (NotFound, InvalidRequest) as refusal:  # Such as a missing folder, or a model's NUL.
            await session.info()
            return Finished(code=127, stderr=bytearray(str(refusal).encode()))
        try:
            with anyio.move_on_after(timeout):
                await _exchange(command, stdin, finished, keep_bytes)
                return finished
            output = (finished.stdout + finished.stderr).decode(errors="replace")
            raise SandboxTimeoutError(f"the command was killed after {timeout} s", output, reason="command")
        except BaseException:
            with anyio.move_on_after(_CLEANUP_SECONDS, shield=True), suppress(SandfleetError):
                await command.signal("SIGKILL")
            raise


@asynccontextmanager
async def _fitting(session: AsyncSession, account: Account, words: list[str]) -> AsyncIterator[list[str]]:
    """Yield the words, or if they are too long those that run them from a file."""
    if sum(len(word.encode()) + 1 for word in words) < _LONG_COMMAND_BYTES:
        yield words
        return
    script = f"/tmp/.inspect-{uuid4().hex}"
    await session.upload(script, "exec " + shlex.join(words), user=account.user, mode=0o600)
    try:
        yield ["/bin/sh", script]
    finally:
        with anyio.move_on_after(_CLEANUP_SECONDS, shield=True), suppress(SandfleetError):
            await session.remove(script, user=account.user)


async def _exchange(command: AsyncCommand, stdin: str | bytes | None, finished: Finished, keep_bytes: int) -> None:
    """Write and read at once, since a command may print before it has read all."""
    tasks = [asyncio.create_task(_read(command, finished, keep_bytes))]
    if stdin:
        tasks.append(asyncio.create_task(_write(command, stdin)))
    try:
        for task in asyncio.as_completed(tasks):
            await task
            if tasks[0].done():
                return tasks[0].result()
    finally:
        for started in tasks:
            started.cancel()


async def _write(command: AsyncCommand, stdin: str | bytes) -> None:
    with suppress(Conflict, NotFound):  # It need not read all of its input.
        await command.input(stdin, close=True)


async def _read(command: AsyncCommand, finished: Finished, keep_bytes: int) -> None:
    async for part in command.follow():
        if part.missed:
            finished.stdout, finished.stderr, finished.cut = bytearray(), bytearray(), True
        for event in part.events:
            kept = finished.stdout if event.type == "stdout" else finished.stderr
            kept += event.data
            finished.cut |= len(kept) > keep_bytes
            del kept[:-keep_bytes]
        if part.exit:
            finished.code = _code(part.exit)


def _code(exit: Exit) -> int:
    return 128 + _NUMBERS.get(exit.signal or "", 0) if exit.exit_code is None else exit.exit_code
