"""Turns what IPython displays into outputs."""

# The libraries are the image's.
# mypy: disable-error-code="import-not-found, import-untyped"
from __future__ import annotations

from typing import Any

from IPython.core.displayhook import DisplayHook
from IPython.core.displaypub import DisplayPublisher
from IPython.core.formatters import DisplayFormatter

from . import rich, wire


class Formatter(DisplayFormatter):  # type: ignore[misc]
    def format(self, obj: object, include: Any = None, exclude: Any = None) -> tuple[dict[str, Any], dict[str, Any]]:
        with self.parent.muted():  # a value that cannot be rendered fails no cell
            if self.ipython_display_formatter(obj):
                return {}, {}
            bundle, metadata = super().format(obj, include, exclude)
        bundle = rich.complete(obj, bundle)
        wanted = (mime for mime in bundle if mime in (include or bundle) and mime not in (exclude or ()))
        return {mime: bundle[mime] for mime in wanted}, metadata


class Hook(DisplayHook):  # type: ignore[misc]
    """Shows the value of a cell's last expression."""

    def write_output_prompt(self) -> None:
        pass

    def write_format_data(self, format_dict: dict[str, Any], md_dict: object = None) -> None:
        rich.send(wire.VALUE, format_dict)

    def log_output(self, format_dict: object) -> None:
        pass

    def finish_displayhook(self) -> None:
        self._is_active = False


class Publisher(DisplayPublisher):  # type: ignore[misc]
    def publish(self, data: dict[str, Any], *_: object, **__: object) -> None:
        if data:
            rich.send(wire.OUTPUT, data)

    def clear_output(self, wait: bool = False) -> None:
        """Do nothing: what a cell has shown is already on its way."""
