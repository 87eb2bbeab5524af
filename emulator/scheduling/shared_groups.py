"""All the groups of a shared cluster. To the fabric they look like those of one job."""

from collections.abc import Collection, Iterator
from contextlib import ExitStack, contextmanager

from hbdlab.controllers.sharing import Held
from hbdlab.emulator.job.groups import JobGroups
from hbdlab.emulator.job.recoveries import Recoveries
from hbdlab.emulator.scheduling.tenant import Tenant
from hbdlab.emulator.spec import RunSpec
from hbdlab.topologies.faults import Fault
from hbdlab.topologies.health import Health
from hbdlab.topologies.nodes import Group


class _EachJobsRecoveries(Recoveries):
    def __init__(self, tenants: dict[str, Tenant]) -> None:
        super().__init__(1, lambda _: None)
        self._tenants = tenants

    def told(self, at: float, of_faults_until: float | None = None) -> None:
        for tenant in self._tenants.values():
            tenant.groups.recoveries.told(at, of_faults_until)

    def demand_changed(self) -> None:
        for tenant in self._tenants.values():
            if tenant.seat:
                tenant.groups.recoveries.demand_changed()

    def switched(self, received: float, at: float) -> None:
        """To a job that has its groups back, later circuits are another's."""
        for tenant in self._tenants.values():
            if tenant.groups.recoveries.under_way:
                tenant.groups.recoveries.switched(received, at)


class SharedGroups(JobGroups):
    """A job has those of the groups that are whole and ``allotted`` to it."""

    def __init__(self, spec: RunSpec) -> None:
        super().__init__(spec.job, spec.cluster, lambda _: None)
        self.tenants: dict[str, Tenant] = {}
        """The jobs that are present, in order of arrival."""
        self.recoveries = _EachJobsRecoveries(self.tenants)
        self.allotted: Held = {}
        self.allotment_is_final = True
        """False while more rings may light that nobody has announced."""
        self.has_begun = False
        """No job starts before the run does."""
        self._striking = False
        self._taken_from: dict[int, Tenant] = {}
        """The nodes of groups that no fault hit and that a job lost all the same, until it is whole again."""

    def all_allotted(self) -> list[Group]:
        return [group for groups in self.allotted.values() for group in groups]

    def admit(self, tenant: Tenant) -> None:
        tenant.groups.health = self.health
        self.tenants[tenant.name] = tenant

    @contextmanager
    def struck_by(self, fault: Fault, t: float, health: Health) -> Iterator[None]:
        self.health, nodes = health, set(fault.nodes)
        for tenant in list(self.tenants.values()):
            if not all(map(nodes.isdisjoint, tenant.rings)):
                tenant.catch_up()
        with ExitStack() as stack:
            for tenant in self.tenants.values():
                stack.enter_context(tenant.groups.struck_by(fault, t, health))
            self._striking = True
            yield
            self._striking = False

    def change(self, t: float, broken: Collection[Group], formed: Collection[Group]) -> None:
        """Also call it when only the allotment has changed."""
        self._replace(broken, formed)
        for listener in self.listeners if broken or formed else ():
            listener(broken, formed)
        self.deal(t)

    def deal(self, t: float) -> None:
        """Every job lets go before any takes, so that no node is ever in two groups."""
        changes = {}
        for tenant in list(self.tenants.values()):
            allotted = self.allotted.get(tenant.name, ())
            if not (allotted or tenant.rings):
                continue
            whole = self._groups.intersection(allotted)
            if whole != tenant.rings and (rings := tenant.usable(whole)) != tenant.rings:
                tenant.catch_up()
                changes[tenant] = rings
        changes = {tenant: rings for tenant, rings in changes.items() if not tenant.has_ended}
        for tenant, rings in changes.items():
            if not self._striking:
                self._taken_from |= {node: tenant for ring in tenant.rings - rings for node in ring}
            tenant.hold(t, tenant.rings & rings)
        for tenant, rings in changes.items():
            self._note_who_is_pushed_out(tenant, rings - tenant.rings)
            tenant.hold(t, rings)
        self._taken_from = {node: loser for node, loser in self._taken_from.items() if _is_short(loser)}
        for tenant in self.tenants.values() if self.has_begun else ():
            if tenant.rings and not tenant.seat and self._has_all_that_it_will_get(tenant):
                tenant.start()

    def _note_who_is_pushed_out(self, taker: Tenant, rings: Collection[Group]) -> None:
        losers = [self._taken_from.pop(node) for ring in sorted(rings) for node in ring if node in self._taken_from]
        for loser in dict.fromkeys(losers):
            if loser.priority < taker.priority and not loser.has_ended:
                loser.note("pushed out", f"by {taker.name}")

    def _has_all_that_it_will_get(self, tenant: Tenant) -> bool:
        allotted = self.allotted.get(tenant.name, ())
        return not _is_short(tenant) or (self.allotment_is_final and len(tenant.rings) == len(allotted))


def _is_short(tenant: Tenant) -> bool:
    return not tenant.has_ended and len(tenant.rings) < tenant.job.demand.groups
