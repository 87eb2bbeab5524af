"""What each link of the DCN carried between one fault and the next, from the running totals in the log."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator
from heapq import merge
from math import inf
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np

from hbdlab.core.arrays import Floats
from hbdlab.emulator.events import Injected, LinkLoads, Traffic
from hbdlab.experiments.report.saved import SavedRun
from hbdlab.experiments.report.series import job_end_s, totals
from hbdlab.experiments.report.thinning import last_of_each, thinned

MAX_LOADS = 200_000
LOAD_STEPS = 1_000

_by_time = attrgetter("t")


class _SampleSpan(NamedTuple):
    """Two places in a list of samples."""

    first: int
    last: int


def link_loads(run: SavedRun) -> dict[str, Any]:
    """Every link's mean use upwards and downwards, in the order of ``Dcn.links``, between one fault and the next.

    ``after`` picks one of the ``intervals`` for the start and then for each fault. ``peak`` is the highest share of its
    rate that any link carried, and the loads are in thousandths of that. ``busiest`` names that link, and its interval.
    """
    in_the_end = run.log.last_link_loads
    if not in_the_end or not in_the_end.bytes or in_the_end.t <= 0:
        return {"peak": 0, "steps": LOAD_STEPS, "intervals": [], "after": [], "busiest": None}
    tree = run.cluster.dcn
    rates = {"-".join(link): tree.rate_bps(link, run.node_dcn_bps) for link in tree.links()}
    most_samples = max(1, MAX_LOADS // (4 * len(rates)))
    end_s = job_end_s(run)
    samples = [LinkLoads(0, {}), *thinned(lambda: _cut_off(_link_totals(run), end_s), most_samples)]
    if in_the_end.t > samples[-1].t:
        samples.append(in_the_end)
    times = [sample.t for sample in samples]

    beginnings = [0.0, *(fault.t for fault in run.events(Injected))]
    edges = sorted([*beginnings, end_s, inf])  # a mean that ran on past the job's end would be too low
    spans = [_span(times, began, edges[bisect_right(edges, began)]) for began in beginnings]
    uses = {span: _use(rates, samples[span.first], samples[span.last]) for span in dict.fromkeys(spans)}
    peak = max(float(use.max()) for use in uses.values())
    intervals = []
    for span, use in uses.items():
        loads = np.ceil(np.round(use / (peak or 1) * LOAD_STEPS, 6)).astype(int).tolist()
        intervals.append({"began": times[span.first], "end": times[span.last], "loads": loads})
    places = {span: place for place, span in enumerate(uses)}
    busiest_span = next(span for span, use in uses.items() if use.max() == peak)
    busiest = {"link": list(rates)[uses[busiest_span].argmax() // 2], "interval": places[busiest_span]}
    after = [places[span] for span in spans]
    return {
        "peak": peak,
        "steps": LOAD_STEPS,
        "intervals": intervals,
        "after": after,
        "busiest": busiest if peak else None,
    }


def _link_totals(run: SavedRun) -> Iterator[LinkLoads]:
    logged = totals(run, LinkLoads)
    if run.result.engine != "packet":
        return logged
    return last_of_each(_at_every_reading(logged, totals(run, Traffic)), _by_time)


def _cut_off(samples: Iterable[LinkLoads], end_s: float) -> Iterator[LinkLoads]:
    """Nothing is sent after the job's end, so the first sample beyond it gives the totals at that time."""
    for sample in samples:
        if sample.t >= end_s:
            yield LinkLoads(end_s, sample.bytes)
            return
        yield sample


def _at_every_reading(logged: Iterable[LinkLoads], traffic: Iterable[Traffic]) -> Iterator[LinkLoads]:
    """The packet engine reads the links along with the traffic, and logs them only when they have changed."""
    latest = None
    for sample in merge(logged, traffic, key=_by_time):
        if isinstance(sample, LinkLoads):
            latest = sample
        if latest:
            yield LinkLoads(sample.t, latest.bytes)


def _span(times: list[float], began: float, end: float) -> _SampleSpan:
    """The first and last sample within this time; if it holds fewer than two, the nearest round it."""
    first = bisect_left(times, began)
    last = bisect_right(times, end) - 1
    if first < last:
        return _SampleSpan(first, last)
    before = max(0, bisect_right(times, began) - 1)
    after = min(bisect_left(times, end), len(times) - 1)
    return _SampleSpan(min(before, after - 1), after)


def _use(rates: dict[str, float], last: LinkLoads, now: LinkLoads) -> Floats:
    """The share of its rate that each link carried between two samples, upwards and then downwards."""
    idle = [0, 0]
    # A year's totals do not fit in 64 bits, so they are subtracted as Python's own numbers.
    before, after = (np.array([sample.bytes.get(name, idle) for name in rates], object) for sample in (last, now))
    bps = 8 * (after - before).astype(float) / (now.t - last.t)
    shares: Floats = np.maximum(0, bps / np.array([*rates.values()])[:, None])
    return shares.ravel()
