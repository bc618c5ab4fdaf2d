"""Inspect names any account of the image, and the fleet knows two."""

from __future__ import annotations

from dataclasses import dataclass, field

from inspect_ai.util import SandboxUserUnsupportedError

from .._async.session import AsyncSession
from .._options import User

_NATIVE: dict[str, User] = {"root": "root", "0": "root", "user": "user", "1000": "user"}


@dataclass(frozen=True)
class Account:
    """A command runs as `user`, behind the words of `switch` if it is for a third account."""

    user: User
    switch: list[str] = field(default_factory=list)
    env: dict[str, str] = field(default_factory=dict)


async def find(session: AsyncSession, name: str) -> Account:
    if name in _NATIVE:
        return Account(_NATIVE[name])
    for line in (await session.download("/etc/passwd")).decode(errors="replace").splitlines():
        entry = line.split(":")
        if len(entry) == 7 and name in (entry[0], entry[2]):
            login, _, uid, gid, _, home, _ = entry
            # By its full path, since root must not run what the image's PATH finds.
            switch = ["/usr/bin/setpriv", f"--reuid={uid}", f"--regid={gid}", "--init-groups", "--"]
            return Account("root", switch, {"HOME": home, "USER": login, "LOGNAME": login})
    raise SandboxUserUnsupportedError(f"the sandbox's /etc/passwd has no account {name!r}")
