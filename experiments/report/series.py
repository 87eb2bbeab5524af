"""Counted traffic, groups and OpenFlow messages, streamed from the log and thinned to what a page can hold.

Traffic is logged as running totals. So whichever samples are kept, the rates between them are true
means, and no byte is lost.
"""

from bisect import bisect_right, insort
from collections.abc import Iterable, Iterator
from itertools import chain, pairwise, takewhile
from math import ceil
from operator import attrgetter
from typing import Any, NamedTuple

from hbdlab.emulator.events import Injected, OpenFlowMessage, RingsChanged, Traffic
from hbdlab.experiments.report.saved import SavedRun
from hbdlab.experiments.report.thinning import last_of_each, spaced
from hbdlab.experiments.result.log import SomeEvent, in_time_order

CHART_POINTS = 500
PLOT_POINTS = 4_000
MAX_MESSAGES = 20_000
MAX_MESSAGES_PER_FAULT = 400
NO_TRAFFIC = Traffic(0.0, hbd_bytes=0, dp_bytes=0, cross_tor_bytes=0)

_by_time = attrgetter("t")


def job_end_s(run: SavedRun) -> float:
    """Where the charts end. The log goes on until the last fault, which costs a finished job nothing."""
    result = run.result
    unfinished = any(job.ended_s is None for job in result.jobs) if result.jobs else result.is_unfinished
    return result.duration_s if result.duration_s > 0 and not unfinished else run.log.end_s


class TrafficRates(NamedTuple):
    """The means of all GPUs together, from the end of the interval before, or from 0."""

    end_s: float
    hbd_bps: float
    dp_bps: float


def counted_rates(run: SavedRun, points: int) -> list[TrafficRates]:
    """What the packet engine's counters read, in which a step's phases show. The flow engine logs only whole steps."""
    if run.result.engine == "flow":
        return []
    end_s = job_end_s(run)
    readings = takewhile(lambda reading: reading.t <= end_s, totals(run, Traffic))
    return _rates(spaced(readings, end_s / points))


def _rates(readings: Iterable[Traffic]) -> list[TrafficRates]:
    rates = []
    for last, now in pairwise(chain([NO_TRAFFIC], readings)):
        seconds = now.t - last.t
        hbd_bps = 8 * (now.hbd_bytes - last.hbd_bytes) / seconds
        dp_bps = 8 * (now.dp_bytes - last.dp_bytes) / seconds
        rates.append(TrafficRates(now.t, hbd_bps, dp_bps))
    return rates


def totals(run: SavedRun, kind: type[SomeEvent]) -> Iterator[SomeEvent]:
    """The samples since the first step began, in order, and one for each instant."""
    samples = (sample for sample in in_time_order(run.stream(kind)) if sample.t > 0)
    return last_of_each(samples, _by_time)


def _groups_over_time(run: SavedRun) -> Iterator[tuple[float, int]]:
    """For each change while the job ran, its time and how many groups it left. The first may come before 0.

    A group with a hung node stays lit, and does not count.
    """
    groups = 0
    ever_hung = {node for fault in run.events(Injected) if fault.kind == "hang" for node in fault.targets}
    group_of: dict[str, str] = {}  # of those nodes; a group goes by the name of its first
    hung: set[str] = set()
    end_s = job_end_s(run)
    for event in takewhile(lambda event: event.t <= end_s, run.log.landmarks):
        match event:
            case RingsChanged():
                groups += len(event.formed) - len(event.broken)
                for node in ever_hung.intersection(chain(*event.broken)):
                    group_of.pop(node, None)
                for group in event.formed:
                    group_of.update(dict.fromkeys(ever_hung.intersection(group), group[0]))
            case Injected(kind="hang"):
                hung.update(event.targets)
            case Injected(kind="repair") if not hung.isdisjoint(event.targets):
                hung.difference_update(event.targets)
            case _:
                continue
        yield event.t, groups - len({group_of[node] for node in hung if node in group_of})


def group_counts(run: SavedRun) -> list[list[float]]:
    """[end, groups] for each interval from 0 on. Of the changes within one point of the chart, the last counts."""
    end_s = job_end_s(run)
    began_s = {0: 0.0}
    counts = {0: 0}
    for changed_at, groups in _groups_over_time(run):
        t = max(0.0, changed_at)
        point = ceil(t / (end_s or 1) * CHART_POINTS)
        began_s[point] = t
        counts[point] = groups
    ends = [*began_s.values(), end_s][1:]
    return [[end, count] for end, count in zip(ends, counts.values(), strict=True)]


class GroupShortage(NamedTuple):
    seconds: float
    """For how long the job had fewer groups than it wanted."""
    fewest: int
    """The fewest that it had for longer than a recovery's first moments, or else at all."""
    fewest_at_s: float


def shortage(run: SavedRun) -> GroupShortage:
    wanted, end_s = run.result.groups_asked, job_end_s(run)
    seconds_with: dict[int, float] = {}
    first_had: dict[int, float] = {}
    for (began, groups), (end, _) in pairwise([*_groups_over_time(run), (end_s, 0)]):
        seconds = max(0.0, end) - max(0.0, began)
        if groups < wanted and seconds > 0:
            seconds_with[groups] = seconds_with.get(groups, 0.0) + seconds
            first_had.setdefault(groups, began)
    lasting = [count for count, seconds in seconds_with.items() if seconds > end_s / CHART_POINTS]
    fewest = min(lasting or seconds_with, default=wanted)
    return GroupShortage(sum(seconds_with.values()), fewest, first_had.get(fewest, 0.0))


def messages(run: SavedRun) -> list[dict[str, Any]]:
    """The OpenFlow messages before the first fault, and then after each: their ``count`` and the ``first`` ones."""
    fault_times = [fault.t for fault in run.events(Injected)]
    counts = [0] * (len(fault_times) + 1)
    earliest: list[list[OpenFlowMessage]] = [[] for _ in counts]
    most = min(MAX_MESSAGES_PER_FAULT, max(4, MAX_MESSAGES // len(counts)))
    for message in run.stream(OpenFlowMessage):
        batch = bisect_right(fault_times, message.t)
        counts[batch] += 1
        kept = earliest[batch]
        if len(kept) < most or message.t < kept[-1].t:
            insort(kept, message, key=_by_time)
            del kept[most:]
    return [
        {"count": count, "first": [[message.t, message.node, message.type, message.detail] for message in first]}
        for count, first in zip(counts, earliest, strict=True)
    ]
