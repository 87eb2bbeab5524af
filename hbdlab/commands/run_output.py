"""What ``hbdlab run`` shows: progress while it runs, then the rings, the bandwidth, the recoveries and the traffic."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path
from typing import Any

from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn

from hbdlab.commands.common import console, print_table
from hbdlab.core.units import format_rate, format_size
from hbdlab.emulator.events import Emit, Event, Injected, Noted, Started, Steps
from hbdlab.experiments.result.model import RECOVERY_TIMES, CollectiveFigures, RecoveryFigures, RunResult
from hbdlab.experiments.run.runner import Run
from hbdlab.experiments.scenario import Scenario

_MOST_ROWS = 12
_MOST_FAULT_LINES = 48
_print_some = partial(print_table, most=_MOST_ROWS, rest="in result.json")


def print_heading(run: Run) -> None:
    spec = run.engine.spec
    ring = spec.cluster.ring
    tree = spec.cluster.tree
    demand = run.scenario.demand()
    slowdown = run.engine.slowdown
    console().print(
        f"{ring.nodes:,} nodes x {ring.gpus_per_node} GPUs, K={ring.k}, under {tree.tors:,} ToRs in "
        f"{tree.pods} pod(s); {demand.groups:,} group(s) of TP-{demand.tp}, DP-{demand.dp}\n"
        f"Each GPU has {format_rate(spec.hbd_bps, 4)} of HBD and {format_rate(spec.dcn_bps, 4)} of DCN"
        + (f": the hardware's rates over {slowdown:,.12g}" if slowdown != 1 else "")
    )


@contextmanager
def progress(steps: int) -> Iterator[Emit]:
    """Gives what to call with each event of a run of so many steps."""
    out = console(stderr=True)
    columns = TextColumn("{task.description}"), BarColumn(), MofNCompleteColumn(), TimeElapsedColumn()
    with Progress(*columns, console=out, transient=True, disable=not out.is_terminal, refresh_per_second=4) as bar:
        yield _RunProgress(bar, steps).show


class _RunProgress:
    """A bar on a terminal, and elsewhere a line for each tenth of the steps. The first faults get a line each."""

    def __init__(self, bar: Progress, steps: int) -> None:
        self._bar = bar
        self._steps = steps
        self._task = bar.add_task("starting", total=steps)
        self._next_line_at_step = 0.0
        self._fault_lines = 0

    def show(self, event: Event) -> None:
        match event:
            case Started():
                self._bar.update(self._task, description="steps")
            case Steps():
                self._show_steps(event)
            case Injected():
                self._show_fault(event.t, event.fault)
            case Noted():
                self._show_fault(event.t, event.message)

    def _show_steps(self, steps: Steps) -> None:
        done = steps.step + steps.count - 1
        self._bar.update(self._task, completed=done)
        if self._bar.disable and done >= self._next_line_at_step:
            self._bar.console.print(f"{steps.t:9.3f} s  step {done:,} of {self._steps:,}")
            self._next_line_at_step = done + self._steps / 10

    def _show_fault(self, t: float, text: str) -> None:
        self._fault_lines += 1
        if self._fault_lines <= _MOST_FAULT_LINES:
            self._bar.console.print(f"{t:9.3f} s  {text}"[:200])
        if self._fault_lines == _MOST_FAULT_LINES:
            self._bar.console.print("Later faults are only in events.jsonl.")


def print_result(result: RunResult, scenario: Scenario, saved_in: Path | None) -> None:
    out = console()
    _print_rings("Rings before", result.initial_groups, result.groups, changed_mark="")
    _print_rings("Rings after", result.groups, result.initial_groups, changed_mark="   (new)")
    if result.steps_done:
        _print_bandwidth(result, scenario)
    if result.recoveries:
        _print_recoveries(result.recoveries)
    dp = result.dp
    if dp.bytes:
        across = f"{format_size(dp.cross_tor_bytes, 3)} ({dp.cross_tor_share:.1%}) crossed ToRs"
        out.print(f"\nThe GPUs sent {format_size(dp.bytes, 3)} into the Fat-Tree, and {across}.")
    for name, figures in result.sections.items():
        if name != "lab":  # it only repeats an option
            _print_section(name, figures)
    if result.goodput:
        _print_section("goodput", asdict(result.goodput))
    out.print(f"\n{result.steps_done:,} of {result.steps_asked:,} steps in {result.duration_s:,.2f} s.")
    if saved_in:
        out.print(f"Results, plots and report.html are in {saved_in}")


def print_warnings(result: RunResult) -> None:
    out = console(stderr=True)
    for warning in result.warnings:
        out.print(f"warning: {warning}", style="yellow")
    if not result.valid:
        out.print("NOT VALID: this run's times are not the network's.", style="bold red")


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
    rows = []
    for recovery in recoveries:
        times = [_ms(getattr(recovery, name)) for name in RECOVERY_TIMES]
        rows.append([recovery.fault[:40], f"{recovery.at_s:.3f}", *times, recovery.groups_touched])
    columns = ["fault", "at (s)", "detected", "rewired", "outage over", "job resumed", "groups touched"]
    _print_some("Recoveries, in ms from the fault", columns, rows)


def _ms(value: float | None) -> str:
    return "never" if value is None else f"{value:,.2f}"


@dataclass(frozen=True)
class _NcclRow:
    name: str
    collective: str
    size_bytes: int
    figures: CollectiveFigures
    ideal_bps: float


def _print_bandwidth(result: RunResult, scenario: Scenario) -> None:
    job = scenario.job
    collective = job.collective
    slowdown = result.scenario["slowdown"]
    hbd_bps = result.tp.ideal_bps
    dcn_bps = result.dp.ideal_bps
    assert hbd_bps
    assert dcn_bps

    spans = {"TP": result.tp, "before": result.tp_before, "after": result.tp_after}
    rows = [_NcclRow(name, collective, job.tp_bytes, figures, hbd_bps) for name, figures in spans.items() if figures]
    rows.append(_NcclRow("DP", "all-reduce", job.dp_bytes, result.dp, dcn_bps))
    title = f"TP {collective}, DP all-reduce: medians" if job.dp > 1 else f"TP {collective}: medians"
    if result.recoveries:
        title += "; TP also before and after the faults"
    _print_nccl(title, rows, slowdown)

    if result.sizes:
        rows = [
            _NcclRow("" if size.valid else "*", collective, size.size_bytes, size, hbd_bps) for size in result.sizes
        ]
        _print_nccl(f"{collective} by size, on the healthy cluster", rows, slowdown)
        if not all(size.valid for size in result.sizes):
            console().print("* not valid: the host or the shaper's burst set this row's time, not the links")
    if slowdown != 1:
        console().print(f"hw bus: busbw at the hardware's rates, which are {slowdown:,.12g} times these")


def _print_nccl(title: str, rows: Sequence[_NcclRow], slowdown: float) -> None:
    """The columns of nccl-tests, which counts in bytes and decimal units. Sums that nothing checked get a dash."""
    unit, unit_bps = ("GB/s", 8e9) if rows[0].ideal_bps >= 8e9 else ("MB/s", 8e6)
    columns = ["", "size\n(B)", "count", "type", "redop", "time\n(us)"]
    columns += [f"algbw\n({unit})", f"busbw\n({unit})", "#wrong", "of\nideal"]
    if slowdown != 1:
        columns.append("hw bus\n(GB/s)")
    table = []
    above_ideal = False
    for row in rows:
        figures = row.figures
        if figures.time_s is None or figures.algbw_bps is None or figures.busbw_bps is None:
            continue
        cells = [
            row.name,
            row.size_bytes,
            row.size_bytes // 4,
            "float",
            "sum" if "reduce" in row.collective else "none",
            _us(figures.time_s),
            f"{figures.algbw_bps / unit_bps:.2f}",
            f"{figures.busbw_bps / unit_bps:.2f}",
            figures.wrong,
            f"{figures.busbw_bps / row.ideal_bps:.1%}".replace("100.0", "100"),
        ]
        if slowdown != 1:
            cells.append(f"{figures.busbw_bps * slowdown / 8e9:.1f}")
        table.append(cells)
        above_ideal |= figures.busbw_bps > 1.001 * row.ideal_bps
    print_table(title, columns, table)
    if above_ideal:
        console().print("over 100%: an idle link lets its first frames through at once, which shows in a short message")


def _us(seconds: float) -> str:
    decimals = 0 if seconds >= 0.01 else 1
    return f"{seconds * 1e6:.{decimals}f}"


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
