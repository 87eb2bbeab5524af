"""The packet lab as the job runner sees it: the real clock, and collectives that real ranks carry out.

Each collective also says what time its links needed, since a run is valid only if they, and not the host, set the pace.
"""

import math
from collections.abc import Callable, Collection, Sequence
from functools import partial

from hbdlab.emulator.job.engine import Running, StageEngine, Timing
from hbdlab.emulator.job.seating import Seating
from hbdlab.emulator.packet.communicator import Communicator, CommunicatorRun
from hbdlab.emulator.packet.hbd import LabHbd
from hbdlab.emulator.packet.lab import Lab
from hbdlab.emulator.packet.network.counters import since
from hbdlab.emulator.packet.network.tp_ports import tp_crosses_the_dcn
from hbdlab.emulator.packet.ranks.lanes import dp_lanes, one_way_lanes
from hbdlab.emulator.packet.real_collective import JointCollective, RealCollective
from hbdlab.emulator.packet.stages import PacketStages
from hbdlab.emulator.packet.wire_times import MOST_LINKS, OwnLinks, SharedLinks
from hbdlab.emulator.workloads.collectives import CollectiveKind, stages
from hbdlab.emulator.workloads.graph import Collective
from hbdlab.topologies.faults import Fault
from hbdlab.topologies.nodes import Group

_POLL_S = 0.05


class _RealTp(RealCollective):
    def __init__(self, lab: Lab[LabHbd], collective: Collective, communicators: dict[Group, Communicator]) -> None:
        super().__init__(lab, collective)
        self._links = (SharedLinks if tp_crosses_the_dcn(lab.spec) else OwnLinks)(lab, collective)
        self._runs = {
            group: CommunicatorRun(lab.ranks, communicator, collective, partial(self._changed, group))
            for group, communicator in communicators.items()
        }
        self._timings: dict[Group, Timing] = {}

    @property
    def done(self) -> bool:
        for run in self._runs.values():
            self._check(run)
        return len(self._timings) == len(self._runs)

    def abort(self, groups: Collection[Group]) -> None:
        for group in groups:
            self._timings.pop(group, None)
            if run := self._runs.pop(group, None):
                run.abort()

    def timings(self) -> list[Timing]:
        return list(self._timings.values())

    def _changed(self, group: Group) -> None:
        run = self._runs[group]
        if connected_at := run.rings[0].running_since:
            self._lab.groups.recoveries.resumed([group], connected_at)
        if run.done:
            wire_s = self._links.wire_s(group, run.seconds, steady=self._steady)
            spec = self._lab.spec
            if self._met_loss(spec.cluster.hbd.fibres_of(group), in_the_dcn=tp_crosses_the_dcn(spec)):
                wire_s = run.seconds  # not None, or this group's time would be held against the others' links
            self._timings[group] = Timing(run.seconds, wrong=run.wrong, wire_s=wire_s)
        self._lab.scheduler.wake()


class _RealDp(JointCollective):
    def __init__(self, lab: Lab[LabHbd], collective: Collective, communicator: Communicator) -> None:
        self._counted = lab.counters.dcn() if communicator.rings else {}
        super().__init__(lab, collective, communicator)

    def _changed(self) -> None:
        if self._run.done:
            self._timing = Timing(self._run.seconds, wrong=self._run.wrong, wire_s=self._wire_s())
        self._lab.scheduler.wake()

    def _wire_s(self) -> float | None:
        """From the bytes counted on the busiest link. Latency may explain more, up to that of the longest paths."""
        if not self._steady or self._run.failures or self._met_loss((), in_the_dcn=True):
            return None
        lab = self._lab
        busiest_s = lab.network.wire_time_s(since(self._counted, lab.counters.dcn()))
        ranks = max(len(ring.members) for ring in self._run.rings)
        most_latency_s = stages("all-reduce", ranks) * MOST_LINKS * lab.spec.hop_latency_s
        return busiest_s + min(max(self._run.seconds - busiest_s, 0.0), most_latency_s)


class PacketCollectives:
    def __init__(self, lab: Lab[LabHbd], repair_pending: Callable[[], bool]) -> None:
        """``repair_pending`` says whether anything is still to come that could bring a group back."""
        self._lab, self._repair_pending = lab, repair_pending
        self._tp: dict[Group, Communicator] = {}
        self._tp_kinds: dict[Group, CollectiveKind] = {}
        """What each group last ran."""
        self._dp: Communicator | None = None
        self._stages: PacketStages | None = None
        lab.groups.listeners.append(self._groups_changed)
        lab.groups.fault_listeners.append(self._fault_struck)

    @property
    def now(self) -> float:
        return self._lab.scheduler.now

    def start(self, collective: Collective, groups: Collection[Group]) -> Running:
        lab = self._lab
        self._stages = None  # these connections take the place of its parties'
        if collective.role == "tp":
            communicators = {group: self._tp_communicator(group, collective.kind) for group in sorted(groups)}
            return _RealTp(lab, collective, communicators)
        if self._dp is None:
            self._dp = Communicator(dp_lanes(lab.spec.cluster, groups, lab.spec.job.demand.dp, lab.network.dp_endpoint))
        return _RealDp(lab, collective, self._dp)

    def send(self, pairs: Sequence[tuple[int, int]], size_bytes: int) -> Running:
        lab = self._lab
        self._dp = self._stages = None  # these connections take the place of DP's
        communicator = Communicator(one_way_lanes(lab.spec.cluster.hbd, pairs, lab.network.dp_endpoint))
        return _RealDp(lab, Collective("state", "dp", "all-gather", size_bytes), communicator)

    def on_stages(self, seating: Seating) -> StageEngine:
        if self._stages is None or self._stages.seating != seating:
            self._stages = PacketStages(self._lab, seating)
        return self._stages

    async def wait(self, until: float = math.inf) -> bool:
        if until == math.inf and (self._lab.groups.too_few or self._lab.groups.hung):
            if not self._lab.groups.awaits_one(self.now) and not self._repair_pending():
                return False
            until = self.now + _POLL_S
        await self._lab.scheduler.until_woken(until)
        return True

    def mark(self) -> None:
        pass

    def undisturbed_s(self) -> float:
        return 0.0

    def repeat(self, copies: int, seconds: float) -> None:
        raise NotImplementedError("real time cannot be skipped")

    def _tp_communicator(self, group: Group, kind: CollectiveKind) -> Communicator:
        """A group keeps its connections, unless this kind of collective needs others."""
        known = self._tp.get(group)
        if known is None or self._tp_kinds[group] != kind:
            rings = [self._lab.hbd.lanes(group, kind, self._lab.network.dp_endpoint)]
            if known is None or known.rings != rings:
                self._tp[group] = Communicator(rings)
            self._tp_kinds[group] = kind
        return self._tp[group]

    def _fault_struck(self, fault: Fault) -> None:
        """A node may hang, wake or change its speed while its group stands. One that wakes connects afresh."""
        if fault.kind == "hang":
            self._groups_changed(self._lab.groups.hung, ())
        elif fault.kind in ("slow", "repair"):
            self._lab.scheduler.wake()

    def _groups_changed(self, broken: Collection[Group], formed: Collection[Group]) -> None:
        for group in broken:
            self._tp.pop(group, None)
        self._dp = self._stages = None
        self._lab.scheduler.wake()
