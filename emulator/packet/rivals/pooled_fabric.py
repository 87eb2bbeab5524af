"""Any rival as the lab's HBD. A fault breaks its groups at once, and a rule regroups them after the detection time."""

from collections import defaultdict, deque
from collections.abc import Collection, Sequence
from functools import reduce

from hbdlab.controllers.sharing import JobDemand
from hbdlab.emulator.control.demand import RingLedger
from hbdlab.emulator.events import SectionFigures
from hbdlab.emulator.flow.planners import BuiltinPlanner
from hbdlab.emulator.job.groups import JobGroups
from hbdlab.emulator.packet.hbd import HandOut, LabHbd
from hbdlab.emulator.packet.journal import Journal
from hbdlab.emulator.packet.network.devices import DcnEndpoints, fixed_ring
from hbdlab.emulator.packet.network.links import LabNetwork
from hbdlab.emulator.packet.network.topo import ClusterTopo, End
from hbdlab.emulator.packet.options import LabOptions
from hbdlab.emulator.packet.ranks.lanes import RingLanes, routed_lanes, two_way_lanes
from hbdlab.emulator.packet.rivals.cabling import cable_rival
from hbdlab.emulator.packet.scheduler import LabScheduler
from hbdlab.emulator.spec import RunSpec
from hbdlab.emulator.workloads.collectives import CollectiveKind
from hbdlab.topologies.faults import Fault
from hbdlab.topologies.hbd.pooled import FixedRings
from hbdlab.topologies.health import Health
from hbdlab.topologies.nodes import Group


class PooledFabric(LabHbd):
    has_fixed_links = True

    def __init__(
        self, spec: RunSpec, options: LabOptions, groups: JobGroups, scheduler: LabScheduler, journal: Journal
    ) -> None:
        super().__init__(spec, options, groups, scheduler, journal)
        self._hbd = spec.cluster.hbd
        self._planner = BuiltinPlanner(spec, journal.emit)  # the flow engine's, so both choose the same groups
        self._planned: list[Group] = []
        self._undetected: deque[tuple[float, Fault]] = deque()
        """Each with the time at which it will be noticed."""
        self._health, self._noticed = Health(), Health()
        self._ledger = RingLedger(spec.cluster)
        self._hand_out: HandOut | None = None
        self._shares: dict[str, list[Group]] = {}

    def cable(self, topo: ClusterTopo) -> None:
        self._cables = cable_rival(topo, self._spec)

    def start(self) -> None:
        self._journal.emit(SectionFigures(self._scheduler.now, "lab", {"datapath": self._options.datapath}))
        self._planned = sorted(self._planner.plan(self._scheduler.now, []))

    def lanes(self, group: Group, kind: CollectiveKind, dcn_endpoint: DcnEndpoints) -> RingLanes:
        if isinstance(self._hbd, FixedRings):
            return two_way_lanes(fixed_ring(self._hbd.gpus(group)))
        return routed_lanes(self._hbd, group, kind, dcn_endpoint)

    def announce(self, jobs: Sequence[JobDemand], hand_out: HandOut) -> None:
        self._hand_out = self._hand_out or hand_out
        self._ledger.want(jobs)
        self._shares = self._ledger.decide(self._noticed.damage(self._spec.cluster))
        self._update_the_job()

    async def first_groups(self) -> None:
        self._update_the_job()
        if not self._hand_out and len(self._groups) < (wanted := self._spec.job.demand.groups):
            self._journal.warn(f"{self._hbd.label} has room for {len(self._groups)} of the job's {wanted} TP groups")

    def settled(self) -> bool:
        return not self._undetected

    def strike(self, fault: Fault | None, health: Health, dying: Collection[int]) -> float:
        self._health = health
        return self._scheduler.now

    def set_links(self, network: LabNetwork, health: Health) -> None:
        shares: dict[str, dict[End, float]] = defaultdict(dict)
        for cable in self._cables:
            share = shares[cable.near.node][cable.near] = cable.share(health)
            if share:
                shares[cable.far.node][cable.far] = share
        for name, of_its_ends in shares.items():
            network.set_shares(name, of_its_ends)

    def regroup(self, fault: Fault, struck_at: float) -> None:
        self._update_the_job()
        noticed_at = struck_at + self._spec.detection_s
        self._undetected.append((noticed_at, fault))
        self._scheduler.start_service(self._plan_at(noticed_at))

    async def _plan_at(self, time: float) -> None:
        await self._scheduler.sleep_until(time)
        now, news = max(time, self._scheduler.now), []
        while self._undetected and self._undetected[0][0] <= now:
            news.append(self._undetected.popleft()[1])
        if news:
            self._groups.recoveries.told(now)
            if self._hand_out:
                self._noticed = reduce(Health.after, news, self._noticed)
                self._shares = self._ledger.decide(self._noticed.damage(self._spec.cluster))
            else:
                self._planned = sorted(self._planner.plan(now, news))
            self._groups.recoveries.switched(self._scheduler.now, self._scheduler.now)
            self._update_the_job()

    def _update_the_job(self) -> None:
        """The plan knows nothing of the faults that have yet to be noticed."""
        damage = self._health.damage(self._spec.cluster)

        def works(group: Group) -> bool:
            return damage.nodes.isdisjoint(group) and damage.fibres.isdisjoint(self._hbd.fibres_of(group))

        if self._hand_out:
            self._hand_out(
                self._scheduler.now, {name: [*filter(works, groups)] for name, groups in self._shares.items()}
            )
            return
        whole = set(filter(works, self._planned))
        before = set(self._groups)
        self._groups.change(self._scheduler.now, broken=before - whole, formed=whole - before)
