"""The waste study's plots: a panel for each TP size."""

from collections.abc import Iterator, Sequence

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from hbdlab.core.plotting import plain
from hbdlab.experiments.studies.charts import curve, label, legend, look, panels
from hbdlab.experiments.studies.study import Row
from hbdlab.topologies.hbd.rivals import ARCHITECTURES

_ALIKE = ("sip-ring", "tpuv3", "dojo")
"""One rule gives the waste of all three, so one line stands for them."""


def plot_against_faults(rows: Sequence[Row]) -> Figure:
    ratios = {row["fault_ratio"] for row in rows}
    if len(ratios) == 1:
        return _bars(rows)
    figure, grid = panels(len({row["tp"] for row in rows}))
    for axes, name, index, points in _lines(grid, rows, "Faulty nodes", "xy"):
        curve(axes, points, "fault_ratio", "waste_ratio", name, index)
    legend(figure, 5)
    return figure


def plot_over_time(series: Sequence[Row]) -> Figure:
    figure, grid = panels(len({row["tp"] for row in series}))
    days = "Day of a synthetic trace" if series[0]["faults"] == "synthetic" else "Day of the trace"
    for axes, name, index, points in _lines(grid, series, days, "y"):
        xs, ys = ([point[key] for point in points] for key in ("day", "waste_ratio"))
        axes.plot(xs, ys, label=plain(name), markevery=(2 * index, 20), **look(index))
    legend(figure, 5)
    return figure


def style_index(name: str, names: Sequence[str]) -> int:
    """An architecture looks the same in every plot, whichever others are there."""
    return list(dict.fromkeys([*ARCHITECTURES, *names])).index(name)


def _lines(
    grid: Sequence[Axes], rows: Sequence[Row], x_name: str, percent: str
) -> Iterator[tuple[Axes, str, int, list[Row]]]:
    names = list(dict.fromkeys(row["architecture"] for row in rows))
    alike = [name for name in names if name in _ALIKE]
    for axes, tp in zip(grid, dict.fromkeys(row["tp"] for row in rows), strict=True):
        # Waste runs from a tenth of a percent to nearly all, and may be zero.
        axes.set_yscale("symlog", linthresh=0.001, linscale=0.4)
        axes.set_ylim(0, 1.3)
        label(axes, x_name, "" if grid.index(axes) % 2 else "Wasted GPUs", title=f"TP-{tp}", percent=percent)
        for name in names:
            if name not in alike[1:]:
                points = [row for row in rows if (row["architecture"], row["tp"]) == (name, tp)]
                yield axes, ", ".join(alike) if name in alike else name, style_index(name, names), points


def _bars(rows: Sequence[Row]) -> Figure:
    tps = list(dict.fromkeys(row["tp"] for row in rows))
    figure, grid = panels(len(tps))
    for axes, tp in zip(grid, tps, strict=True):
        shown = [row for row in rows if row["tp"] == tp][::-1]
        names, means = ([row[key] for row in shown] for key in ("architecture", "waste_ratio"))
        errors = [
            [abs((row[f"waste_ratio_{end}"] or 0) - row["waste_ratio"]) for row in shown] for end in ("low", "high")
        ]
        bars = axes.barh(
            [plain(name) for name in names],
            means,
            xerr=None if shown[0]["waste_ratio_low"] is None else errors,
            color=[look(style_index(name, names[::-1]))["color"] for name in names],
        )
        axes.bar_label(bars, [f"{mean:.1%}" for mean in means], fontsize=7, padding=3)
        axes.set_xlim(0, 1.15 * max(*means, 0.01))
        label(
            axes, "Wasted GPUs", "", title=f"TP-{tp}, {100 * shown[0]['fault_ratio']:.6g}% of nodes faulty", percent="x"
        )
    return figure
