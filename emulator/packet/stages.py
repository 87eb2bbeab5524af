"""A staged workload's exchanges on real ranks.

Each party is a communicator with a port of its own, so a GPU can be in several exchanges at once. They share its links
as TCP connections do. No time is known beforehand: every exchange is sent, and every element is checked.
"""

from collections.abc import Collection, Mapping
from typing import NamedTuple

from hbdlab.emulator.job.engine import Running, Sent, Timing
from hbdlab.emulator.job.ports import port_of
from hbdlab.emulator.job.seating import Party, Seating
from hbdlab.emulator.packet.busy_links import BusyLinks, PartyPorts
from hbdlab.emulator.packet.communicator import Communicator
from hbdlab.emulator.packet.hbd import LabHbd
from hbdlab.emulator.packet.lab import Lab
from hbdlab.emulator.packet.network.tp_ports import as_collective
from hbdlab.emulator.packet.ranks.lanes import RingLanes, one_way, routed_ring
from hbdlab.emulator.packet.real_collective import JointCollective
from hbdlab.emulator.packet.wire_times import OwnLinks
from hbdlab.emulator.workloads.staged import PARALLELISMS, Exchange, Parallelism
from hbdlab.topologies.nodes import Group


class _ConnectedParty(NamedTuple):
    communicator: Communicator
    groups: tuple[Group, ...]
    ports: PartyPorts | None
    """None for TP on a ring, which has its links to itself."""


class _RealExchange(JointCollective):
    def __init__(self, lab: Lab[LabHbd], exchange: Exchange, party: _ConnectedParty, busy: BusyLinks) -> None:
        super().__init__(lab, as_collective(exchange), party.communicator)
        self._exchange, self._party = exchange, party
        self._watch = busy.watch(party.ports) if party.ports and not self._timing else None

    def abort(self, groups: Collection[Group]) -> None:
        super().abort(groups)
        if self._watch:
            self._watch.end()

    def _changed(self) -> None:
        if self._run.done:
            seconds = max(ring.seconds for ring in self._run.rings)
            self._timing = Timing(seconds, wrong=self._run.wrong, wire_s=self._wire_s(seconds))
            if self._watch:
                self._watch.end()
        if self._run.done or self._run.failures:
            self._lab.scheduler.wake()

    def _wire_s(self, seconds: float) -> float | None:
        """None if a fault blurs it."""
        if self._run.failures or not self._steady:
            return None
        if self._watch:
            lossy = self._met_loss((), in_the_dcn=self._watch.ports.in_the_dcn)
            return None if lossy else self._watch.wire_s(self._exchange, seconds)
        groups, hbd = self._party.groups, self._lab.spec.cluster.hbd
        if self._met_loss([fibre for group in groups for fibre in hbd.fibres_of(group)], in_the_dcn=False):
            return None
        links = OwnLinks(self._lab, self._collective)
        return max(links.wire_s(group, seconds, steady=True) or 0.0 for group in groups)


class PacketStages:
    def __init__(self, lab: Lab[LabHbd], seating: Seating) -> None:
        self._lab, self.seating = lab, seating
        self._parties: dict[Party, _ConnectedParty] = {}
        self._busy = BusyLinks(lab)

    def start(self, stage: int, exchange: Exchange) -> Running:
        party = Party.of(stage, exchange)
        if party not in self._parties:
            self._parties[party] = self._connect(party)
        return _RealExchange(self._lab, exchange, self._parties[party], self._busy)

    def is_certain(self, exchange: Exchange) -> bool:
        return False

    def certain_s(self, stage: int, exchange: Exchange) -> float:
        raise NotImplementedError("no time is certain on packets")

    def count(self, stage: int, exchange: Exchange, times: int) -> None:
        raise NotImplementedError("the kernel does the counting")

    def sent(self) -> Mapping[Parallelism, Sent]:
        return dict.fromkeys(PARALLELISMS, Sent(0, 0)) | self._lab.counters.by_kind()

    def _connect(self, party: Party) -> _ConnectedParty:
        lab, groups = self._lab, self.seating.stages[party.stage]
        if party.role == "tp" and lab.spec.cluster.hbd.relays:
            rings = [lab.hbd.lanes(group, "all-reduce", lab.network.dp_endpoint) for group in groups]
            return _ConnectedParty(Communicator(rings, port_of(party)), groups, None)
        rings = self._routed(party)
        return _ConnectedParty(Communicator(rings, port_of(party)), groups, PartyPorts(lab.spec, rings))

    def _routed(self, party: Party) -> list[RingLanes]:
        hbd, endpoint = self._lab.spec.cluster.hbd, self._lab.network.dp_endpoint
        rows = [[divmod(gpu, hbd.gpus_per_node) for gpu in row] for row in self.seating.rings(party).tolist()]
        rings = [routed_ring(hbd, row, endpoint, direct=party.role == "ep") for row in rows if len(row) > 1]
        return list(map(one_way, rings)) if party.role == "pp" else rings
