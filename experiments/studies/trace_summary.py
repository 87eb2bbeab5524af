"""What a fault trace says by itself: how many servers were down, when, and for how long."""

from collections.abc import Sequence

import numpy as np
from matplotlib.figure import Figure

from hbdlab.experiments.studies.charts import label, look, panels
from hbdlab.experiments.studies.study import Column, Row, Study
from hbdlab.experiments.traces.fault_trace import Trace
from hbdlab.experiments.traces.layout import Outage, Timeline

_COLUMNS = (
    Column("trace", "trace"),
    Column("days", "days", ".5g"),
    Column("trace_nodes", "servers", ","),
    Column("faulty_servers", "ever faulty", ","),
    Column("faults", "faults", ","),
    Column("mean_faulty_ratio", "mean faulty", ".3%"),
    Column("median_faulty_ratio", "median", ".2%"),
    Column("p99_faulty_ratio", "p99", ".2%"),
    Column("peak_faulty_ratio", "peak", ".2%"),
    Column("mean_repair_days", "mean repair, days", ".3g"),
)


def trace_study(trace: Trace, trace_nodes: int | None) -> Study:
    servers = trace.fleet(trace_nodes)
    numbers = {server: number for number, server in enumerate({fault.server: 0 for fault in trace.faults})}
    timeline = Timeline((Outage(f.start_day, f.end_day, numbers[f.server]) for f in trace.faults), trace.days)
    faulty = timeline.faulty_nodes() / servers
    order = np.argsort(faulty)
    median, p99 = faulty[order][np.searchsorted(np.cumsum(timeline.lengths[order]) / trace.days, [0.5, 0.99])]
    lengths = sorted(fault.end_day - fault.start_day for fault in trace.faults)
    row = {
        "trace": trace.name,
        "synthetic": trace.synthetic,
        "days": trace.days,
        "trace_nodes": servers,
        "faulty_servers": len(numbers),
        "faults": len(trace.faults),
        "zero_length_faults": lengths.count(0),
        "mean_faulty_ratio": float(np.average(faulty, weights=timeline.lengths)),
        "median_faulty_ratio": float(median),
        "p99_faulty_ratio": float(p99),
        "peak_faulty_ratio": float(faulty.max()),
        "mean_repair_days": float(np.mean(lengths)),
        "median_repair_days": float(np.median(lengths)),
    }
    series = [
        {"day": day, "faulty_ratio": ratio}
        for day, ratio in zip(timeline.edges.tolist(), [*faulty.tolist(), float(faulty[-1])], strict=True)
    ]
    return Study(
        "trace",
        "Faulty servers, weighted by time",
        [row],
        _COLUMNS,
        lambda: _plot(row, series, lengths),
        {"trace": trace.name, "trace_nodes": servers},
        trace.caveats(trace_nodes),
        {"trace-over-time": series} | ({"synthetic-trace": _events(trace)} if trace.synthetic else {}),
    )


def _events(trace: Trace) -> list[Row]:
    return [
        {"node_id": fault.server, "event_time": day, "event_type": kind, "fault_type": fault.kind}
        for fault in trace.faults
        for day, kind in ((fault.start_day, "fault_start"), (fault.end_day, "fault_end"))
    ]


def _plot(row: Row, series: Sequence[Row], lengths: Sequence[float]) -> Figure:
    figure, (over_time, repairs) = panels(2, height_in=2.8, share_y=False)
    colour = look(0)["color"]
    days, ratios = ([point[key] for point in series] for key in ("day", "faulty_ratio"))
    over_time.step(days, ratios, where="post", color=colour, linewidth=0.8)
    mean = row["mean_faulty_ratio"]
    over_time.axhline(mean, color="black", linestyle="--", linewidth=0.8, label=f"mean, {mean:.2%}")
    over_time.legend(frameon=False, fontsize=8)
    over_time.set_ylim(bottom=0)
    label(over_time, "Day", "Faulty servers", title=row["trace"], percent="y")
    repairs.ecdf(lengths, color=colour)
    repairs.set_xscale("symlog", linthresh=0.01, linscale=0.5)
    repairs.set_xlim(left=0)
    repairs.xaxis.set_major_formatter("{x:g}")
    label(repairs, "Days since the fault began", "Faults repaired", title=f"{row['faults']:,} faults", percent="y")
    return figure
