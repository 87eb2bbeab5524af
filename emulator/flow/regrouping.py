"""Groups that break and form again, in simulated time.

A fault breaks the groups that it hits at once. The planner hears of it after the detection time, and takes down the
groups that it moves. After the switching time the new groups exist.
"""

from collections import deque
from collections.abc import Callable, Iterable, Mapping, Set
from dataclasses import dataclass
from functools import partial

from hbdlab.emulator.flow.clock import Clock
from hbdlab.emulator.flow.planners import Planner
from hbdlab.emulator.job.groups import JobGroups
from hbdlab.emulator.spec import RunSpec
from hbdlab.topologies.damage import Damage
from hbdlab.topologies.faults import Fault
from hbdlab.topologies.hbd.khop import KHopRing
from hbdlab.topologies.hbd.pooled import CubePods
from hbdlab.topologies.health import Health
from hbdlab.topologies.nodes import Group

RESTART_S = 1.0
"""How long a controller takes to start."""


@dataclass(frozen=True)
class _News:
    """A fault on its way to the planner."""

    struck: float
    arrives: float
    fault: Fault


class Regrouping:
    def __init__(
        self,
        spec: RunSpec,
        clock: Clock,
        planner: Planner,
        groups: JobGroups,
        set_shares: Callable[[Mapping[Group, float]], None],
    ) -> None:
        """``set_shares`` is told what each slowed group has left of its HBD rate."""
        self._spec, self._clock, self._planner = spec, clock, planner
        self._groups, self._set_shares = groups, set_shares
        self._switching_s = spec.switching_s if isinstance(spec.cluster.hbd, KHopRing | CubePods) else 0.0
        """Only optical switches have circuits to set."""
        self._health, self._damage = Health(), Damage()
        self._planned = frozenset[Group]()
        self._dark_groups: set[Group] = set()
        """Those of the planned ones that are not lit."""
        self._lit_groups: set[Group] = set()
        """The groups whose circuits are set. A cut or a drain leaves them set."""
        self._lit_group_of: dict[int, Group] = {}
        self._whole_groups: set[Group] = set()
        self._to_look_at: set[Group] = set()
        """Those that may have broken or become whole since the job last heard."""
        self._ready_at: dict[Group, float] = {}
        """The groups that are being switched."""
        self._news: deque[_News] = deque()
        self._lags: dict[int, float] = {}
        self._controller_back_at = 0.0
        self._demand_changed = False

    def start(self) -> None:
        """Light the first groups, before time begins."""
        self._planned = frozenset(self._planner.plan(0.0, []))
        self._light(self._planned)
        self._update_the_job()

    def plan_again(self) -> None:
        """The jobs want something else. The planner hears of that at once."""
        self._demand_changed = True
        self._clock.at(self._clock.now, self._plan)

    def strike(self, fault: Fault, health: Health) -> None:
        now = self._clock.now
        was_stopped = self._health.controller_stopped
        self._health = health
        self._note_the_damage(health.damage(self._spec.cluster))
        if fault.kind == "restart" or (fault.kind == "start" and was_stopped):
            self._controller_back_at = now + RESTART_S
        elif fault.kind == "stop":  # its channels close now. It is news too, to keep its place among the others
            self._planner.plan(now, [fault])
        elif fault.kind == "lag":
            self._lags.update(dict.fromkeys(fault.nodes, fault.value))
        elif fault.kind == "fail":
            self._forget_circuits(set(fault.nodes))
        with self._groups.struck_by(fault, now, health):
            self._update_the_job()
        if fault.kind in ("hang", "slow") and fault.nodes:  # no switch sees it
            return
        arrives = now + self._spec.detection_s + self._lag(fault)
        self._news.append(_News(now, arrives, fault))
        self._clock.at(arrives, self._plan)

    def _note_the_damage(self, damage: Damage) -> None:
        changed = (damage.nodes ^ self._damage.nodes).union(*(damage.fibres ^ self._damage.fibres))
        self._to_look_at.update(self._lit_group_of[node] for node in changed if node in self._lit_group_of)
        self._damage = damage

    def _forget_circuits(self, dead: set[int]) -> None:
        self._darken({self._lit_group_of[node] for node in dead if node in self._lit_group_of})
        self._ready_at = {group: at for group, at in self._ready_at.items() if dead.isdisjoint(group)}

    def _lag(self, fault: Fault) -> float:
        """The controller hears from the promptest switch that sees the fault."""
        if not self._lags:
            return 0.0
        if fault.kind == "fail":
            witnesses = set[int]().union(*map(self._spec.cluster.ring.neighbours, fault.nodes))
        else:
            witnesses = set(fault.fibre or fault.nodes)
        return min((self._lags.get(node, 0.0) for node in witnesses - self._health.dead), default=0.0)

    def _take_news(self) -> list[_News]:
        """All up to the last that has arrived, since the planner takes faults in the order in which they struck."""
        arrived = [index for index, news in enumerate(self._news) if news.arrives <= self._clock.now]
        return [self._news.popleft() for _ in range(arrived[-1] + 1)] if arrived else []

    def _plan(self) -> None:
        now = self._clock.now
        if self._health.controller_stopped:  # the news waits for that of its start
            return
        if now < self._controller_back_at:
            self._clock.at(self._controller_back_at, self._plan)
            return
        if heard := self._take_news():
            self._groups.recoveries.told(now, of_faults_until=heard[-1].struck)
        elif not self._demand_changed:
            return
        self._demand_changed = False
        self._take_the_plan(frozenset(self._planner.plan(now, [news.fault for news in heard])))
        ready = now + self._switching_s
        new = filter(self._health.dead.isdisjoint, self._dark_groups)
        self._ready_at = {group: self._ready_at.get(group, ready) for group in new}
        self._update_the_job()
        self._clock.at(ready, partial(self._switch, planned_at=now))

    def _take_the_plan(self, planned: frozenset[Group]) -> None:
        if planned is not self._planned:
            dropped = self._planned - planned
            self._darken(dropped & self._lit_groups)
            self._dark_groups -= dropped
            self._dark_groups |= planned - self._planned
            self._planned = planned

    def _switch(self, planned_at: float) -> None:
        ready = [group for group, at in self._ready_at.items() if at <= self._clock.now]
        for group in ready:
            del self._ready_at[group]
        self._light(ready)
        self._groups.recoveries.switched(planned_at, self._clock.now)
        self._update_the_job()

    def _light(self, groups: Iterable[Group]) -> None:
        for group in groups:
            self._lit_groups.add(group)
            self._dark_groups.discard(group)
            self._to_look_at.add(group)
            self._lit_group_of.update(dict.fromkeys(group, group))

    def _darken(self, groups: Set[Group]) -> None:
        self._lit_groups -= groups
        self._dark_groups |= groups
        self._to_look_at |= groups
        for group in groups:
            for node in group:
                self._lit_group_of.pop(node, None)

    def _update_the_job(self) -> None:
        """Give the job the groups that are lit and whole."""
        in_question, self._to_look_at = self._to_look_at, set()
        whole = set(filter(self._is_whole, in_question))
        broken, formed = (in_question - whole) & self._whole_groups, whole - self._whole_groups
        self._whole_groups -= broken
        self._whole_groups |= formed
        self._set_shares(self._health.hbd_shares(self._spec.cluster.hbd, self._lit_group_of.get))
        self._groups.change(self._clock.now, broken, formed)

    def _is_whole(self, group: Group) -> bool:
        if group not in self._lit_groups or not self._damage.nodes.isdisjoint(group):
            return False
        return not self._damage.fibres or self._damage.fibres.isdisjoint(self._spec.cluster.hbd.fibres_of(group))
