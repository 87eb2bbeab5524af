"""The control plane as a state machine: OpenFlow's news in, changes of circuits out. No sockets and no clock.

One death arrives as several port events, and the first looks like a cut. So every plan starts from the *settled*
groups, those that ran before the burst of events began, and from all that is known. The plan is applied at once, but it
becomes settled only when the next burst begins. The outcome of a burst then cannot depend on the order of its events.
"""

from collections.abc import Callable, Iterable, Sequence

from hbdlab.controllers.arcs.free_arcs import Stuck, is_whole
from hbdlab.controllers.openflow.readback import hops_of, read_groups
from hbdlab.controllers.openflow.reports import Diagnosis, Reports
from hbdlab.topologies.cluster import Cluster, Demand
from hbdlab.topologies.damage import Damage
from hbdlab.topologies.hbd.circuits import Circuits, circuits_for
from hbdlab.topologies.nodes import Group, fibre

BURST_S = 0.015
"""A plan is provisional for this long."""
LATE_S = 1.0
"""And for up to this long, while the two ends of a fibre disagree about its light."""
STARTUP_WAIT_S = 0.1
"""At the start, how long after the latest switch connected the controller goes on without the missing ones."""
LONG_STARTUP_WAIT_S = 1.5
"""The same, when the missing ones may hide part of a group. Open vSwitch redials once a second."""

Planner = Callable[[Sequence[Group], Damage, Stuck], Iterable[Group]]
Changes = dict[int, int | None]
"""For each input port that changes, its new output port; None darkens it."""


class ControlPlane:
    def __init__(self, cluster: Cluster, demand: Demand, planner: Planner) -> None:
        self.started = False
        self.groups: set[Group] = set()
        """The latest plan."""
        self.questions: set[int] = set()
        """After a step, the switches to ask for a sign of life. Pass each answer to ``alive``."""
        self.wakes_at: float | None = None
        """After a step, when the next is due even without news. Only the roll call at the start needs that."""

        self._ring = ring = cluster.ring
        self._size = demand.tp // ring.gpus_per_node
        self._planner = planner
        self._reports = Reports(ring)
        self._news = self._disputed = False
        self._answered: set[int] = set()
        self._connected_at = self._planned_at = float("-inf")

        self._lit: dict[int, Circuits] = {}
        self._unread = set(range(ring.nodes))
        self._just_read: set[int] = set()
        self._must_read_back = True

        self._settled: list[Group] = []
        self._wanted: dict[int, Circuits] = {}
        self._planned_for: tuple[Damage, Stuck] | None = None

    def connect(self, node: int, up: Iterable[int], circuits: Circuits, now: float) -> None:
        """A switch has connected, and told which of its ports are up and what it has lit."""
        self._reports.connect(node, up)
        if node in self._unread:
            self._unread.remove(node)
            guessed = self._lit.get(node, {})
            self._must_read_back |= hops_of(self._ring, circuits) != hops_of(self._ring, guessed)
        self._lit[node] = circuits
        self._just_read.add(node)
        self._connected_at = now
        self._note(now)

    def disconnect(self, node: int, now: float) -> None:
        if node not in self._reports.absent:
            self._reports.disconnect(node)
            self._note(now)

    def port(self, node: int, port: int, up: bool, now: float) -> None:
        if self._reports.port(node, port, up):
            self._answered.clear()
            self._note(now)

    def alive(self, node: int, now: float) -> None:
        self._answered.add(node)
        self._note(now)

    def step(self, now: float) -> dict[int, Changes]:
        """Plan for all the news so far, and give what must be sent to each switch."""
        self.questions = set()
        if not self._news:
            return {}
        diagnosis, absent = self._reports.diagnosis(), self._reports.absent
        if not self.started and now < (due := self._connected_at + self._startup_wait_s(diagnosis.dead)):
            self.wakes_at = due
            return {}
        self._news, self.wakes_at = False, None
        if self._must_read_back:
            self._read_back(diagnosis.dead)
        for node in diagnosis.dead & absent:
            self._lit.pop(node, None)  # It will come back dark.

        damage, stuck = self._situation(diagnosis)
        doubted = {ends[0] for ends in diagnosis.disputed if damage.nodes.isdisjoint(ends)}
        self._disputed = bool(doubted)
        touched = set(self._just_read)
        if self._calls_for_a_plan(damage, stuck):
            groups = set(self._planner(self._settled, damage, stuck))
            if self.started and doubted - self._answered and self._disturbs_the_healthy(groups, damage):
                # This cut may be a death, for which nobody would have had to move. One round trip tells.
                self.questions = doubted - self._answered
                return {}
            if groups != self.groups:
                self._planned_at = now
                touched |= self._adopt(groups)
        self._planned_for = damage, stuck
        if not self.started:
            self._settled, self.started = sorted(self.groups), True
        # Switches that only go dark are in no ring, so they can wait.
        order = sorted(touched - absent, key=lambda node: (node not in self._wanted, node))
        changes = {node: change for node in order if (change := self._rewire(node))}
        self._just_read.clear()
        return changes

    def _note(self, now: float) -> None:
        if not self._news and now - self._planned_at > (LATE_S if self._disputed else BURST_S):
            self._settled = sorted(self.groups)
        self._news = True

    def _startup_wait_s(self, dead: set[int]) -> float:
        missing = self._unread

        def adjoin(nodes: set[int]) -> bool:
            return any(not nodes.isdisjoint(self._reports.neighbours[node]) for node in nodes)

        if not (living := missing - dead):
            return STARTUP_WAIT_S if adjoin(missing) else 0.0
        return (
            LONG_STARTUP_WAIT_S if self._size == 1 or adjoin(living) or not any(self._lit.values()) else STARTUP_WAIT_S
        )

    def _situation(self, diagnosis: Diagnosis) -> tuple[Damage, Stuck]:
        useless, stuck = diagnosis.dead | diagnosis.idle, {}
        for node in self._reports.absent - useless:
            hops = hops_of(self._ring, self._lit.get(node, {}))
            others = (self._ring.neighbour(node, hop) for hop in hops or ())
            if hops is None or any(other is None or fibre(node, other) in diagnosis.dark for other in others):
                useless.add(node)
            else:
                stuck[node] = hops
        return Damage(frozenset(useless), frozenset(filter(useless.isdisjoint, diagnosis.dark))), stuck

    def _calls_for_a_plan(self, damage: Damage, stuck: Stuck) -> bool:
        """A lost channel alone does not. It is the first news of a death, and the rest must not wait behind it."""
        before = self._planned_for
        return before is None or before[0] != damage or not before[1].items() <= stuck.items()

    def _disturbs_the_healthy(self, groups: set[Group], damage: Damage) -> bool:
        return any(is_whole(group, damage) for group in self.groups.difference(groups).intersection(self._settled))

    def _read_back(self, dead: set[int]) -> None:
        """Start from the groups that are lit: at first, and when a late switch shows that a guess was wrong."""
        lit = {node: circuits for node, circuits in self._lit.items() if node not in self._unread}
        self._settled = read_groups(self._ring, self._size, lit, self._unread, dead)
        self._lit = circuits_for(self._ring, self._settled) | lit
        self._adopt(set(self._settled))
        self._just_read.update(lit)
        self._must_read_back, self._planned_for = False, None

    def _adopt(self, groups: set[Group]) -> set[int]:
        """Make ``groups`` the plan, and give the nodes whose groups changed."""
        left = {node for group in self.groups - groups for node in group}
        for node in left:
            del self._wanted[node]
        joined = circuits_for(self._ring, groups - self.groups)
        self._wanted |= joined
        self.groups = groups
        return left.union(joined)

    def _rewire(self, node: int) -> Changes:
        lit, wanted = self._lit.get(node, {}), self._wanted.get(node, {})
        if lit == wanted:
            return {}
        if (
            node in self._just_read
            and len(lit) == len(wanted)
            and hops_of(self._ring, lit) == hops_of(self._ring, wanted)
        ):
            return {}  # Its lanes are paired the other way, which is as good.
        self._lit[node] = wanted
        changes: Changes = {port: out for port, out in wanted.items() if lit.get(port) != out}
        return dict.fromkeys(sorted(lit.keys() - wanted.keys())) | changes
