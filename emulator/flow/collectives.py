"""The flow engine as the job runner sees it: a clock, and collectives that take simulated time."""

import math
from collections.abc import Collection, Mapping, Sequence
from functools import partial

import numpy as np

from hbdlab.core.arrays import Floats
from hbdlab.emulator.events import Traffic
from hbdlab.emulator.flow.clock import Clock
from hbdlab.emulator.flow.dcn import FluidDcn
from hbdlab.emulator.flow.dp import ForeseenDp, SimulatedDp
from hbdlab.emulator.flow.dp_hops import DpHops, one_way
from hbdlab.emulator.flow.dp_loads import DpLoads
from hbdlab.emulator.flow.spanning_tp import SpanningTp
from hbdlab.emulator.flow.stages import FlowStages
from hbdlab.emulator.flow.tp import SimulatedTp
from hbdlab.emulator.flow.tp_paths import TpPaths
from hbdlab.emulator.job.engine import Running, StageEngine
from hbdlab.emulator.job.groups import JobGroups
from hbdlab.emulator.job.seating import Seating
from hbdlab.emulator.spec import RunSpec
from hbdlab.emulator.workloads.graph import Collective
from hbdlab.emulator.workloads.staged import StagedWorkload
from hbdlab.topologies.faults import Fault
from hbdlab.topologies.nodes import Group


class FlowCollectives:
    def __init__(self, spec: RunSpec, groups: JobGroups, clock: Clock, dcn: FluidDcn, *, alone: bool = False) -> None:
        """``alone`` says that nothing else sends on the DCN."""
        self._spec, self._groups, self._clock, self._dcn = spec, groups, clock, dcn
        self._tp: list[SimulatedTp | SpanningTp] = []
        hbd = spec.cluster.hbd
        spanning = hbd.crosses_the_dcn(spec.job.demand.tp // hbd.gpus_per_node)
        self._tp_paths = TpPaths(spec, clock.network, dcn) if spanning else None
        self._dp: list[SimulatedDp] = []
        self._shares: Mapping[Group, float] = {}
        self._dp_hops = DpHops(spec, dcn)
        self._dp_loads: DpLoads | None = None
        if alone and not spec.extensions:  # one may look at the flows
            self._dp_loads = DpLoads(self._dp_hops, clock.network, dcn)
            dcn.before_changes.append(self._meet_others)
        self._changed_groups = set(groups)
        """Those that have come or gone since DP last ran."""
        self._sent = np.zeros(3)
        """What the collectives that have ended sent, in the order of the fields of ``Traffic``."""
        workload = spec.job.workload
        self._stages: FlowStages | None = None
        if isinstance(workload, StagedWorkload):
            self._stages = FlowStages(spec, workload, clock, dcn, alone=alone)
        groups.listeners.append(self._groups_changed)
        groups.fault_listeners.append(self._fault_struck)
        dcn.route_listeners.append(self._routes_changed)

    @property
    def now(self) -> float:
        return self._clock.now

    def start(self, collective: Collective, groups: Collection[Group]) -> Running:
        if collective.role == "dp":
            self._meet_others()
            self._update_the_dp_hops()
            if self._dp_loads and self._clock.network.idle:
                return self._start_dp(ForeseenDp(self._dp_hops, self._dp_loads, collective.size_bytes, self._clock))
            return self._start_dp(SimulatedDp(self._dp_hops.rings, collective.size_bytes, self._clock))
        self._groups.recoveries.resumed(groups, self.now)
        if self._tp_paths:
            self._meet_others()
            self._tp.append(SpanningTp(self._spec, collective, groups, self._clock, self._tp_paths))
        else:
            self._tp.append(SimulatedTp(self._spec, collective, groups, self._clock, self._shares))
        return self._tp[-1]

    def send(self, pairs: Sequence[tuple[int, int]], size_bytes: int) -> Running:
        self._meet_others()
        return self._start_dp(SimulatedDp(partial(one_way, self._spec, pairs, self._dcn), size_bytes, self._clock))

    def on_stages(self, seating: Seating) -> StageEngine:
        assert self._stages
        self._stages.seat(seating)
        return self._stages

    async def wait(self, until: float = math.inf) -> bool:
        self._count_the_ended()
        ends = [run.ends for run in self._tp] + [run.ends for run in self._dp]
        moved = await self._clock.pass_time(min([until, self._stages.next_end() if self._stages else math.inf, *ends]))
        if self._stages:
            self._stages.time_passed()
        for run in self._dp:
            run.time_passed()
        return moved

    def mark(self) -> None:
        self._sent_at_the_mark = self._sent_so_far()
        self._clock.mark()
        if self._dp_loads:
            self._dp_loads.mark()

    def undisturbed_s(self) -> float:
        return self._clock.undisturbed_s()

    def repeat(self, copies: int, seconds: float) -> None:
        self._sent += copies * (self._sent_so_far() - self._sent_at_the_mark)
        self._clock.repeat(copies, seconds)
        if self._dp_loads:
            self._dp_loads.repeat(copies)

    def set_shares(self, shares: Mapping[Group, float]) -> None:
        """``shares`` holds, for each slowed group, what is left of its HBD rate."""
        if shares == self._shares:
            return
        if self._stages:
            self._stages.set_shares(shares)
        if self._tp_paths:
            self._tp_paths.set_shares(shares)
        for run in self._tp:
            if isinstance(run, SimulatedTp):
                for group in shares.keys() | self._shares.keys():
                    run.set_share(group, shares.get(group, 1.0))
        self._shares = shares

    def dp_alone_s(self, collective: Collective) -> float | None:
        """What a DP collective would take if it began now, without letting time pass. None if there is no DP ring."""
        self._update_the_dp_hops()
        if not (rings := self._dp_hops.rings()):
            return None
        network = self._clock.network
        transfer = network.start(rings.paths, rings.bus_factors * collective.size_bytes)
        seconds = network.next_end() - network.now + rings.latency_s
        network.cancel(transfer)
        return seconds

    def traffic(self) -> Traffic:
        """DP's bytes count once it has ended."""
        hbd, dp, across_tors = self._sent_so_far().tolist()
        hbd += sum(run.sent_bytes() for run in self._tp)
        return Traffic(self.now, round(hbd), round(dp), round(across_tors))

    def _sent_so_far(self) -> Floats:
        self._count_the_ended()
        if not self._stages:
            return self._sent.copy()
        self._stages.book()
        staged = self._stages.sent()
        sent: Floats = self._sent + np.array([staged["tp"].bytes, *staged["dp"]])
        return sent

    def _fault_struck(self, fault: Fault) -> None:
        if self._stages and fault.in_the_dcn:
            self._stages.rates_changed()

    def _count_the_ended(self) -> None:
        for tp in [run for run in self._tp if run.done]:
            self._tp.remove(tp)
            self._sent[0] += tp.sent_bytes()
        for dp in [run for run in self._dp if run.done]:
            self._dp.remove(dp)
            self._sent[1:] += dp.sent_bytes, dp.bytes_across_tors

    def _groups_changed(self, broken: Collection[Group], formed: Collection[Group]) -> None:
        self._changed_groups ^= set(broken) ^ set(formed)
        if self._tp_paths:
            self._tp_paths.forget(broken)

    def _routes_changed(self) -> None:
        self._dp_hops.routes_changed()
        if self._stages:
            self._stages.reroute()
        for run in self._dp:
            run.reroute()
        if self._tp_paths:
            self._tp_paths.forget_all()
        for tp in self._tp:
            if isinstance(tp, SpanningTp):
                tp.reroute()

    def _start_dp(self, run: SimulatedDp) -> Running:
        run.start()
        self._dp.append(run)
        return run

    def _meet_others(self) -> None:
        for run in self._dp:
            run.meet_others()

    def _update_the_dp_hops(self) -> None:
        if self._changed_groups:
            self._dp_hops.toggle(self._changed_groups)
            self._changed_groups = set()
