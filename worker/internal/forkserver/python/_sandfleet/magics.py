"""The notebook's `!command` and `%magic` lines, for an image without IPython."""

from __future__ import annotations

import ast
import os
import re
import sys
import time
from typing import Any

from . import commands

NAME = "__magic__"
_LINE = re.compile(r"(\s*)([\w.]+\s*=\s*)?([!%].*)")


class UsageError(Exception):
    """A magic that does not exist here."""


def parse(source: str, filename: str) -> ast.Module:
    """Parse a cell. Only a line that is not Python can be a magic, so strings stay whole."""
    if source.lstrip().startswith("%%"):
        head, _, body = source.lstrip().partition("\n")
        if head.strip() != "%%time":
            return ast.parse(f"{NAME}.cell({head[2:]!r}, {body!r})", filename)
        source = "\n" + body  # the result already says how long a cell took
    lines = source.split("\n")
    while True:
        try:
            return ast.parse("\n".join(lines), filename)
        except SyntaxError as error:
            # The tokenizer may blame a later line for a quote or bracket in a command.
            blamed = range(min(error.lineno or 0, len(lines)) - 1, -1, -1)
            if not any(_rewrite(lines, at) for at in blamed):
                raise


def _rewrite(lines: list[str], at: int) -> bool:
    if not (match := _LINE.fullmatch(lines[at].rstrip())):
        return False
    indent, target, text = match.groups("")
    while text.endswith("\\") and at + 1 < len(lines):
        text = text[:-1] + lines.pop(at + 1)
    lines[at] = f"{indent}{target}{NAME}.line({text!r}, {bool(target)})"
    return True


def line(text: str, assigned: bool) -> Any:
    frame = sys._getframe(1)
    scope = {**frame.f_globals, **frame.f_locals}
    if text.startswith("!"):
        return _shell(commands.expand(text[1:], scope), assigned)
    name, _, rest = text[1:].partition(" ")
    rest = rest.strip()
    if name == "pip":
        return _shell(commands.pip(commands.expand(rest, scope)), assigned)
    if name == "pwd":
        return os.getcwd()
    if name == "time":
        start = time.perf_counter()
        exec(rest, frame.f_globals, frame.f_locals)
        print(f"Wall time: {time.perf_counter() - start:.3f} s")
    elif name == "cd":
        os.chdir(os.path.expanduser(commands.expand(rest, scope).strip("'\"") or "~"))
    elif name == "env":
        variable, equals, value = rest.partition("=")
        if not equals:
            return os.environ.get(variable) if variable else dict(os.environ)
        os.environ[variable] = commands.expand(value, scope)
    elif name not in ("matplotlib", "config"):  # figures are always inline
        raise UsageError(f"%{name} is not supported; use Python, !command, %pip, %cd, %pwd, %env or %time")
    return None


def cell(head: str, body: str) -> None:
    name, _, rest = head.strip().partition(" ")
    if name in ("bash", "sh"):
        _shell(body, False)
    elif name == "writefile":
        with open(rest.strip(), "w") as file:
            file.write(body)
    else:
        raise UsageError(f"%%{name} is not supported; use %%bash, %%writefile or %%time")


def _shell(command: str, capture: bool) -> list[str] | None:
    if capture:
        return commands.output(command).splitlines()
    commands.run(command)
    return None
