"""Reads a build's folder: its Dockerfile, and a tar of what its .dockerignore leaves in."""

from __future__ import annotations

import codecs
import hashlib
import os
import posixpath
import re
import stat
import tarfile
from collections.abc import Iterator
from pathlib import Path
from typing import IO

from ._options import chunks

_WILDCARDS = {"**/": "(?:.*/)?", "*": "[^/]*", "?": "[^/]"}
_TOKEN = re.compile(r"\*\*/?|\\.|\[[^]]+\]|.")


def read_text(path: Path) -> str:
    """Return a file's text, whether it is UTF-8 or UTF-16 and whatever its line ends."""
    raw = path.read_bytes()
    try:
        text = raw.decode("utf-16" if raw[:2] in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE) else "utf-8-sig")
    except UnicodeDecodeError:
        text = "\0"
    if "\0" in text:
        raise ValueError(f"{path} is neither UTF-8 text nor UTF-16 with a byte order mark; save it as UTF-8")
    return re.sub(r"\r\n?", "\n", text)


def dockerfile(folder: Path | None, given: str | os.PathLike[str] | None) -> tuple[str | None, Path | None]:
    """Return a Dockerfile's text and its path, as far as there are any."""
    if given is None and folder is not None:
        usual, lower = folder / "Dockerfile", folder / "dockerfile"
        given = lower if lower.exists() and not usual.exists() else usual
    if given is None or isinstance(given, str):
        return given, None
    return read_text(Path(given)), Path(given)


def _translate(token: str, last: bool) -> str:
    if token == "**":
        return ".*" if last else _WILDCARDS["**/"]
    if token[0] == "[":
        return token  # An unclosed one fails to compile.
    return _WILDCARDS.get(token) or re.escape(token[-1])


class Ignored:
    """Docker's patterns: each covers what is beneath its match, and the last one that matches decides."""

    def __init__(self, path: Path) -> None:
        self._rules: list[tuple[re.Pattern[str], bool]] = []
        for number, line in enumerate(read_text(path).split("\n") if path.exists() else [], 1):
            pattern = line.strip()
            if line.startswith("#") or not pattern:
                continue
            cleaned = posixpath.normpath(pattern.removeprefix("!").strip()).lstrip("/")
            tokens = _TOKEN.findall(cleaned)
            expression = "".join(_translate(token, i == len(tokens) - 1) for i, token in enumerate(tokens))
            if re.match(r"\*\*(?!/)[^*?[\\]+$", cleaned):  # Docker takes this form for a plain ending.
                expression = ".*" + re.escape(cleaned[2:])
            try:
                self._rules.append((re.compile(expression + r"(?:/|\Z)", re.DOTALL), not pattern.startswith("!")))
            except re.error:
                raise ValueError(f"line {number} of {path} is not a valid pattern") from None
        self.has_exceptions = not all(ignores for _, ignores in self._rules)

    def __contains__(self, name: str) -> bool:
        return next((ignores for rule, ignores in reversed(self._rules) if rule.match(name)), False)


def _walk(folder: Path, prefix: str, ignored: Ignored) -> Iterator[str]:
    for child in sorted(os.listdir(folder / prefix)):
        name = prefix + child
        path, kept = folder / name, name not in ignored
        if kept:
            yield name
        if stat.S_ISDIR(path.lstat().st_mode) and (kept or ignored.has_exceptions and os.access(path, os.R_OK)):
            yield from _walk(folder, name + "/", ignored)


def pack(folder: Path, dockerfile_path: Path | None, to: IO[bytes]) -> str:
    """Write the folder's files, folders and links as root's, rewind `to`, and return the digest."""
    own = dockerfile_path and Path(f"{dockerfile_path}.dockerignore")
    ignored = Ignored(own if own and own.exists() else folder / ".dockerignore")
    with tarfile.open(fileobj=to, mode="w") as archive:
        for name in _walk(folder, "", ignored):
            _add(archive, folder / name, tarfile.TarInfo(name))
    to.seek(0)
    digest = hashlib.sha256()
    for piece in chunks(to):
        digest.update(piece)
    to.seek(0)
    return "sha256:" + digest.hexdigest()


def _add(archive: tarfile.TarFile, path: Path, entry: tarfile.TarInfo) -> None:
    found = path.lstat()
    entry.mode, entry.mtime = stat.S_IMODE(found.st_mode), int(found.st_mtime)
    if stat.S_ISREG(found.st_mode):
        entry.size = found.st_size
        with path.open("rb") as file:
            archive.addfile(entry, file)
    elif stat.S_ISLNK(found.st_mode):
        entry.type, entry.linkname = tarfile.SYMTYPE, os.readlink(path)
        archive.addfile(entry)
    elif stat.S_ISDIR(found.st_mode):
        entry.type = tarfile.DIRTYPE
        archive.addfile(entry)
