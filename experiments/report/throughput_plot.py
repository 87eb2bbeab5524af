"""throughput.png: useful and lost throughput of TP and DP, and the work that stands."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter

from hbdlab.core.plotting import PALETTE, new_figure, plain
from hbdlab.experiments.report import series
from hbdlab.experiments.report.figures import quantity, time_unit
from hbdlab.experiments.report.progress import work_done
from hbdlab.experiments.report.saved import SavedRun
from hbdlab.experiments.report.told import ToldRun
from hbdlab.experiments.report.useful import work_rates

_MOST_FULL_MARKS = 20
_MOST_LABELS = 8
_LOST: dict[str, Any] = {"facecolor": "#FBE3D0", "edgecolor": PALETTE[5], "hatch": "////", "lw": 0}
_MARKS = {"fault": ("black", ":"), "repair": (PALETTE[2], "-")}
"""The colour and the style of each line."""


def throughput_figure(run: ToldRun) -> Figure:
    figure = new_figure(9, 6.5)
    tp, dp, work = figure.subplots(3, 1, sharex=True)
    unit, unit_s = time_unit(run.saved.log.end_s)
    _rates(tp, dp, run.saved, unit_s)
    if not run.saved.result.dp.bytes:
        dp.clear()
        dp.set_yticks([])
        dp.text(0.5, 0.5, "no DP traffic", transform=dp.transAxes, ha="center", va="center", color="grey")
    _work(work, run.saved, unit_s)
    for axes in (tp, dp, work):
        _injections(axes, run, unit_s, named=axes is work)
        axes.set_ylim(0, max(1, 1.3 * axes.get_ylim()[1]))
        if axes.get_legend_handles_labels()[0]:
            axes.legend(loc="upper left", ncols=4, fontsize=9, framealpha=0.9, edgecolor="none")
    _labels(tp, run, unit_s)
    tp.set_ylabel("TP, all GPUs")
    dp.set_ylabel("DP, all GPUs")
    work.set(xlabel=f"time from the first step ({unit})", ylabel="whole-job steps")
    return figure


def _rates(tp: Axes, dp: Axes, run: SavedRun, unit_s: float) -> None:
    for axes in (tp, dp):
        axes.yaxis.set_major_formatter(EngFormatter("bit/s"))
    if rates := work_rates(run, min(series.CHART_POINTS, series.PLOT_POINTS)):
        ends_s, tp_bps, tp_lost_bps, dp_bps, dp_lost_bps, cross_tor_bps = np.array(rates).T
        edges = np.append(0, ends_s) / unit_s
        for axes, useful, lost in ((tp, tp_bps, tp_lost_bps), (dp, dp_bps, dp_lost_bps)):
            axes.stairs(useful, edges, label="useful", color=PALETTE[0], fill=True, alpha=0.5)
            axes.stairs(useful + lost, edges, baseline=useful, label="lost work", fill=True, **_LOST)
        dp.stairs(cross_tor_bps, edges, label="useful, across ToRs", color=PALETTE[1], lw=1.4)
    if counted := series.counted_rates(run, series.PLOT_POINTS):
        ends_s, tp_bps, dp_bps = np.array(counted).T
        for axes, bps in ((tp, tp_bps), (dp, dp_bps)):
            axes.stairs(bps, np.append(0, ends_s) / unit_s, label="as counted", color="grey", lw=0.5)


def _work(axes: Axes, run: SavedRun, unit_s: float) -> None:
    times_s, done = np.array(work_done(run, series.PLOT_POINTS)).T
    goodput = run.result.goodput
    share = f" (goodput {quantity(goodput.share, 'share')})" if goodput else ""
    axes.plot(times_s / unit_s, done, color=PALETTE[0], label=f"work that stands{share}")
    if goodput and goodput.healthy_step_s:
        healthy_s = min(times_s[-1], done.max() * goodput.healthy_step_s)
        healthy = [0, healthy_s / goodput.healthy_step_s]
        axes.plot([0, healthy_s / unit_s], healthy, "--", color="grey", lw=0.8, label="with no loss")
    axes.yaxis.set_major_formatter(EngFormatter() if done.max() >= 1e4 else "{x:,g}")


def _injections(axes: Axes, run: ToldRun, unit_s: float, *, named: bool) -> None:
    """Many lines would hide the rates, so they shrink to a row of ticks for each kind."""
    crowded = sum(moment.kind in _MARKS for moment in run.moments) > _MOST_FULL_MARKS
    for row, (kind, (colour, style)) in enumerate(_MARKS.items()):
        if times := [moment.t / unit_s for moment in run.moments if moment.kind == kind]:
            low, high = (0.04 * row, 0.04 * (row + 1)) if crowded else (0, 1)
            look = {"ls": "-", "lw": 0.3} if crowded else {"ls": style, "lw": 1}
            label = kind if named else ""
            axes.vlines(times, low, high, colour, label=label, transform=axes.get_xaxis_transform()).set(**look)


def _labels(axes: Axes, run: ToldRun, unit_s: float) -> None:
    marked = [moment for moment in run.moments if moment.kind in _MARKS]
    for moment in marked if len(marked) <= _MOST_LABELS else []:
        colour, _ = _MARKS[moment.kind]
        place = axes.get_xaxis_transform()
        axes.text(moment.t / unit_s, 1.02, plain(moment.text[:24]), transform=place, size=8, rotation=20, color=colour)
