"""Describes a matplotlib figure as data. docs/sandbox.md has the fields, which are those of E2B's charts."""

# The libraries are the image's.
# mypy: disable-error-code="import-not-found, import-untyped"
from __future__ import annotations

import math
import re
from collections.abc import Iterable
from typing import Any

from matplotlib import category, collections, container, dates, patches

_MOST_POINTS = 20_000
_UNIT = re.compile(r"(?<=\s\()[^)]*(?=\))|(?<=\[)[^]]*(?=\])")

Chart = dict[str, Any]


def describe(figure: Any) -> Chart | None:
    """Return None for a figure that is empty, or has too many points."""
    # A colour bar is an axes too.
    plots = [axes for axes in figure.axes if axes.get_label() != "<colorbar>"]
    if not any(axes.has_data() for axes in plots) or sum(map(_count_points, plots)) > _MOST_POINTS:
        return None
    if len(plots) == 1:
        return _chart(plots[0])
    title = figure._suptitle and figure._suptitle.get_text()
    return {"type": "superchart", "title": title or None, "elements": [_chart(axes) for axes in plots]}


def _count_points(axes: Any) -> int:
    on_lines = sum(len(line.get_xydata()) for line in axes.lines)
    return on_lines + sum(len(dots.get_offsets()) for dots in axes.collections) + len(axes.patches)


def _chart(axes: Any) -> Chart:
    title = axes.get_title() or axes.get_title("left") or axes.get_title("right") or None
    if axes.name == "rectilinear" and not axes.images:
        for read in (_pie, _bars, _boxes, _scatter, _lines):
            if chart := read(axes):
                return {"title": title, **chart}
    return {"type": "unknown", "title": title, "elements": []}


def _only(artists: Any, kind: type) -> bool:
    return len(artists) > 0 and all(isinstance(artist, kind) for artist in artists)


def _drawn_lines(axes: Any) -> list[Any]:
    """Leave out the lines of axhline and axvline, and the empty ones that stand in a legend."""
    return [line for line in axes.lines if line.get_transform() == axes.transData and len(line.get_xydata())]


def _pie(axes: Any) -> Chart | None:
    wedges = [patch for patch in axes.patches if not isinstance(patch, patches.Shadow)]
    if not _only(wedges, patches.Wedge):
        return None
    slices = [
        {"label": wedge.get_label(), "angle": round(abs(float(wedge.theta2 - wedge.theta1)), 4), "radius": wedge.r}
        for wedge in wedges
    ]
    return {"type": "pie", "elements": slices}


def _bars(axes: Any) -> Chart | None:
    groups = [group for group in axes.containers if isinstance(group, container.BarContainer)]
    if not groups or not _only(axes.patches, patches.Rectangle):
        return None
    upright = groups[0].orientation != "horizontal"
    along, across = (axes.xaxis, axes.yaxis) if upright else (axes.yaxis, axes.xaxis)
    names, bars = _Names(along), []
    for number, group in enumerate(groups):
        for bar in group:
            box = bar.get_bbox()
            middle = (box.intervalx if upright else box.intervaly).mean()
            value = bar.get_height() if upright else bar.get_width()
            bars.append({"label": names.at(middle), "group": _label(group, f"Group {number}"), "value": _number(value)})
    return {"type": "bar", **_titles("x", along), **_titles("y", across), "elements": bars}


def _boxes(axes: Any) -> Chart | None:
    """Read what boxplot drew, whether its boxes are patches or lines."""
    lines = [line.get_xydata() for line in _drawn_lines(axes)]
    outlines = [patch.get_path().vertices for patch in axes.patches if isinstance(patch, patches.PathPatch)]
    outlines = outlines or [line for line in lines if len(line) in (5, 11) and (line[0] == line[-1]).all()]
    if not outlines:
        return None
    for along, across, order in ((axes.xaxis, axes.yaxis, [0, 1]), (axes.yaxis, axes.xaxis, [1, 0])):
        strokes = [line[:, order] for line in lines]
        boxes = [_box(outline[:-1, order], strokes, _Names(along)) for outline in outlines]
        if all(boxes):
            return {"type": "box_and_whisker", **_titles("x", along), **_titles("y", across), "elements": boxes}
    return None


def _box(outline: Any, strokes: list[Any], names: _Names) -> Chart | None:
    """Read one upright box. Its whiskers and outliers are on its middle, and its median crosses that."""
    (left, low), (right, high) = outline.min(axis=0), outline.max(axis=0)
    middle = (left + right) / 2
    centred = [stroke for stroke in strokes if math.isclose(stroke[:, 0].mean(), middle, abs_tol=1e-9)]
    upright = [stroke[:, 1] for stroke in centred if (stroke[:, 0] == stroke[0, 0]).all()]
    whiskers = [values for values in upright if len(values) == 2 and values[0] in (low, high)]
    level = [stroke for stroke in centred if len(stroke) == 2 and stroke[0, 0] != stroke[1, 0]]
    # A cap is drawn before the median, and may be as far in as the box's edge.
    medians = [stroke[0, 1] for stroke in level if stroke[0, 1] == stroke[1, 1] and low <= stroke[0, 1] <= high]
    if len(whiskers) < 2 or not medians:
        return None
    least, most = whiskers[0][1], whiskers[1][1]
    outliers = [_number(value) for values in upright for value in values if not least <= value <= most]
    numbers = {"min": least, "first_quartile": low, "median": medians[-1], "third_quartile": high, "max": most}
    return {"label": names.at(middle), **{key: _number(value) for key, value in numbers.items()}, "outliers": outliers}


def _scatter(axes: Any) -> Chart | None:
    if not _only(axes.collections, collections.PathCollection) or axes.patches or _drawn_lines(axes):
        return None
    series = [(_label(dots, f"Group {at}"), dots.get_offsets()) for at, dots in enumerate(axes.collections)]
    return _points("scatter", axes, series)


def _lines(axes: Any) -> Chart | None:
    lines = _drawn_lines(axes)
    if not lines or axes.patches or any(isinstance(dots, collections.PathCollection) for dots in axes.collections):
        return None
    return _points("line", axes, [(_label(line, f"Line {at}"), line.get_xydata()) for at, line in enumerate(lines)])


def _points(kind: str, axes: Any, series: list[tuple[str, Any]]) -> Chart:
    x, y = _Scale(axes.xaxis), _Scale(axes.yaxis)
    elements = [
        {"label": label, "points": list(zip(x.values(points[:, 0].tolist()), y.values(points[:, 1].tolist())))}
        for label, points in series
    ]
    return {"type": kind, **x.fields("x"), **y.fields("y"), "elements": elements}


class _Scale:
    """Turns places on an axis back into the numbers, times or categories that were plotted."""

    def __init__(self, axis: Any) -> None:
        self._axis, self._name = axis, axis.get_scale()
        converter = axis.get_converter() if hasattr(axis, "get_converter") else axis.converter
        # pandas draws a regular series of times by the numbers of its periods.
        self._period = getattr(axis, "freq", None) if type(converter).__name__ == "PeriodConverter" else None
        if isinstance(converter, category.StrCategoryConverter):
            self._name = "categorical"
        elif self._period or "Date" in type(converter).__name__:
            self._name = "datetime"

    def values(self, places: Iterable[float | None]) -> list[Any]:
        numbers = [_number(place) for place in places]
        if self._name == "categorical":
            names = {at: name for name, at in self._axis.units._mapping.items()}
            return [names.get(number, number) for number in numbers]
        if self._name == "datetime":
            return [None if number is None else self._time(number) for number in numbers]
        return numbers

    def _time(self, place: float) -> str:
        if self._period:
            import pandas

            return str(pandas.Period(ordinal=int(place), freq=self._period).to_timestamp().isoformat())
        return str(dates.num2date(place).replace(tzinfo=None).isoformat())

    def fields(self, name: str) -> Chart:
        places = self._axis.get_majorticklocs()
        return {
            **_titles(name, self._axis),
            f"{name}_scale": self._name,
            f"{name}_ticks": self.values(places) if self._name == "datetime" else [*map(_number, places)],
            f"{name}_tick_labels": [label.get_text() for label in self._axis.get_majorticklabels()],
        }


class _Names:
    """Names the places of bars and boxes."""

    def __init__(self, axis: Any) -> None:
        self._scale = _Scale(axis)
        named = type(axis.get_major_locator()).__name__ in ("FixedLocator", "StrCategoryLocator")
        self._ticks = [*zip(axis.get_majorticklocs(), axis.get_majorticklabels())] if named else []

    def at(self, place: float) -> str:
        if self._ticks:  # the bars of a group stand around its tick
            tick, label = min(self._ticks, key=lambda tick: abs(tick[0] - place))
            if abs(tick - place) <= 0.5 and label.get_text():
                return str(label.get_text())
        (value,) = self._scale.values([place])
        return f"{value:.12g}" if isinstance(value, float) else str(value)


def _titles(name: str, axis: Any) -> Chart:
    text = axis.get_label_text()
    unit = _UNIT.search(text)
    return {f"{name}_label": text or None, f"{name}_unit": unit[0] if unit else None}


def _label(artist: Any, otherwise: str) -> str:
    label = artist.get_label()
    return label if label and not label.startswith("_") else otherwise


def _number(value: Any) -> float | None:
    return float(value) if value is not None and math.isfinite(value) else None
