"""Throughput, groups, link loads and OpenFlow messages, thinned to what a page can hold."""

from bisect import bisect_left, bisect_right
from itertools import accumulate, pairwise
from math import ceil, inf
from typing import Any

from hbdlab.emulator.events import Record
from hbdlab.experiments.report.saved import SavedRun
from hbdlab.experiments.result.summary import median_of

CHART_POINTS = 500
MAX_LOADS = 200_000
MAX_MESSAGES = 20_000
MAX_MESSAGES_PER_FAULT = 400
LOAD_STEPS = 1_000


def throughput(run: SavedRun) -> list[list[float]]:
    """[end, HBD, DP, cross-ToR] for each interval from 0 on, in bits a second.

    The log holds running totals, so the samples that are kept still average exactly.
    """
    keys = ("hbd_bytes", "dp_bytes", "cross_tor_bytes")
    logged, shortest = _distinct(run.events("traffic")), run.end_s / CHART_POINTS
    if run.result["engine"] == "flow":
        logged = _whole_steps(logged, run.events("steps"))
    samples = [dict.fromkeys(("t", *keys), 0)]
    for sample in logged:
        if sample["t"] - samples[-1]["t"] >= shortest:
            samples.append(sample)
    if logged and samples[-1] is not logged[-1]:
        samples[max(1, len(samples) - 1) :] = [logged[-1]]
    return [
        [now["t"], *(float(f"{8 * (now[key] - last[key]) / (now['t'] - last['t']):.4g}") for key in keys)]
        for last, now in pairwise(samples)
    ]


def _whole_steps(totals: list[Record], steps: list[Record]) -> list[Record]:
    """The flow engine logs at steps' ends and at faults. Beside whole steps' averages, part of one is a false spike.

    So a sample within a step stays only where it begins or ends a stall.
    """
    ends, stall_s = {step["t"] for step in steps}, 1.5 * (median_of(steps, "step_s") or 0)
    times = [0.0, *(sample["t"] for sample in totals), inf]
    return [
        sample
        for sample, before, after in zip(totals, times, times[2:], strict=False)
        if sample["t"] in ends or max(sample["t"] - before, after - sample["t"]) > stall_s
    ]


def _distinct(samples: list[Record]) -> list[Record]:
    return list({sample["t"]: sample for sample in samples if sample["t"] > 0}.values())


def _thinned(samples: list[Record], most: int) -> list[Record]:
    """The last of each stretch of time."""
    if len(samples) <= most:
        return samples
    return list({ceil(sample["t"] / samples[-1]["t"] * most): sample for sample in samples}.values())


def group_counts(run: SavedRun) -> list[list[float]]:
    """[end, groups] for each interval from 0 on. Of the changes within one point of the chart, the last counts."""
    changes = run.events("rings")
    counts = accumulate(len(change["formed"]) - len(change["broken"]) for change in changes)
    since = {0: (0.0, 0)}
    for change, count in zip(changes, counts, strict=True):
        t = max(0.0, change["t"])
        since[ceil(t / (run.end_s or 1) * CHART_POINTS)] = t, count
    return [[end, count] for (_, count), (end, _) in pairwise([*since.values(), (run.end_s, 0)])]


def link_loads(run: SavedRun) -> dict[str, Any]:
    """Every link's mean use upwards and downwards, in the order of ``FatTree.links``, between one fault and the next.

    ``after`` picks one of the ``intervals`` for the start and then for each fault. ``peak`` is the highest share of its
    rate that any link carried, and the loads are in thousandths of that.
    """
    tree, logged = run.cluster.tree, _link_totals(run)
    if not any(sample["bytes"] for sample in logged):
        return {"peak": 0, "steps": LOAD_STEPS, "intervals": [], "after": []}
    rates = {"-".join(link): tree.rate_bps(link, run.node_dcn_bps) for link in tree.links()}
    samples = [{"t": 0, "bytes": {}}, *_thinned(logged, max(1, MAX_LOADS // (4 * len(rates))))]
    times, edges = [sample["t"] for sample in samples], [0.0, *(fault["t"] for fault in run.events("fault")), inf]
    spans = [_span(times, edge, edges[bisect_right(edges, edge)]) for edge in edges[:-1]]
    uses = {span: _use(rates, samples[span[0]], samples[span[1]]) for span in dict.fromkeys(spans)}
    peak = max(map(max, uses.values()))
    intervals = [
        {"began": times[first], "end": times[last]}
        | {"loads": [ceil(round(share / (peak or 1) * LOAD_STEPS, 6)) for share in use]}
        for (first, last), use in uses.items()
    ]
    places = {span: place for place, span in enumerate(uses)}
    return {"peak": peak, "steps": LOAD_STEPS, "intervals": intervals, "after": [places[span] for span in spans]}


def _link_totals(run: SavedRun) -> list[Record]:
    """The packet engine reads the links along with the traffic, and logs them only when they have changed."""
    logged = _distinct(run.events("links"))
    if run.result["engine"] != "packet" or not logged:
        return logged
    times = [sample["t"] for sample in logged]
    read = sorted({*times, *(sample["t"] for sample in run.events("traffic") if sample["t"] > times[0])})
    return [{"t": t, "bytes": logged[bisect_right(times, t) - 1]["bytes"]} for t in read]


def _span(times: list[float], began: float, end: float) -> tuple[int, int]:
    """The first and last sample within this time; if it holds fewer than two, the nearest round it."""
    first, last = bisect_left(times, began), bisect_right(times, end) - 1
    if first < last:
        return first, last
    last = min(bisect_left(times, end), len(times) - 1)
    return min(max(0, bisect_right(times, began) - 1), last - 1), last


def _use(rates: dict[str, float], last: Record, now: Record) -> list[float]:
    seconds, idle = now["t"] - last["t"], (0, 0)
    return [
        max(0, 8 * (after - before) / seconds / rate)
        for name, rate in rates.items()
        for before, after in zip(last["bytes"].get(name, idle), now["bytes"].get(name, idle), strict=True)
    ]


def messages(run: SavedRun) -> list[dict[str, Any]]:
    """The OpenFlow messages before the first fault, and then after each: their ``count`` and the ``first`` ones."""
    fault_times = [fault["t"] for fault in run.events("fault")]
    batches: list[list[Record]] = [[] for _ in range(len(fault_times) + 1)]
    for message in run.events("openflow"):
        batches[bisect_right(fault_times, message["t"])].append(message)
    most = min(MAX_MESSAGES_PER_FAULT, max(4, MAX_MESSAGES // len(batches)))
    keys = ("t", "node", "type", "detail")
    return [
        {"count": len(batch), "first": [[message[key] for key in keys] for message in batch[:most]]}
        for batch in batches
    ]
