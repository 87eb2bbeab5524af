"""Goodput: the share of a job's GPU time that ends up in a checkpoint, for the run and for each rival architecture.

Every row follows one rule. When a running group breaks, the whole job loses the work since its last checkpoint and
stands still for the restart time. In between it runs on all the groups that exist.
"""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hbdlab.emulator.events import Injected, Record, RingsChanged, Steps
from hbdlab.emulator.spec import RunSpec
from hbdlab.experiments.scenario import Scenario
from hbdlab.experiments.traces.layout import Outage, Timeline
from hbdlab.topologies.hbd.rivals import ARCHITECTURES, Architecture
from hbdlab.topologies.health import Health

THIS_RUN = "this run"


@dataclass(frozen=True)
class History:
    """``groups[i]`` groups exist from ``edges[i]`` to ``edges[i + 1]``; a running one breaks at each of ``breaks``."""

    edges: NDArray[np.float64]
    groups: NDArray[np.int64]
    breaks: Sequence[float]


def goodput(scenario: Scenario, spec: RunSpec, records: Sequence[Record]) -> dict[str, Any] | None:
    """The ``goodput`` key of a result; None unless the scenario sets a checkpoint interval or a restart time."""
    job, trace = scenario.job, scenario.trace
    if job.checkpoint_interval is None and job.restart_time is None:
        return None
    events = [record for record in records if record["event"] in (RingsChanged.event, Steps.event)]
    injected = [record["t"] for record in records if record["event"] == Injected.event]
    end = max([0.0, *(event["t"] for event in events), *injected])
    compress, notes = 1.0, []
    if trace:
        compress, notes = trace.compress, list(trace.notes(spec.cluster, scenario.seed))
    if spec.faults and spec.faults[-1].at_s > end:
        notes.append("The run was cut short, and every row covers only the part that ran.")
        spec = replace(spec, faults=tuple(fault for fault in spec.faults if fault.at_s <= end))
    elif trace:
        end = max(end, trace.length_s(spec.cluster, scenario.seed))
    if end == 0:
        return None
    if compress != 1:
        notes.append("The checkpoint interval and the restart time are compressed with the trace.")
    if job.checkpoint_interval is None:
        notes.append("With no job.checkpoint_interval, no work is lost.")
    if any(fault.kind == "cut" and fault.fibre for fault in spec.faults):
        notes.append("Cut fibres count against this run alone; the other rows see only the nodes that are down.")
    outages = _outages(spec, end)
    timeline = Timeline(outages, end)
    histories = {THIS_RUN: _measured(events, end)} | {
        name: _by_rule(architecture, spec, timeline, outages) for name, architecture in ARCHITECTURES.items()
    }
    interval_s, restart_s = (job.checkpoint_interval or 0) / compress, (job.restart_time or 0) / compress
    rows = [
        {"architecture": name} | account(history, spec.demand.groups, interval_s, restart_s)
        for name, history in histories.items()
    ]
    return {"share": rows[0]["goodput"], "span_s": end * compress, "rows": rows, "notes": notes}


def account(history: History, wanted: int, interval_s: float, restart_s: float) -> dict[str, Any]:
    """Where the time of ``wanted`` groups went, as four shares that add up to 1."""
    end = float(history.edges[-1])
    so_far = np.append(0, np.cumsum(np.minimum(history.groups, wanted) * np.diff(history.edges)))
    runs, running_from = [], 0.0
    for time in history.breaks:
        if time >= running_from:
            saved = time - math.fmod(time - running_from, interval_s) if interval_s else time
            runs.append((running_from, saved, time))
        running_from = time + restart_s
    began, saved_at, stopped = np.interp(np.array([*runs, (running_from, end, end)]).T, history.edges, so_far)
    kept, lost, existing = (
        float(time) / (wanted * end) for time in (sum(saved_at - began), sum(stopped - saved_at), so_far[-1])
    )
    return {
        "goodput": kept,
        "no_group": max(0.0, 1 - existing),
        "lost_work": lost,
        "restarting": max(0.0, existing - kept - lost),
        "restarts": len(runs),
    }


def _measured(events: Iterable[Record], end: float) -> History:
    changes = sorted((event for event in events if event["event"] == RingsChanged.event), key=lambda event: event["t"])
    edges = np.clip([0, *(event["t"] for event in changes), end], 0, end)
    groups = np.cumsum([0, *(len(event["formed"]) - len(event["broken"]) for event in changes)])
    return History(edges, groups, [event["t"] for event in changes if event["broken"]])


def _outages(spec: RunSpec, end: float) -> list[Outage]:
    """When each node could not run ranks, in seconds."""
    health, outages = Health(), []
    since: dict[int, float] = {}
    for fault in spec.faults:
        health = health.after(fault)
        down = health.damage(spec.cluster).nodes
        outages += [Outage(since.pop(node), fault.at_s, node) for node in since.keys() - down]
        since.update(dict.fromkeys(down - since.keys(), fault.at_s))
    return sorted([*outages, *(Outage(start, end, node) for node, start in since.items())])


def _by_rule(architecture: Architecture, spec: RunSpec, timeline: Timeline, outages: Sequence[Outage]) -> History:
    ring, demand = spec.cluster.ring, spec.demand
    batches = timeline.states(ring.nodes, ring.gpus_per_node)
    groups = np.minimum(np.concatenate([architecture.groups(states, demand.tp) for states in batches]), demand.groups)
    # A rule counts groups and does not say where they are. So a fault hits one as often as GPUs are in use, and those
    # chances are added up, not drawn: a break is counted each time their sum passes a whole number.
    healthy_gpus = (ring.nodes - timeline.faulty_nodes()) * ring.gpus_per_node
    in_use = groups * demand.tp / np.maximum(healthy_gpus, 1)
    times, nodes = np.unique([outage.start_day for outage in outages], return_counts=True)
    before = np.maximum(np.searchsorted(timeline.edges, times) - 1, 0)
    hits = np.floor(0.5 + np.cumsum(1 - (1 - in_use[before]) ** nodes))
    return History(timeline.edges, groups, times[np.diff(hits, prepend=0) > 0].tolist())
