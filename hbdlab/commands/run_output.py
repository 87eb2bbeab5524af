"""What ``hbdlab run`` prints: a model's pace and the goodput, then groups, bandwidth, recoveries and traffic."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from hbdlab.commands.common import console, print_table
from hbdlab.commands.run_bandwidth import print_bandwidth
from hbdlab.commands.run_jobs import jobs_in_words, print_jobs, print_occupancy
from hbdlab.commands.run_model import print_model
from hbdlab.commands.run_program import print_program
from hbdlab.core.units import (
    format_duration,
    format_figure,
    format_rate,
    format_share,
    format_size,
    unit_of,
    without_noise,
)
from hbdlab.experiments.result.model import LOSSES, GoodputFigures, GoodputRow, RecoveryFigures, RunResult
from hbdlab.experiments.run.runner import Run
from hbdlab.experiments.scenario import Scenario
from hbdlab.topologies.hbd.khop import KHopRing
from hbdlab.topologies.hbd.pooled import NoHbd

_MOST_ROWS = 12
_SAMPLE_ROWS = 4
"""What is shown of a longer list. It cannot be read whole anyway, and would push the goodput off the screen."""
_MOST_NODES_IN_A_LINE = 16


def print_heading(run: Run) -> None:
    spec = run.engine.spec
    hbd, dcn = spec.cluster.hbd, spec.cluster.dcn
    demand = run.scenario.demand()
    slowdown = run.engine.slowdown
    fabric = f"K={hbd.k}" if isinstance(hbd, KHopRing) else hbd.label
    rails = f" on {dcn.rails} rails" if dcn.rails > 1 else ""
    hbd_rate = "no" if isinstance(hbd, NoHbd) else f"{format_rate(spec.hbd_bps, 4)} of"
    training = run.scenario.training()
    has = "A GPU's collectives reach" if training else "Each GPU has"
    rates = "their real rates" if training else "the hardware's rates"
    shape = f"{demand.tp} GPUs" if training else f"TP-{demand.tp}, DP-{demand.dp}"
    work = jobs_in_words(run.scenario) if run.scenario.jobs else f"{demand.groups:,} group(s) of {shape}"
    console().print(
        f"{hbd.nodes:,} nodes x {hbd.gpus_per_node} GPUs, {fabric}, under {dcn.tors:,} ToRs{rails} in "
        f"{dcn.pods} pod(s); {work}\n"
        f"{has} {hbd_rate} HBD and {format_rate(spec.dcn_bps, 4)} of DCN"
        + (f": {rates} over {slowdown:,.12g}" if slowdown != 1 else "")
    )


def print_result(result: RunResult, scenario: Scenario) -> None:
    if result.jobs:
        _print_several_jobs(result)
    else:
        _print_one_job(result, scenario)


def print_folder(folder: Path) -> None:
    console().print(f"Results, plots and report.html are in {folder}")


def _print_several_jobs(result: RunResult) -> None:
    print_jobs(result)
    recoveries = [replace(each, fault=f"{job.name}: {each.fault}") for job in result.jobs for each in job.recoveries]
    if recoveries:
        _print_recoveries(sorted(recoveries, key=lambda recovery: recovery.at_s))
    for name, figures in result.sections.items():
        if name not in ("lab", "queue", *result.jobs[0].sections):
            _print_section(name, figures)
    for job in [job for job in result.jobs if "program" in job.sections][:_SAMPLE_ROWS]:
        print_program(f"The program of {job.name}", job.sections["program"], job.recoveries)
    print_occupancy(result)


def _print_one_job(result: RunResult, scenario: Scenario) -> None:
    out = console()
    if result.model:
        print_model(result.model, result)
    if result.goodput:
        _print_goodput(result.goodput)
    groups = "Rings" if scenario.cluster.fabric in ("khop", "sip-ring") else "Groups"
    if result.groups == result.initial_groups:
        _print_rings(f"{groups} before and after", result.groups, result.groups, changed_mark="")
    else:
        _print_rings(f"{groups} before", result.initial_groups, result.groups, changed_mark="")
        _print_rings(f"{groups} after", result.groups, result.initial_groups, changed_mark="   (new)")
    if result.steps_done and not result.is_a_program:
        print_bandwidth(result, scenario)
    if result.recoveries:
        _print_recoveries(result.recoveries)
    dp = result.dp
    if dp.bytes and not result.is_a_program:
        across = f"{format_size(dp.cross_tor_bytes, 3)} ({dp.cross_tor_share:.1%}) crossed ToRs"
        where = "in the whole run" if result.model else "into the DCN"  # a model's DP may stay inside a domain
        out.print(f"\nThe GPUs sent {format_size(dp.bytes, 3)} of DP {where}, and {across}.")
    for name, figures in result.sections.items():
        if name == "program":
            print_program("The program", figures, result.recoveries)
        elif name != "lab":  # it only repeats an option
            _print_section(name, figures)
    at_goodput = f", at a goodput of {format_share(result.goodput.share)}" if result.goodput else ""
    duration = format_duration(result.duration_s)
    out.print(f"\n{result.steps_in_words} in {duration}{at_goodput}.")


def print_warnings(result: RunResult) -> None:
    out = console(stderr=True)
    for warning in result.warnings:
        out.print(f"warning: {warning}", style="yellow")
    if not result.valid:
        out.print("NOT VALID: this run's times are not the network's.", style="bold red")


def _print_goodput(goodput: GoodputFigures) -> None:
    out = console()
    span, step = format_duration(goodput.span_s), format_duration(goodput.healthy_step_s or 0.0)
    out.print(f"\nGoodput {format_share(goodput.share)} of {span}; a healthy step takes {step}", style="bold")
    for key, words in LOSSES.items():
        if share := without_noise(getattr(goodput, key) or 0.0):
            out.print(f"  {format_share(share):>7}  {format_duration(share * goodput.span_s):>9}  {words}")
    if goodput.rows:
        _print_rivals(goodput.rows)
    for note in goodput.notes:
        out.print(f"  {note}")


def _print_rivals(rows: Sequence[GoodputRow]) -> None:
    lines = []
    for row in rows:
        speed = row.speed_beside(rows[0])
        step = row.healthy_step_s and format_duration(row.healthy_step_s)
        shares = [format_share(getattr(row, key)) for key in ("goodput", *LOSSES)]
        lines.append([row.architecture, None if speed is None else f"{speed:.3f}", step, *shares, row.restarts])
    columns = ["architecture", "speed", "healthy\nstep", "goodput", *LOSSES, "restarts"]
    print_table("The same job and faults on each fabric; speed is kept work a second, over this run's", columns, lines)


def _rows_shown(rows: int) -> int:
    return rows if rows <= _MOST_ROWS else _SAMPLE_ROWS


def _print_rings(title: str, groups: list[list[str]], others: list[list[str]], changed_mark: str) -> None:
    """Where not all of them fit, those that are not among the ``others`` come first."""
    out = console()
    out.print(f"\n{title}", style="bold")
    unchanged = set(map(tuple, others))
    shown = _rows_shown(len(groups))
    if shown < len(groups):
        groups = sorted(groups, key=lambda group: tuple(group) in unchanged)
    for group in groups[:shown]:
        mark = "" if tuple(group) in unchanged else changed_mark
        out.print(f"  {_ring(group)}{mark}")
    if not groups:
        out.print("  none")
    elif shown < len(groups):
        out.print(f"  and {len(groups) - shown:,} more")


def _ring(nodes: list[str]) -> str:
    if len(nodes) > _MOST_NODES_IN_A_LINE:
        nodes = [*nodes[:3], f"({len(nodes) - 6:,} more)", *nodes[-3:]]
    return " = ".join(nodes)


def _print_recoveries(recoveries: Sequence[RecoveryFigures]) -> None:
    """Where not all of them fit, the dearest are shown."""
    title = "Recoveries, timed from the fault"
    if len(recoveries) > _MOST_ROWS:
        recoveries = sorted(recoveries, key=lambda recovery: -(recovery.lost_s or 0.0))
        title += ", the dearest first"
    rows = [
        [
            _fault_name(recovery.fault),
            format_duration(recovery.at_s, 4),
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
    columns = ["fault", "at", "detected", "rewired", "outage\nover", "job\nresumed", "groups\ntouched"]
    print_table(title, [*columns, "ended\nby", "it\ncost"], rows, _rows_shown(len(rows)), "in result.json")


def _fault_name(fault: str) -> str:
    """It may list thousands of nodes, and one that was cut in the middle would name another."""
    targets = fault.split(",")
    return fault if len(targets) <= 5 else f"{','.join(targets[:3])} and {len(targets) - 3:,} more"


def _ms(value: float | None) -> str | None:
    return None if value is None else format_duration(value / 1e3)


def _print_section(name: str, figures: Mapping[str, Any]) -> None:
    """An optional part's figures: plain values first, then each list of records as a table, then its notes."""
    if plain := [(key, _cell(key, value)) for key, value in figures.items() if not isinstance(value, list | dict)]:
        print_table(name, ["figure", "value"], plain)
    for key, rows in figures.items():
        if isinstance(rows, list) and rows and isinstance(rows[0], dict):
            columns = list(rows[0])
            cells = [[_cell(column, row.get(column)) for column in columns] for row in rows]
            print_table(f"{name}: {key}", columns, cells, _MOST_ROWS, "in result.json")
    for note in figures.get("notes", ()):
        console().print(f"  {note}")


def _cell(key: str, value: object) -> object:
    if isinstance(value, list):
        return " ".join(map(str, value))
    if isinstance(value, bool) or not isinstance(value, int | float):
        return value
    if isinstance(value, int) and not unit_of(key):
        return value  # it may be a name, such as a checksum or an MTU of 9000
    return format_figure(value, unit_of(key))
