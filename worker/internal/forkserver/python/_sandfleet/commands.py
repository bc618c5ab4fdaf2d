"""Runs the shell commands of a cell."""

from __future__ import annotations

import contextlib
import importlib
import os
import re
import shlex
import site
import sys
from typing import Any

_FIELD = re.compile(r"(?<![$\{])\{([^{}]+)\}|\$(\w+)")


def run(command: str) -> int:
    """Run a command on the cell's streams, even if those are being captured, and return its status."""
    streams = sys.stdout, sys.stderr
    done = _bash(command, *map(_is_captured, streams))
    for stream, data in zip(streams, (done.stdout, done.stderr)):
        if data:
            stream.write(data.decode(errors="replace"))
    return int(done.returncode)


def output(command: str) -> str:
    return str(_bash(command, True, False).stdout.decode(errors="replace"))


def pip(arguments: str) -> str:
    """Return the command that runs this interpreter's pip."""
    command = f"{shlex.quote(sys.executable)} -m pip"
    if "https_proxy" in os.environ or not arguments.startswith(("install", "download")):
        return f"{command} {arguments}"
    hint = "This session has no network. To reach an index, create it with a network that the operator has granted."
    return f"{command} --retries 0 {arguments} || echo {shlex.quote(hint)} >&2"


def expand(command: str, scope: dict[str, Any]) -> str:
    """Fill in {expression} and $variable, and leave to the shell what Python does not know."""

    def fill(match: re.Match[str]) -> str:
        if match[2]:
            return str(scope.get(match[2], match[0]))
        with contextlib.suppress(Exception):
            value = eval(match[1], scope)
            if not callable(value) and not isinstance(value, tuple):  # awk's {print}, bash's {1,2}
                return str(value)
        return match[0]

    return _FIELD.sub(fill, command)


def _is_captured(stream: Any) -> bool:
    try:
        stream.fileno()
    except (AttributeError, OSError, ValueError):
        return stream is not None and not getattr(stream, "closed", False)
    return False


def _bash(command: str, keep_stdout: bool, keep_stderr: bool) -> Any:
    import subprocess

    shell = "/bin/bash" if os.path.exists("/bin/bash") else "/bin/sh"
    stdout, stderr = (subprocess.PIPE if keep else None for keep in (keep_stdout, keep_stderr))
    done = subprocess.run([shell, "-c", command], stdout=stdout, stderr=stderr)
    # It may have installed a package.
    if site.ENABLE_USER_SITE and os.path.isdir(site.getusersitepackages()):
        site.addsitedir(site.getusersitepackages())
    importlib.invalidate_caches()
    return done
