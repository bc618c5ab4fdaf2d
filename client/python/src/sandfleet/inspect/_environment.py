"""Gives each sample a session."""

from __future__ import annotations

import errno
import posixpath
import shlex
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from pathlib import Path
from typing import Any, Literal, overload

import anyio
from inspect_ai.util import (
    ExecResult,
    SandboxConnection,
    SandboxEnvironment,
    SandboxEnvironmentConfigType,
    SandboxEnvironmentLimits,
    SandboxUnavailableError,
    SandboxUserUnsupportedError,
    sandboxenv,
)

from .._async.client import AsyncClient
from .._async.session import AsyncSession
from .._errors import BuildFailed, ConnectionFailed, Forbidden, NotFound, SessionLost, Unavailable
from .._options import Json
from . import _accounts, _config, _exec, _files
from ._config import SandfleetConfig

_LABELS = {"inspect": "sample"}


@sandboxenv(name="sandfleet")
class SandfleetEnvironment(SandboxEnvironment):
    """A sample's sandbox, on the fleet at $SANDFLEET_URL. A solver can snapshot or fork its `session`."""

    def __init__(self, client: AsyncClient, session: AsyncSession, folder: str, user: str) -> None:
        super().__init__()
        self.session = session
        self._client = client
        self._folder = folder
        self._user = user

    @classmethod
    def config_files(cls) -> list[str]:
        return ["Dockerfile"]

    @classmethod
    def config_deserialize(cls, config: dict[str, Any]) -> SandfleetConfig:
        return SandfleetConfig(**config)

    @classmethod
    async def task_init(cls, task_name: str, config: SandboxEnvironmentConfigType | None) -> None:
        wanted = _config.resolve(config)
        if wanted.dockerfile and (name := _config.image_name(wanted)):
            path = Path(wanted.dockerfile)
            options: Json = {"dockerfile": path, "tier": wanted.tier, "network": wanted.network}
            async with AsyncClient() as client:
                try:
                    await client.create_image(name, path.parent, **options)
                except BuildFailed as failure:
                    raise RuntimeError(f"{path}: {failure}\n{failure.output or ''}") from failure

    @classmethod
    async def sample_init(
        cls, task_name: str, config: SandboxEnvironmentConfigType | None, metadata: dict[str, str]
    ) -> dict[str, SandboxEnvironment]:
        wanted = _config.resolve(config)
        with anyio.CancelScope(shield=True):  # Inspect cleans up only what this returns.
            async with AsyncExitStack() as undo:
                client = await undo.enter_async_context(AsyncClient())
                opening = client.session(
                    **_config.session_options(wanted), labels=_LABELS, metadata={"task": task_name}
                )
                session = await undo.enter_async_context(opening)
                folder = (await session.run(command=["/bin/sh", "-c", "pwd"])).stdout.removesuffix("\n")
                if not folder:
                    raise SandboxUnavailableError("the image cannot run /bin/sh, which Inspect needs")
                environment = cls(client, session, folder, _config.default_user(wanted))
                undo.pop_all()
        return {"default": environment}

    @classmethod
    async def sample_cleanup(
        cls,
        task_name: str,
        config: SandboxEnvironmentConfigType | None,
        environments: dict[str, SandboxEnvironment],
        interrupted: bool,
    ) -> None:
        with anyio.CancelScope(shield=True):
            for environment in environments.values():
                own = environment.as_type(cls)
                async with own._client:
                    await own.session.close()

    @classmethod
    async def cli_cleanup(cls, id: str | None) -> None:
        async with AsyncClient() as client:
            for left in [id] if id else [info.id for info in await client.sessions(labels=_LABELS)]:
                await client.attach(left).close()

    async def connection(self, *, user: str | None = None) -> SandboxConnection:
        async with self._acting_as(user) as account:
            words = ["sandfleet", "session", "shell", self.session.id, "--user", account.user]
        if account.switch:
            words += ["--", *account.switch, "/bin/sh"]
        return SandboxConnection(type="sandfleet", command=shlex.join(words))

    async def exec(
        self,
        cmd: list[str],
        input: str | bytes | None = None,
        cwd: str | None = None,
        env: dict[str, str] | None = None,
        user: str | None = None,
        timeout: int | None = None,
        timeout_retry: bool = True,
        concurrency: bool = True,
    ) -> ExecResult[str]:
        folder, most = self._absolute(cwd or ""), SandboxEnvironmentLimits.MAX_EXEC_OUTPUT_SIZE
        async with self._acting_as(user) as account:
            finished = await _exec.run(
                self.session, account, cmd, cwd=folder, keep_bytes=most, env=env, stdin=input, timeout=timeout
            )
        stdout, stderr = (output.decode(errors="replace") for output in (finished.stdout, finished.stderr))
        if finished.code == 126 and cmd[0] in stderr and "permission denied" in stderr.lower() and not stdout:
            raise PermissionError(errno.EACCES, stderr.strip(), cmd[0])
        return ExecResult(finished.code == 0, finished.code, stdout, stderr)

    async def write_file(self, file: str, contents: str | bytes, *, user: str | None = None) -> None:
        async with self._acting_as(user) as account:
            await _files.write(self.session, account, self._absolute(file), contents)

    @overload
    async def read_file(self, file: str, text: Literal[True] = True, *, user: str | None = None) -> str: ...
    @overload
    async def read_file(self, file: str, text: Literal[False], *, user: str | None = None) -> bytes: ...
    async def read_file(self, file: str, text: bool = True, *, user: str | None = None) -> str | bytes:
        async with self._acting_as(user) as account:
            content = await _files.read(self.session, account, self._absolute(file))
        return content.decode() if text else content

    def _absolute(self, path: str) -> str:
        return posixpath.normpath(posixpath.join(self._folder, path))

    @asynccontextmanager
    async def _acting_as(self, user: str | None) -> AsyncIterator[_accounts.Account]:
        """Yield the account, and turn the fleet's refusals into the errors that Inspect acts on."""
        try:
            yield await _accounts.find(self.session, user or self._user)
        except Forbidden as refusal:
            raise SandboxUserUnsupportedError(str(refusal)) from refusal
        except (NotFound, SessionLost, Unavailable, ConnectionFailed) as refusal:
            raise SandboxUnavailableError(str(refusal)) from refusal
