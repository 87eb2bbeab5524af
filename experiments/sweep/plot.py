"""A sweep's plot: a panel for each figure, the first varied key along x, and a line for each value of the others."""

from collections.abc import Sequence
from textwrap import shorten
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, LogLocator, NullFormatter

from hbdlab.core.plotting import plain
from hbdlab.experiments.studies.charts import label, legend, look, panels
from hbdlab.experiments.studies.study import Row
from hbdlab.experiments.sweep.grid import SweepPoint
from hbdlab.experiments.sweep.table import HEADLINES, is_share

_MOST_TICKS = 10
_MOST_IN_LEGEND = 24
_LOG_SPAN = 16
"""An axis is logarithmic when its largest value is this many times its smallest."""


def plot_sweep(points: Sequence[SweepPoint], rows: Sequence[Row], figures: Sequence[str], title: str) -> Figure:
    key, *others = list(points[0].labels) or [""]
    ticks = {point.labels.get(key, ""): point.values.get(key) for point in points if _ran(point)}
    numeric = all(type(value) in (int, float) for value in ticks.values())
    places = ticks if numeric else {text: index for index, text in enumerate(ticks)}
    series: dict[str, list[tuple[Any, Row]]] = {}
    for point, row in zip(points, rows, strict=True):
        if any(row.get(name) is not None for name in figures):
            name = ", ".join(f"{other}={shorten(point.labels[other], 30)}" for other in others)
            series.setdefault(name, []).append((places[point.labels.get(key, "")], row))
    figure, grid = panels(len(figures), share_y=False)
    for axes, name in zip(grid, figures, strict=True):
        for index, (line, members) in enumerate(series.items()):
            style = look(index) | {"label": plain(line)}
            shift = 0.0
            if not numeric:  # nothing lies between two names, so no line joins them, and the marks stand side by side
                style |= {"linestyle": "none", "markersize": 5}
                shift = 0.4 * ((index + 0.5) / len(series) - 0.5)
            _draw(axes, [(x + shift, row) for x, row in members], name, style)
        _scale(axes, places, [row[name] for row in rows if row.get(name) is not None], numeric=numeric)
        if name.endswith(("_bps", "bytes")):
            axes.yaxis.set_major_formatter(EngFormatter())
        label(axes, plain(key), plain(HEADLINES.get(name, name)), percent="y" if is_share(name) else "")
    figure.suptitle(plain(title), fontsize=9)
    if others and len(series) <= _MOST_IN_LEGEND:
        legend(figure, max(1, 90 // (6 + max(map(len, series)))))
    return figure


def _ran(point: SweepPoint) -> bool:
    return not isinstance(point.scenario, Exception)


def _draw(axes: Axes, members: Sequence[tuple[float, Row]], name: str, style: dict[str, Any]) -> None:
    known = sorted((member for member in members if member[1].get(name) is not None), key=lambda member: member[0])
    axes.plot([x for x, _ in known], [row[name] for _, row in known], **style)
    bars = [(x, row[f"{name}_low"], row[f"{name}_high"]) for x, row in known if row.get(f"{name}_low") is not None]
    if bars:
        xs, low, high = zip(*bars, strict=True)
        axes.vlines(xs, low, high, color=style["color"], linewidth=1)
    if invalid := [(x, row[name]) for x, row in known if row["valid"] is False]:
        axes.plot(*zip(*invalid, strict=True), "x", color="red", markersize=9)


def _scale(axes: Axes, places: dict[str, Any], ys: Sequence[float], *, numeric: bool) -> None:
    xs = list(places.values())
    if numeric and _spans_widely(xs) and _crowds_the_low_end(xs):
        axes.set_xscale("log")
        axes.minorticks_off()
        if _spans_widely(ys):
            axes.set_yscale("log")
            axes.yaxis.set_major_formatter("{x:g}")
            axes.yaxis.set_minor_formatter(NullFormatter())
            if max(ys) < 1000 * min(ys):
                axes.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
    if axes.get_yscale() == "linear" and min(ys, default=0) >= 0:
        axes.set_ylim(0, max(axes.get_ylim()[1], 1.05 * max(ys, default=0)))
    if not numeric:
        axes.set_xlim(-0.5, len(xs) - 0.5)
    if not numeric or len(xs) <= _MOST_TICKS:
        texts = [plain(text if len(text) <= 24 else f"{text[:23]}…") for text in places]
        axes.set_xticks(xs, texts)
        if sum(map(len, texts)) > 36:
            axes.tick_params(axis="x", labelrotation=30)


def _spans_widely(values: Sequence[float]) -> bool:
    return bool(values) and 0 < min(values) * _LOG_SPAN <= max(values)


def _crowds_the_low_end(values: Sequence[float]) -> bool:
    """True of 1, 2, 4 ... 64, and not of 1, 2, 3 ... 64."""
    return sorted(values)[len(values) // 2] < max(values) / 3
