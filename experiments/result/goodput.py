"""Goodput: the share of a job's GPU time that ends up in a checkpoint, for the run and for each rival architecture.

Every row follows one rule. When a running group breaks, the whole job loses the work since its last checkpoint and
stands still for the restart time. In between it runs on all the groups that exist. None of that happens in the run
itself: the account is drawn up afterwards, from when groups came and went.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from hbdlab.emulator.events import Event, Injected, RingsChanged, Steps
from hbdlab.experiments.result.model import GoodputFigures, GoodputRow
from hbdlab.experiments.scenario import Scenario
from hbdlab.experiments.traces.layout import Outage, Timeline
from hbdlab.topologies.cluster import Cluster, Demand
from hbdlab.topologies.faults import Fault
from hbdlab.topologies.hbd.rivals import ARCHITECTURES, Architecture
from hbdlab.topologies.health import Health

THIS_RUN = "this run"


@dataclass(frozen=True)
class GroupHistory:
    """``groups[i]`` groups exist from ``edges[i]`` to ``edges[i + 1]``; a running one breaks at each of ``breaks``."""

    edges: NDArray[np.float64]
    groups: NDArray[np.int64]
    breaks: Sequence[float]


class _GroupsChanged(NamedTuple):
    t: float
    broken: int
    formed: int


class GoodputAccount:
    def __init__(self, scenario: Scenario, faults: Sequence[Fault]) -> None:
        self._scenario = scenario
        self._faults = faults
        self._changes: list[_GroupsChanged] = []
        self._reached_s = 0.0

    def add(self, event: Event) -> None:
        if isinstance(event, RingsChanged | Steps | Injected):
            self._reached_s = max(self._reached_s, event.t)
        if isinstance(event, RingsChanged):
            self._changes.append(_GroupsChanged(event.t, len(event.broken), len(event.formed)))

    def figures(self) -> GoodputFigures | None:
        """None if no time has passed."""
        scenario = self._scenario
        cluster = scenario.hardware()
        demand = scenario.demand()
        end = self._reached_s
        faults = [fault for fault in self._faults if fault.at_s <= end]
        cut_short = len(faults) < len(self._faults)
        if scenario.trace and not cut_short:
            end = max(end, scenario.trace.length_s(cluster, scenario.seed))
        if end == 0:
            return None

        outages = _outages(cluster, faults, end)
        timeline = Timeline(outages, end)
        histories = {THIS_RUN: self._measured(end)}
        for name, architecture in ARCHITECTURES.items():
            histories[name] = _by_rule(architecture, cluster, demand, timeline, outages)
        compress = scenario.trace.compress if scenario.trace else 1.0
        interval_s = (scenario.job.checkpoint_interval or 0) / compress
        restart_s = (scenario.job.restart_time or 0) / compress
        rows = [account(name, history, demand.groups, interval_s, restart_s) for name, history in histories.items()]
        notes = _notes(scenario, cluster, faults, cut_short=cut_short)
        return GoodputFigures(share=rows[0].goodput, span_s=end * compress, rows=rows, notes=notes)

    def _measured(self, end: float) -> GroupHistory:
        changes = sorted(self._changes, key=lambda change: change.t)
        edges = np.clip([0, *(change.t for change in changes), end], 0, end)
        groups = np.cumsum([0, *(change.formed - change.broken for change in changes)])
        return GroupHistory(edges, groups, [change.t for change in changes if change.broken])


class _WorkBetweenBreaks(NamedTuple):
    began_s: float
    last_checkpoint_s: float
    stopped_s: float


def account(name: str, history: GroupHistory, wanted: int, interval_s: float, restart_s: float) -> GoodputRow:
    """Where the time of ``wanted`` groups went."""
    end = float(history.edges[-1])
    broken_off = []
    running_from = 0.0
    for time in history.breaks:
        if time >= running_from:  # otherwise the restart only begins again
            unsaved_s = math.fmod(time - running_from, interval_s) if interval_s else 0.0
            broken_off.append(_WorkBetweenBreaks(running_from, time - unsaved_s, time))
        running_from = time + restart_s
    stretches = np.array([*broken_off, _WorkBetweenBreaks(running_from, end, end)])

    # Each time becomes the group-seconds until then, so that a difference is the work between two times.
    group_seconds = np.append(0, np.cumsum(np.minimum(history.groups, wanted) * np.diff(history.edges)))
    began, saved, stopped = np.interp(stretches.T, history.edges, group_seconds)
    kept = float(sum(saved - began)) / (wanted * end)
    lost = float(sum(stopped - saved)) / (wanted * end)
    existing = float(group_seconds[-1]) / (wanted * end)
    return GoodputRow(
        architecture=name,
        goodput=kept,
        no_group=max(0.0, 1 - existing),
        lost_work=lost,
        restarting=max(0.0, existing - kept - lost),
        restarts=len(broken_off),
    )


def _notes(scenario: Scenario, cluster: Cluster, faults: Sequence[Fault], *, cut_short: bool) -> list[str]:
    trace = scenario.trace
    notes = list(trace.notes(cluster, scenario.seed)) if trace else []
    if cut_short:
        notes.append("The run was cut short, and every row covers only the part that ran.")
    if trace and trace.compress != 1:
        notes.append("The checkpoint interval and the restart time are compressed with the trace.")
    if scenario.job.checkpoint_interval is None:
        notes.append("With no job.checkpoint_interval, no work is lost.")
    if any(fault.kind == "cut" and fault.fibre for fault in faults):
        notes.append("Cut fibres count against this run alone; the other rows see only the nodes that are down.")
    return notes


def _outages(cluster: Cluster, faults: Sequence[Fault], end: float) -> list[Outage]:
    """When each node could not run ranks, in seconds."""
    health = Health()
    outages = []
    down_since: dict[int, float] = {}
    for fault in faults:
        health = health.after(fault)
        down = health.damage(cluster).nodes
        for node in down_since.keys() - down:
            outages.append(Outage(down_since.pop(node), fault.at_s, node))
        for node in down - down_since.keys():
            down_since[node] = fault.at_s
    outages += [Outage(start, end, node) for node, start in down_since.items()]
    return sorted(outages)


def _by_rule(
    architecture: Architecture, cluster: Cluster, demand: Demand, timeline: Timeline, outages: Sequence[Outage]
) -> GroupHistory:
    ring = cluster.ring
    batches = timeline.states(ring.nodes, ring.gpus_per_node)
    groups = np.minimum(np.concatenate([architecture.groups(states, demand.tp) for states in batches]), demand.groups)
    # A rule counts groups and does not say where they are. So a fault hits one as often as GPUs are in use, and those
    # chances are added up, not drawn: a break is counted each time their sum passes a whole number.
    healthy_gpus = (ring.nodes - timeline.faulty_nodes()) * ring.gpus_per_node
    in_use = groups * demand.tp / np.maximum(healthy_gpus, 1)
    times, nodes = np.unique([outage.start_day for outage in outages], return_counts=True)
    before = np.maximum(np.searchsorted(timeline.edges, times) - 1, 0)
    hits = np.floor(0.5 + np.cumsum(1 - (1 - in_use[before]) ** nodes))
    return GroupHistory(timeline.edges, groups, times[np.diff(hits, prepend=0) > 0].tolist())
