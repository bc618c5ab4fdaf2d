"""Renders values as MIME bundles. A value that cannot be rendered never fails a run."""

from __future__ import annotations

import binascii
import contextlib
import io
import json
import math
import sys
from collections.abc import Iterator
from typing import Any

from . import plots, wire

_MOST_ROWS = 1000
_LONGEST_TEXT = 1 << 20
_METHODS = {
    "text/html": "_repr_html_",
    "text/markdown": "_repr_markdown_",
    "text/latex": "_repr_latex_",
    "image/svg+xml": "_repr_svg_",
    "image/png": "_repr_png_",
    "image/jpeg": "_repr_jpeg_",
    "application/json": "_repr_json_",
}


def display(*values: object, **_: object) -> None:
    """Add each value to the outputs."""
    for value in values:
        publish(wire.OUTPUT, value)


def publish(kind: bytes, value: object) -> None:
    send(kind, complete(value, dict(_own_forms(value))))


def send(kind: bytes, bundle: dict[str, Any]) -> None:
    fields = []
    for mime, content in bundle.items():
        with contextlib.suppress(Exception):
            fields.append(f"{json.dumps(mime)}:{json.dumps(_encode(mime, content), allow_nan=False)}")
    wire.publish(kind, f"{{{','.join(fields)}}}".encode())


def complete(value: Any, bundle: dict[str, Any]) -> dict[str, Any]:
    """Add to the forms that a value gave of itself."""
    text = bundle.pop("text/plain", None)
    text = text if isinstance(text, str) else _text(value)
    bundle = {"text/plain": text if len(text) <= _LONGEST_TEXT else text[:_LONGEST_TEXT] + "...", **bundle}
    with contextlib.suppress(Exception):
        if _is(value, "matplotlib.figure", "Figure"):
            bundle.update(_figure(value))
        elif _is(value, "PIL.Image", "Image"):
            bundle.pop("image/jpeg", None)  # a lossy copy adds nothing to its PNG
        elif _is(value, "pandas", "DataFrame") or _is(value, "pandas", "Series"):
            bundle["application/json"] = _rows(value)
        elif isinstance(value, (list, dict)) and len(text) <= _LONGEST_TEXT and "application/json" not in bundle:
            bundle["application/json"] = _json(value)
    return bundle


class Plotly:
    """A plotly figure, as its JSON and as HTML that loads plotly.js."""

    def __init__(self, figure: dict[str, Any], config: dict[str, Any] | None) -> None:
        self._figure, self._config = figure, config

    def __repr__(self) -> str:
        return f"<plotly Figure with {len(self._figure.get('data', ()))} traces>"

    def _repr_mimebundle_(self, **_: object) -> dict[str, Any]:
        plotly = sys.modules["plotly.io"]
        page = plotly.to_html(self._figure, self._config, include_plotlyjs="cdn", full_html=False, validate=False)
        data = json.loads(plotly.to_json(self._figure, validate=False))
        return {"application/vnd.plotly.v1+json": data, "text/html": page}


def _encode(mime: str, content: Any) -> Any:
    if isinstance(content, tuple) and len(content) == 2:  # the second is metadata
        content = content[0]
    if isinstance(content, bytes):
        binary = mime.startswith(("image/", "application/pdf")) and mime != "image/svg+xml"
        return binascii.b2a_base64(content, newline=False).decode() if binary else content.decode()
    if not isinstance(content, str) and not mime.endswith("json"):
        raise TypeError(f"{mime} must be text")
    return content


def _own_forms(value: Any) -> Iterator[tuple[str, Any]]:
    if isinstance(value, type):
        return
    for mime, method in _METHODS.items():
        if mime == "image/jpeg" and _is(value, "PIL.Image", "Image"):
            continue
        with contextlib.suppress(Exception):
            if (content := getattr(value, method)()) is not None:
                yield mime, content
    with contextlib.suppress(Exception):
        bundle = value._repr_mimebundle_(include=None, exclude=None)
        yield from dict(bundle[0] if isinstance(bundle, tuple) else bundle).items()


def _is(value: object, module: str, name: str) -> bool:
    return issubclass(type(value), getattr(sys.modules.get(module), name, ()))


def _text(value: object) -> str:
    try:
        return repr(value)
    except Exception as error:
        return f"<{type(value).__name__} object, whose repr raised {type(error).__name__}>"


def _figure(figure: Any) -> Iterator[tuple[str, Any]]:
    picture = io.BytesIO()
    try:
        figure.savefig(picture, format="png", bbox_inches="tight")
        yield "image/png", picture.getvalue()
    except Exception as error:
        yield "text/plain", f"{_text(figure)} could not be drawn: {_text(error)}"
    chart = None
    if plots.in_cells:
        with contextlib.suppress(Exception):
            from . import charts

            chart = charts.describe(figure)
    plots.mark_shown(figure)  # last, since reading its ticks marks it as changed
    if chart:
        yield "application/vnd.sandfleet.chart+json", chart


def _json(value: object) -> Any:
    """Return a list or a dict as JSON's types. Raise if it holds something else, or is large."""

    def convert(item: Any) -> Any:
        if hasattr(item, "isoformat"):
            return item.isoformat()
        if (_is(item, "numpy", "generic") or _is(item, "numpy", "ndarray")) and item.size <= _LONGEST_TEXT:
            return item.tolist()
        raise TypeError("not JSON")

    text = json.dumps(value, default=convert)
    if len(text) > _LONGEST_TEXT:
        raise ValueError("too large")
    return json.loads(text, parse_constant=lambda _: None)


def _rows(table: Any) -> list[dict[str, Any]]:
    frame = table.head(_MOST_ROWS)
    if frame.ndim == 1:
        frame = frame.to_frame("value" if frame.name is None else frame.name)
    # Row numbers are no data. Any other index is.
    index = frame.index
    levels = index.nlevels if any(name is not None for name in index.names) or index.dtype.kind != "i" else 0
    names = _distinct([*("index" if name is None else name for name in index.names[:levels]), *frame.columns])
    columns = [index.get_level_values(level) for level in range(levels)]
    columns += [frame.iloc[:, at] for at in range(frame.shape[1])]
    return [dict(zip(names, map(_plain, row))) for row in zip(*columns)]


def _distinct(labels: list[Any]) -> list[str]:
    names: dict[str, None] = {}
    for label in labels:
        name = base = ".".join(filter(None, map(str, label))) if isinstance(label, tuple) else str(label)
        repeats = 0
        while name in names:
            repeats += 1
            name = f"{base}.{repeats}"
        names[name] = None
    return list(names)


def _plain(cell: Any) -> Any:
    """Return the JSON for one cell: null if it is missing, ISO 8601 for times, text for a Decimal."""
    if isinstance(cell, dict):
        return {str(key): _plain(item) for key, item in cell.items()}
    if isinstance(cell, (list, tuple, set)) or _is(cell, "numpy", "ndarray"):
        return [_plain(item) for item in cell]
    if sys.modules["pandas"].isna(cell) is True:
        return None
    if hasattr(cell, "isoformat"):
        return cell.isoformat()
    if _is(cell, "numpy", "generic") and cell.dtype.kind in "biuf":
        cell = cell.item()
    if isinstance(cell, float) and not math.isfinite(cell):
        return None
    return cell if isinstance(cell, (str, int, float)) else str(cell)
