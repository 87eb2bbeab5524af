"""What ``hbdlab run`` shows: progress while it runs, then the rings, the bandwidth, the recoveries and the traffic."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn

from hbdlab.commands.common import console, print_table
from hbdlab.core.units import format_rate, format_size
from hbdlab.emulator.events import Record
from hbdlab.emulator.spec import RunSpec
from hbdlab.experiments.result.summary import bandwidth, by_name, median_of
from hbdlab.experiments.run.runner import Run

_MOST_ROWS = 12
_SHOWN_APART = {"lab", "sizes", "tp", "dp", "scenario"}
_print_some = partial(print_table, most=_MOST_ROWS, rest="in result.json")


def print_heading(run: Run) -> None:
    spec, slowdown = run.engine.spec, run.engine.slowdown
    ring, tree, demand = spec.cluster.ring, spec.cluster.tree, spec.demand
    console().print(
        f"{ring.nodes:,} nodes x {ring.gpus_per_node} GPUs, K={ring.k}, under {tree.tors:,} ToRs in "
        f"{tree.pods} pod(s); {demand.groups:,} group(s) of TP-{demand.tp}, DP-{demand.dp}\n"
        f"Each GPU has {format_rate(spec.hbd_bps, 4)} of HBD and {format_rate(spec.dcn_bps, 4)} of DCN"
        + (f": the hardware's rates over {slowdown:,.12g}" if slowdown != 1 else "")
    )


@contextmanager
def progress(spec: RunSpec) -> Iterator[Callable[[Record], None]]:
    out = console(stderr=True)
    columns = TextColumn("{task.description}"), BarColumn(), MofNCompleteColumn(), TimeElapsedColumn()
    with Progress(*columns, console=out, transient=True, disable=not out.is_terminal, refresh_per_second=4) as bar:
        task, told, next_line = bar.add_task("starting", total=spec.job.steps), 0, 0.0

        def watch(record: Record) -> None:
            nonlocal told, next_line
            if record["event"] == "started":
                bar.update(task, description="steps")
            elif record["event"] == "steps":
                done = record["step"] + record["count"] - 1
                bar.update(task, completed=done)
                if not out.is_terminal and done >= next_line:
                    out.print(f"{record['t']:9.3f} s  step {done:,} of {spec.job.steps:,}")
                    next_line = done + spec.job.steps / 10
            elif record["event"] in ("fault", "note") and (told := told + 1) <= 4 * _MOST_ROWS:
                out.print(f"{record['t']:9.3f} s  {record.get('fault') or record['message']}"[:200])
                if told == 4 * _MOST_ROWS:
                    out.print("Later faults are only in events.jsonl.")

        yield watch


def print_result(run: Run, folder: Path) -> None:
    result = run.result or {}
    _print_rings(result["initial_groups"], result["groups"])
    if result["steps_done"]:
        _print_bandwidth(run, result)
    if recoveries := result["recoveries"]:
        times = ("detect_ms", "rewire_ms", "outage_ms", "resume_ms")
        rows = [
            [r["fault"][:40], f"{r['at_s']:.3f}", *(_ms(r[key]) for key in times), r["groups_touched"]]
            for r in recoveries
        ]
        columns = ["fault", "at (s)", "detected", "rewired", "outage over", "job resumed", "groups touched"]
        _print_some("Recoveries, in ms from the fault", columns, rows)
    out, dp = console(), result["dp"]
    if dp["bytes"]:
        across = f"{format_size(dp['cross_tor_bytes'], 3)} ({dp['cross_tor_bytes'] / dp['bytes']:.1%}) crossed ToRs"
        out.print(f"\nThe GPUs sent {format_size(dp['bytes'], 3)} into the Fat-Tree, and {across}.")
    for name, figures in result.items():
        if isinstance(figures, dict) and name not in _SHOWN_APART:
            _print_section(name, figures)
    steps = f"{result['steps_done']:,} of {run.engine.spec.job.steps:,} steps in {result['duration_s']:,.2f} s"
    out.print(f"\n{steps}." + (f"\nResults, plots and report.html are in {folder}" if run.saved else ""))


def _ms(value: float | None) -> str:
    return "never" if value is None else f"{value:,.2f}"


def _print_rings(before: list[list[str]], after: list[list[str]]) -> None:
    first, last = set(map(tuple, before)), set(map(tuple, after))
    out = console()
    for title, groups, other in (("Rings before", before, last), ("Rings after", after, first)):
        out.print(f"\n{title}", style="bold")
        changed_first = sorted(groups, key=lambda group: len(groups) > _MOST_ROWS and tuple(group) in other)
        for group in changed_first[:_MOST_ROWS]:
            out.print(f"  {' = '.join(group)}{'' if other is last or tuple(group) in other else '   (new)'}")
        if not 0 < len(groups) <= _MOST_ROWS:
            out.print(f"  and {len(groups) - _MOST_ROWS:,} more" if groups else "  none")


def _print_bandwidth(run: Run, result: Mapping[str, Any]) -> None:
    spec, slowdown, job = run.engine.spec, run.engine.slowdown, run.engine.spec.job
    steps = by_name(run.records)["steps"]
    spans = {"TP": steps}
    if recoveries := result["recoveries"]:
        spans["before"] = [step for step in steps if step["t"] < recoveries[0]["at_s"]]
        spans["after"] = [step for step in steps if step["t"] > recoveries[-1]["at_s"]]
    rows = []
    for name, some in spans.items():
        figures = bandwidth(job.collective, spec.demand.tp, job.tp_bytes, median_of(some, "tp_s"))
        rows.append((name, job.tp_bytes, figures | {"wrong": sum(step["tp_wrong"] for step in some)}, spec.hbd_bps))
    rows.append(("DP", job.dp_bytes, result["dp"], spec.dcn_bps))
    title = f"TP {job.collective}{', DP all-reduce' * (spec.demand.dp > 1)}: medians"
    _print_nccl(title + "; TP also before and after the faults" * bool(recoveries), rows, job.collective, slowdown)
    if sizes := result.get("sizes"):
        rows = [("" if row["valid"] else "*", row["size_bytes"], row, spec.hbd_bps) for row in sizes]
        _print_nccl(f"{job.collective} by size, on the healthy cluster", rows, job.collective, slowdown)
        if not all(row["valid"] for row in sizes):
            console().print("* not valid: the host or the shaper's burst set this row's time, not the links")
    if slowdown != 1:
        console().print(f"hw bus: busbw at the hardware's rates, which are {slowdown:,.12g} times these")


def _print_nccl(
    title: str, rows: Sequence[tuple[str, int, Mapping[str, Any], float]], collective: str, slowdown: float
) -> None:
    """The columns of nccl-tests, which counts in bytes and decimal units."""
    unit, scale = ("GB/s", 8e9) if rows[0][3] >= 8e9 else ("MB/s", 8e6)
    columns = [
        "",
        "size\n(B)",
        "count",
        "type",
        "redop",
        "time\n(us)",
        f"algbw\n({unit})",
        f"busbw\n({unit})",
        "#wrong",
    ]
    columns += ["of\nideal", *(["hw bus\n(GB/s)"] if slowdown != 1 else [])]
    table = []
    for name, size, row, ideal_bps in rows:
        if row["time_s"]:
            redop = "sum" if "reduce" in collective or name == "DP" else "none"
            rates = f"{row['algbw_bps'] / scale:.2f}", f"{row['busbw_bps'] / scale:.2f}"
            cells = [name, size, size // 4, "float", redop, _us(row["time_s"]), *rates, row["wrong"]]
            cells += [
                f"{row['busbw_bps'] / ideal_bps:.1%}".replace("100.0", "100"),
                f"{row['busbw_bps'] * slowdown / 8e9:.1f}",
            ]
            table.append(cells[: len(columns)])
    print_table(title, columns, table)
    if any((row["busbw_bps"] or 0) > 1.001 * ideal_bps for _, _, row, ideal_bps in rows):
        console().print("over 100%: an idle link lets its first frames through at once, which shows in a short message")


def _us(seconds: float) -> str:
    return f"{seconds * 1e6:.{0 if seconds >= 0.01 else 1}f}"


def _print_section(name: str, figures: Mapping[str, Any]) -> None:
    """An optional part's figures: plain values first, then each list of records as a table, then its notes."""
    if plain := [(key, _cell(value)) for key, value in figures.items() if not isinstance(value, list | dict)]:
        print_table(name, ["figure", "value"], plain)
    for key, rows in figures.items():
        if isinstance(rows, list) and rows and isinstance(rows[0], dict):
            _print_some(f"{name}: {key}", list(rows[0]), [[_cell(row.get(c)) for c in rows[0]] for row in rows])
    for note in figures.get("notes", ()):
        console().print(f"  {note}")


def _cell(value: object) -> object:
    if isinstance(value, list):
        return " ".join(map(str, value))
    return (f"{value:,.0f}" if abs(value) >= 1e4 else f"{value:.4g}") if isinstance(value, float) else value
