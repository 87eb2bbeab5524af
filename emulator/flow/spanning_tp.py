"""A TP collective in groups that span the DCN: a flow for each group, which shares the links with all else."""

import math
from collections.abc import Collection

import numpy as np

from hbdlab.core.arrays import Floats
from hbdlab.emulator.flow.clock import Clock
from hbdlab.emulator.flow.sharing import Paths
from hbdlab.emulator.flow.tp_paths import GroupPath, TpPaths
from hbdlab.emulator.job.engine import Timing
from hbdlab.emulator.spec import RunSpec
from hbdlab.emulator.workloads.collectives import bus_factor, stages
from hbdlab.emulator.workloads.graph import Collective
from hbdlab.topologies.nodes import Group


class SpanningTp:
    """One collective, in groups that began it together. In each it ends when the last byte has arrived."""

    retried = False

    def __init__(
        self, spec: RunSpec, collective: Collective, groups: Collection[Group], clock: Clock, paths: TpPaths
    ) -> None:
        self._clock, self._paths, self._began = clock, paths, clock.now
        ranks, kind = spec.job.demand.tp, collective.kind
        self._each_to_each = kind == "all-to-all"
        hops_from_a_rank = ranks - 1 if self._each_to_each else 1
        hop_bytes = collective.size_bytes * bus_factor(kind, ranks) / hops_from_a_rank
        self._hops = ranks * hops_from_a_rank
        self._flow_of = {group: flow for flow, group in enumerate(sorted(groups))}
        """The groups that it has not been given up in."""
        self._flows = np.arange(len(groups))

        found = paths.of(list(self._flow_of), each_to_each=self._each_to_each)
        hops_in_a_row = 1 if self._each_to_each else stages(kind, ranks)
        self._latency_s = np.array([path.hop_links for path in found]) * hops_in_a_row * spec.hop_latency_s
        self._transfer = clock.network.start(self._joined(found), np.full(len(groups), hop_bytes), timed=True)

    @property
    def ends(self) -> float:
        """Infinite until the last byte has been sent."""
        return float(self._arrivals().max(initial=-math.inf)) if self._transfer.done else math.inf

    @property
    def done(self) -> bool:
        return self._clock.now >= self.ends

    def reroute(self) -> None:
        if not self._transfer.done:
            found = self._paths.of(list(self._flow_of), each_to_each=self._each_to_each)
            self._clock.network.reroute(self._transfer, self._joined(found))

    def abort(self, groups: Collection[Group]) -> None:
        if flows := [self._flow_of.pop(group) for group in groups if group in self._flow_of]:
            self._flows = np.fromiter(self._flow_of.values(), np.int64)
            self._clock.network.cancel_flows(self._transfer, np.array(flows))

    def timings(self) -> list[Timing]:
        seconds, groups = np.unique(self._arrivals() - self._began, return_counts=True)
        return list(map(Timing, seconds.tolist(), groups.tolist()))

    def sent_bytes(self) -> float:
        return float(self._clock.network.sent(self._transfer).sum()) * self._hops

    def _arrivals(self) -> Floats:
        arrivals: Floats = self._transfer.ended_at + self._latency_s
        return arrivals[self._flows]

    def _joined(self, found: list[GroupPath]) -> Paths:
        flow = np.repeat(self._flows, [path.links.size for path in found])
        links = np.concatenate([path.links for path in found])
        return Paths(flow, links, np.concatenate([path.times for path in found]))
