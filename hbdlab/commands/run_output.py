"""What ``hbdlab run`` prints: the goodput first, then the groups, the bandwidth, the recoveries and the traffic."""

from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from hbdlab.commands.common import console, print_table
from hbdlab.commands.run_bandwidth import print_bandwidth
from hbdlab.core.units import format_duration, format_rate, format_size
from hbdlab.experiments.result.model import LOSSES, GoodputFigures, GoodputRow, RecoveryFigures, RunResult
from hbdlab.experiments.run.runner import Run
from hbdlab.experiments.scenario import Scenario
from hbdlab.topologies.hbd.khop import KHopRing
from hbdlab.topologies.hbd.pooled import NoHbd

_MOST_ROWS = 12
_print_some = partial(print_table, most=_MOST_ROWS, rest="in result.json")


def print_heading(run: Run) -> None:
    spec = run.engine.spec
    hbd, dcn = spec.cluster.hbd, spec.cluster.dcn
    demand = run.scenario.demand()
    slowdown = run.engine.slowdown
    fabric = f"K={hbd.k}" if isinstance(hbd, KHopRing) else hbd.label
    rails = f" on {dcn.rails} rails" if dcn.rails > 1 else ""
    hbd_rate = "no" if isinstance(hbd, NoHbd) else f"{format_rate(spec.hbd_bps, 4)} of"
    console().print(
        f"{hbd.nodes:,} nodes x {hbd.gpus_per_node} GPUs, {fabric}, under {dcn.tors:,} ToRs{rails} in "
        f"{dcn.pods} pod(s); {demand.groups:,} group(s) of TP-{demand.tp}, DP-{demand.dp}\n"
        f"Each GPU has {hbd_rate} HBD and {format_rate(spec.dcn_bps, 4)} of DCN"
        + (f": the hardware's rates over {slowdown:,.12g}" if slowdown != 1 else "")
    )


def print_result(result: RunResult, scenario: Scenario, saved_in: Path | None) -> None:
    out = console()
    if result.goodput:
        _print_goodput(result.goodput)
    groups = "Rings" if scenario.cluster.fabric in ("khop", "sip-ring") else "Groups"
    _print_rings(f"{groups} before", result.initial_groups, result.groups, changed_mark="")
    _print_rings(f"{groups} after", result.groups, result.initial_groups, changed_mark="   (new)")
    if result.steps_done:
        print_bandwidth(result, scenario)
    if result.recoveries:
        _print_recoveries(result.recoveries)
    dp = result.dp
    if dp.bytes:
        across = f"{format_size(dp.cross_tor_bytes, 3)} ({dp.cross_tor_share:.1%}) crossed ToRs"
        out.print(f"\nThe GPUs sent {format_size(dp.bytes, 3)} of DP into the DCN, and {across}.")
    for name, figures in result.sections.items():
        if name != "lab":  # it only repeats an option
            _print_section(name, figures)
    at_goodput = f", at a goodput of {_percent(result.goodput.share)}" if result.goodput else ""
    out.print(f"\n{result.steps_done:,} of {result.steps_asked:,} steps in {result.duration_s:,.2f} s{at_goodput}.")
    if saved_in:
        out.print(f"Results, plots and report.html are in {saved_in}")


def print_warnings(result: RunResult) -> None:
    out = console(stderr=True)
    for warning in result.warnings:
        out.print(f"warning: {warning}", style="yellow")
    if not result.valid:
        out.print("NOT VALID: this run's times are not the network's.", style="bold red")


def _print_goodput(goodput: GoodputFigures) -> None:
    out = console()
    span, step = format_duration(goodput.span_s), format_duration(goodput.healthy_step_s or 0.0)
    out.print(f"\nGoodput {_percent(goodput.share)} of {span}; a healthy step takes {step}", style="bold")
    for key, words in LOSSES.items():
        if share := getattr(goodput, key):
            out.print(f"  {_percent(share):>7}  {format_duration(share * goodput.span_s):>9}  {words}")
    if goodput.rows:
        _print_rivals(goodput.rows)
    for note in goodput.notes:
        out.print(f"  {note}")


def _print_rivals(rows: Sequence[GoodputRow]) -> None:
    lines = []
    for row in rows:
        speed = row.speed_beside(rows[0])
        step = row.healthy_step_s and format_duration(row.healthy_step_s)
        shares = [_percent(getattr(row, key)) for key in ("goodput", *LOSSES)]
        lines.append([row.architecture, None if speed is None else f"{speed:.3f}", step, *shares, row.restarts])
    columns = ["architecture", "speed", "healthy\nstep", "goodput", *LOSSES, "restarts"]
    print_table("The same job and faults on each fabric; speed is kept work a second, over this run's", columns, lines)


def _percent(share: float) -> str:
    return "<0.01%" if 0 < share < 5e-5 else f"{share:.2%}"


def _print_rings(title: str, groups: list[list[str]], others: list[list[str]], changed_mark: str) -> None:
    """Where not all of them fit, those that are not among the ``others`` come first."""
    out = console()
    out.print(f"\n{title}", style="bold")
    unchanged = set(map(tuple, others))
    if len(groups) > _MOST_ROWS:
        groups = sorted(groups, key=lambda group: tuple(group) in unchanged)
    for group in groups[:_MOST_ROWS]:
        mark = "" if tuple(group) in unchanged else changed_mark
        out.print(f"  {' = '.join(group)}{mark}")
    if not groups:
        out.print("  none")
    elif len(groups) > _MOST_ROWS:
        out.print(f"  and {len(groups) - _MOST_ROWS:,} more")


def _print_recoveries(recoveries: Sequence[RecoveryFigures]) -> None:
    """Where not all of them fit, the dearest are shown."""
    title = "Recoveries, in ms from the fault"
    if len(recoveries) > _MOST_ROWS:
        recoveries = sorted(recoveries, key=lambda recovery: -(recovery.lost_s or 0.0))
        title += ", the dearest first"
    rows = [
        [
            recovery.fault[:40],
            f"{recovery.at_s:.3f}",
            _ms(recovery.detect_ms),
            _ms(recovery.rewire_ms),
            _ms(recovery.outage_ms) or "never",
            _ms(recovery.resume_ms),
            recovery.groups_touched,
            recovery.ended_by,
            format_duration(recovery.lost_s or 0.0),
        ]
        for recovery in recoveries
    ]
    columns = ["fault", "at (s)", "detected", "rewired", "outage\nover", "job\nresumed", "groups\ntouched"]
    _print_some(title, [*columns, "ended\nby", "it\ncost"], rows)


def _ms(value: float | None) -> str | None:
    return None if value is None else f"{value:,.2f}"


def _print_section(name: str, figures: Mapping[str, Any]) -> None:
    """An optional part's figures: plain values first, then each list of records as a table, then its notes."""
    if plain := [(key, _cell(value)) for key, value in figures.items() if not isinstance(value, list | dict)]:
        print_table(name, ["figure", "value"], plain)
    for key, rows in figures.items():
        if isinstance(rows, list) and rows and isinstance(rows[0], dict):
            columns = list(rows[0])
            _print_some(f"{name}: {key}", columns, [[_cell(row.get(column)) for column in columns] for row in rows])
    for note in figures.get("notes", ()):
        console().print(f"  {note}")


def _cell(value: object) -> object:
    if isinstance(value, list):
        return " ".join(map(str, value))
    if isinstance(value, float):
        return f"{value:,.0f}" if abs(value) >= 1e4 else f"{value:.4g}"
    return value
