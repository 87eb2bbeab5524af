"""A sweep's rows: one for each point, with the mean and the 95% interval of every figure over its repeats."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

from hbdlab.core.confidence import estimate
from hbdlab.experiments.studies.study import Row
from hbdlab.experiments.sweep.grid import Point

HEADLINES = {
    "step_s": "median step (s)",
    "data.samples_per_s": "samples a second",
    "data.wait_share": "GPU time spent waiting",
    "data.dp_slowdown": "DP time, loading over alone",
    "goodput.share": "goodput",
    "dp.cross_tor_share": "DP bytes across ToRs",
    "groups": "TP groups at the end",
    "outage_ms": "median outage (ms)",
    "duration_s": "all steps (s)",
    "tp.busbw_bps": "TP bus bandwidth (bit/s)",
}
"""What is printed and plotted unless other figures are asked for."""
_PANELS = 4


def is_share(figure: str) -> bool:
    return figure.endswith("share") or (figure.startswith("goodput.") and not figure.endswith("_s"))


def figure_names(runs: Sequence[Mapping[str, Any]]) -> list[str]:
    return list(dict.fromkeys(name for run in runs for name in run.get("figures", ())))


def summarise(point: Point, runs: Sequence[Mapping[str, Any]], names: Sequence[str], *, intervals: bool) -> Row:
    """Failed runs count in ``failed`` and in no figure. A run that lacks a figure is left out of its mean."""
    done, errors = [run for run in runs if "figures" in run], [run["error"] for run in runs if "error" in run]
    row = point.values | {"runs": len(done), "failed": len(errors)}
    row["valid"] = all(run["valid"] for run in done) if done else None
    for name in names:
        samples = [value for run in done if (value := run["figures"].get(name)) is not None]
        cells: dict[str, float | None] = dict.fromkeys([name, f"{name}_low", f"{name}_high"])
        if samples:
            within = 0 if min(samples) >= 0 else -math.inf, 1 if is_share(name) and max(samples) <= 1 else math.inf
            cells = estimate(samples, within=within).cells(name)
            if min(samples) == max(samples):  # a count stays a whole number
                cells = {key: None if cell is None else samples[0] for key, cell in cells.items()}
        if name not in point.values:
            row |= cells if intervals else {name: cells[name]}
    return row | {"error": errors[0] if errors else None}


def headlines(rows: Sequence[Row]) -> list[str]:
    """The step time, and the other headline figures that differ between points or between repeats."""
    values = {
        name: [row[key] for row in rows for key in (name, f"{name}_low") if row.get(key) is not None]
        for name in HEADLINES
    }
    differ = [name for name, seen in values.items() if seen and not math.isclose(min(seen), max(seen), rel_tol=1e-6)]
    return list(dict.fromkeys(["step_s", *differ]))[:_PANELS]


def warnings(points: Sequence[Point], runs: Sequence[Sequence[Mapping[str, Any]]]) -> list[str]:
    """Each of the runs' warnings once, with where it arose."""
    places: dict[str, list[Point]] = {}
    for point, own in zip(points, runs, strict=True):
        for message in dict.fromkeys(message for run in own for message in run.get("warnings", ())):
            places.setdefault(message, []).append(point)
    found = [
        message if len(at) == len(points) else f"{at[0]}{f' and {len(at) - 1} more' if at[1:] else ''}: {message}"
        for message, at in places.items()
    ]
    slowdowns = {run["figures"]["slowdown"] for own in runs for run in own if "figures" in run}
    if len(slowdowns) > 1 and "slowdown" not in points[0].labels:
        found.append(
            f"slowdown: auto chose {min(slowdowns):g} to {max(slowdowns):g}, so the points' times and rates do not "
            f"compare; add --set slowdown={max(slowdowns):.0f}"
        )
    return found
