"""The result of a run, read from its events. Both engines, and a run that was cut short, go through the same code."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import takewhile
from statistics import fmean
from typing import Any

from hbdlab.emulator.events import Record
from hbdlab.emulator.spec import RunSpec
from hbdlab.emulator.workloads.collectives import Collective, bus_factor

FORMAT = 1
SLOWEST, FASTEST = 1.12, 0.95
"""A phase is true while it takes between these multiples of its time on the wire. Headers alone cost about 1.5%."""


def by_name(records: Iterable[Record]) -> dict[str, list[Record]]:
    """The events of each name, in order of time. A name with none gives an empty list."""
    log: dict[str, list[Record]] = defaultdict(list)
    for record in sorted(records, key=lambda record: record["t"]):
        log[record["event"]].append(record)
    return log


def groups_after(records: Iterable[Record]) -> list[list[str]]:
    groups: set[tuple[str, ...]] = set()
    for change in records:
        if change["event"] == "rings":
            groups.difference_update(map(tuple, change["broken"]))
            groups.update(map(tuple, change["formed"]))
    return sorted(map(list, groups), key=lambda group: int(group[0][1:]))


def initial_groups(records: Iterable[Record]) -> list[list[str]]:
    return groups_after(takewhile(lambda record: record["event"] != "started", records))


def median_of(steps: Sequence[Record], key: str) -> float | None:
    """The median over the steps that have such a phase; each event stands for ``count`` of them."""
    values = [((step["t"] - step["began"]) / step["count"] if key == "step_s" else step[key], step) for step in steps]
    weighed = sorted((float(value), step["count"]) for value, step in values if value > 0)
    left = sum(count for _, count in weighed) / 2
    for index, (value, count) in enumerate(weighed):
        if (left := left - count) <= 0:
            return value if left else (value + weighed[index + 1][0]) / 2
    return None


def bandwidth(collective: Collective, ranks: int, size: int, seconds: float | None) -> dict[str, float | None]:
    """As nccl-tests defines them."""
    algbw = 8 * size / seconds if seconds else None
    return {"time_s": seconds, "algbw_bps": algbw, "busbw_bps": algbw and algbw * bus_factor(collective, ranks)}


def _dp_bandwidth(spec: RunSpec, steps: Sequence[Record]) -> dict[str, float | None]:
    """A DP set that lacks groups sends less, so each step has the bus factor of the longest ring that it ran."""
    size, dp = spec.job.dp_bytes, spec.demand.dp
    timed = [step for step in steps if step["dp_s"]]
    on_bus = [step | {"dp_s": step["dp_s"] / bus_factor("all-reduce", min(dp, step["groups"]))} for step in timed]
    bus_s = median_of(on_bus, "dp_s")
    return bandwidth("all-reduce", dp, size, median_of(steps, "dp_s")) | {"busbw_bps": bus_s and 8 * size / bus_s}


def summarise(spec: RunSpec, records: Sequence[Record]) -> dict[str, Any]:
    log = by_name(records)
    steps, job = log["steps"], spec.job
    traffic = log["traffic"][-1] if log["traffic"] else defaultdict(int)
    untrue = [event["message"] for event in log["warning"] if event["invalidates"]] + doubts(steps)
    return {
        "valid": not untrue,
        "warnings": [*untrue, *(event["message"] for event in log["warning"] if not event["invalidates"])],
        "duration_s": steps[-1]["t"] if steps else 0.0,
        "steps_done": sum(step["count"] for step in steps),
        "step_s": median_of(steps, "step_s"),
        "initial_groups": initial_groups(records),
        "groups": groups_after(records),
        "tp": bandwidth(job.collective, spec.demand.tp, job.tp_bytes, median_of(steps, "tp_s"))
        | {"ideal_bps": spec.hbd_bps, "wrong": sum(step["tp_wrong"] for step in steps), "bytes": traffic["hbd_bytes"]},
        "dp": _dp_bandwidth(spec, steps)
        | {"ideal_bps": spec.dcn_bps, "wrong": sum(step["dp_wrong"] for step in steps)}
        | {"bytes": traffic["dp_bytes"], "cross_tor_bytes": traffic["cross_tor_bytes"]},
        "recoveries": [
            {"fault": event["fault"], "at_s": event["t"]} | {k: v for k, v in event.items() if k not in ("event", "t")}
            for event in log["recovery"]
        ],
    } | {event["name"]: event["figures"] for event in log["section"]}


def doubts(steps: Sequence[Record]) -> list[str]:
    """Why these steps' times are the host's and not the modelled network's; empty if they are true."""
    found = []
    if timed := [step for step in steps if step.get("tp_wire_s")]:
        ratio = sum(step["tp_s"] for step in timed) / sum(step["tp_wire_s"] for step in timed)
        worst = fmean(step.get("tp_worst") or 0 for step in timed)  # a step waits for its slowest group
        if ratio > SLOWEST or worst > SLOWEST**2:
            what = f"TP took {ratio:.2f}" if ratio > SLOWEST else f"the slowest TP group took {worst:.2f}"
            found.append(
                f"{what} times as long as its links need, so the host and not the network set the pace; "
                "raise slowdown or job.tp_bytes, or stop other programs"
            )
        elif ratio < FASTEST:
            found.append(
                f"TP took {ratio:.2f} of the time that its links need, because so small a message passes in the "
                "shaper's first burst; raise job.tp_bytes"
            )
    if timed := [step for step in steps if step.get("dp_wire_s")]:
        # DP is judged by what it does to the step, since a short phase is mostly the start of TCP.
        error = sum(step["dp_s"] - step["dp_wire_s"] for step in timed) / sum(s["t"] - s["began"] for s in timed)
        if error > SLOWEST - 1:
            found.append(
                f"for {error:.0%} of a step DP ran and no link of the Fat-Tree was full, so the host and not the "
                "network set the pace; raise slowdown or job.dp_bytes, or stop other programs"
            )
        elif error < 1 - SLOWEST:
            found.append(
                f"DP made the steps {-error:.0%} too short, because so small a message passes in the shaper's first "
                "burst; raise job.dp_bytes"
            )
    return found
