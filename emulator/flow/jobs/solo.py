"""A job's step if it were alone on the cluster: how long it takes, and what it asks of each link."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from hbdlab.controllers.placement import place
from hbdlab.core.arrays import Floats, Ints
from hbdlab.core.errors import ExperimentError
from hbdlab.emulator.flow.clock import Clock, run_to_end
from hbdlab.emulator.flow.collectives import FlowCollectives
from hbdlab.emulator.flow.dcn import FluidDcn
from hbdlab.emulator.flow.network import FluidNetwork
from hbdlab.emulator.flow.transfers import FluidTransfer
from hbdlab.emulator.job.groups import JobGroups
from hbdlab.emulator.job.runner import run_once
from hbdlab.emulator.job.spec import Job
from hbdlab.emulator.scheduling.fixed_rings import demand_on
from hbdlab.emulator.spec import RunSpec
from hbdlab.topologies.damage import Damage
from hbdlab.topologies.nodes import Group

_MOST_PHASES = 4


class SendingPhase(NamedTuple):
    """All of a step's time in which the same flows are under way. The arrays go with the step's ``links``."""

    seconds: float
    carried: Floats
    claims: Floats
    """The bytes a second that its flows would put on each link, if every one went as fast as it could alone."""


@dataclass(frozen=True)
class SoloStep:
    seconds: float
    sending_s: float
    """For how much of that it has any flow under way."""
    transfers: int
    links: Ints
    """Those between switches that it uses, rising. No other job uses its GPUs' own."""
    carried: Floats
    claims: Floats
    """The highest at any time."""
    phases: list[SendingPhase]


class SoloSteps:
    """They run on a DCN of their own, whose links have the numbers of the run's."""

    def __init__(self, spec: RunSpec) -> None:
        self._spec, self._network = spec, FluidNetwork()
        self.dcn = FluidDcn(self._network, spec.cluster, spec.dcn_bps, spec.job.demand.seed)

    def step(self, job: Job, groups: Collection[Group]) -> SoloStep | None:
        """None if no step can end on these groups."""
        own_groups = JobGroups(job, self._spec.cluster, lambda _: None)
        own_groups.change(0.0, (), groups)
        if own_groups.too_few:
            return None
        clock = Clock(self._network.branch())
        engine = FlowCollectives(self._spec.alone(job), own_groups, clock, self.dcn.for_one_job())
        watch = _SendingWatch(clock, self.dcn.between_switches)
        try:
            run_to_end(run_once(job.workload, own_groups, engine))
        except ExperimentError:
            return None
        return watch.step()

    def step_s(self, job: Job, groups: Collection[Group]) -> float:
        """On these groups if they are all that it wants, and otherwise where it would lie on the empty cluster."""
        if len(groups) < job.demand.groups:
            cluster = self._spec.cluster
            size = job.demand.tp // cluster.hbd.gpus_per_node
            groups = [ring[:size] for ring in place(cluster, demand_on(cluster.hbd, job.demand), Damage())]
        step = self.step(Job(job.demand, job.workload, steps=1, patience_s=0.0), groups)
        return step.seconds if step else 0.0


@dataclass
class _SeenPhase:
    links: Ints
    claims: Floats
    carried: Floats
    seconds: float = 0.0


class _SendingWatch:
    def __init__(self, clock: Clock, links: slice) -> None:
        self._network, self._links = clock.network, links
        self._network.carried[links] = 0
        self._sending_s = self._since = 0.0
        self._transfers: set[FluidTransfer] = set()
        self._phases: dict[bytes, _SeenPhase] = {}
        self._phase: _SeenPhase | None = None
        clock.lookouts.append(self._look)
        clock.watchers.append(self._time_passed)

    def step(self) -> SoloStep:
        """A model has very many phases. All but the heaviest become one, with their mean claims."""
        seen = sorted(self._phases.values(), key=lambda phase: -phase.carried.sum())
        links = np.unique(np.concatenate([np.zeros(0, np.int64), *(phase.links for phase in seen)]))
        highest, phases = np.zeros(links.size), []
        lots = [*([phase] for phase in seen[: _MOST_PHASES - 1]), seen[_MOST_PHASES - 1 :]]
        for lot in lots:
            seconds, carried, claimed = sum(each.seconds for each in lot), np.zeros(links.size), np.zeros(links.size)
            for phase in lot:
                at = links.searchsorted(phase.links)
                carried[at] += phase.carried
                claimed[at] += phase.claims * phase.seconds
                highest[at] = np.maximum(highest[at], phase.claims)
            if seconds and carried.any():
                phases.append(SendingPhase(seconds, carried, claimed / seconds))
        carried = sum((phase.carried for phase in phases), np.zeros(links.size))
        return SoloStep(self._network.now, self._sending_s, len(self._transfers), links, carried, highest, phases)

    def _look(self) -> None:
        self._phase, self._since = None, self._network.now
        if not self._network.idle:
            self._transfers.update(self._network.transfers)
            load = self._network.most_load()
            links = np.flatnonzero(load[self._links]) + self._links.start
            new = _SeenPhase(links, load[links], np.zeros(links.size))
            self._phase = self._phases.setdefault(links.tobytes() + new.claims.tobytes(), new)

    def _time_passed(self) -> None:
        if phase := self._phase:
            network = self._network
            network.catch_up()
            phase.seconds += network.now - self._since
            self._sending_s += network.now - self._since
            phase.carried += network.carried[phase.links]
            network.carried[phase.links] = 0
