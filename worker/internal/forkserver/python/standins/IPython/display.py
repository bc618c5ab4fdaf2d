"""The display classes that notebook code uses most."""

from __future__ import annotations

import os
from typing import Any

from _sandfleet.rich import display

__all__ = ["HTML", "JSON", "SVG", "Image", "Latex", "Markdown", "Math", "clear_output", "display"]


class _Shown:
    mime = "text/plain"

    def __init__(self, data: Any = None, url: str | None = None, filename: Any = None, **_: object) -> None:
        if isinstance(data, (str, os.PathLike)) and os.path.isfile(data):
            filename = data
        if filename is not None:
            with open(filename, "rb") as file:
                data = file.read()
        self.data = data

    def __repr__(self) -> str:
        return self.data if isinstance(self.data, str) else f"<{type(self).__name__} object>"

    def _repr_mimebundle_(self, **_: object) -> dict[str, Any]:
        return {self.mime: self.data}


class HTML(_Shown):
    mime = "text/html"


class Markdown(_Shown):
    mime = "text/markdown"


class Latex(_Shown):
    mime = "text/latex"


class Math(Latex):
    pass


class SVG(_Shown):
    mime = "image/svg+xml"


class JSON(_Shown):
    mime = "application/json"


class Image(_Shown):
    def _repr_mimebundle_(self, **_: object) -> dict[str, Any]:
        kind = {b"\xff\xd8": "jpeg", b"GI": "gif"}.get(self.data[:2], "png")
        return {f"image/{kind}": self.data}


def clear_output(wait: bool = False) -> None:
    """Do nothing: what a cell has shown is already on its way."""
