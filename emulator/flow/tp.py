"""A TP collective inside the HBD. No two groups share a link there, so each runs at the pace of its slowest one."""

import math
from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import dataclass

from hbdlab.emulator.flow.clock import Clock
from hbdlab.emulator.job.engine import Timing
from hbdlab.emulator.spec import RunSpec
from hbdlab.emulator.workloads.collectives import collective_cost
from hbdlab.emulator.workloads.graph import Collective
from hbdlab.topologies.nodes import Group


@dataclass(frozen=True, eq=False)
class _Pace:
    """How a collective has been moving since its rate last changed. Groups that fare alike share one."""

    since: float
    seconds: float
    """What the whole collective takes at its present rate."""
    done: float = 0.0
    """The share that was done by ``since``."""
    spent_s: float = 0.0
    """The time that this share took."""

    @property
    def rest_s(self) -> float:
        return (1 - self.done) * self.seconds

    @property
    def ends(self) -> float:
        return self.since + self.rest_s

    def progress(self, now: float) -> float:
        return 1.0 if now >= self.ends else self.done + (now - self.since) / self.seconds


class SimulatedTp:
    """One collective, in groups that began it together."""

    retried = False

    def __init__(
        self,
        spec: RunSpec,
        collective: Collective,
        groups: Collection[Group],
        clock: Clock,
        shares: Mapping[Group, float],
    ) -> None:
        """``shares`` holds, for each slowed group, what is left of its rate."""
        ranks = spec.job.demand.tp
        self._clock = clock
        cost = collective_cost(collective.kind, ranks, collective.size_bytes, relayed=spec.cluster.hbd.relays)
        self._group_bytes = ranks * cost.rank_bytes
        self._sending_s = cost.sending_s(spec.hbd_bps)
        self._latency_s = cost.links_in_a_row * spec.hop_latency_s
        self._full_pace = _Pace(clock.now, self._latency_s + self._sending_s)
        self._groups = frozenset(groups)
        self._other_paces: dict[Group, _Pace] = {}
        self._groups_at = Counter({self._full_pace: len(groups)})
        self._abandoned = 0.0
        """The shares that aborted groups had done, added up."""
        for group, share in shares.items():
            self.set_share(group, share)

    @property
    def ends(self) -> float:
        return max((pace.ends for pace in self._groups_at), default=-math.inf)

    @property
    def done(self) -> bool:
        return self._clock.now >= self.ends

    def set_share(self, group: Group, share: float) -> None:
        """From now on the group's slowest link has ``share`` of the full rate."""
        now, pace = self._clock.now, self._other_paces.get(group, self._full_pace)
        if group not in self._groups or now >= pace.ends:
            return
        self._leave(pace, 1)
        seconds = self._latency_s + self._sending_s / share
        self._other_paces[group] = _Pace(now, seconds, pace.progress(now), pace.spent_s + now - pace.since)
        self._groups_at[self._other_paces[group]] = 1

    def abort(self, groups: Collection[Group]) -> None:
        if not (aborted := self._groups.intersection(groups)):
            return
        self._groups -= aborted
        paces = Counter(self._other_paces.pop(group) for group in sorted(aborted.intersection(self._other_paces)))
        if at_full_pace := len(aborted) - paces.total():
            paces[self._full_pace] = at_full_pace
        for pace, count in paces.items():
            self._leave(pace, count)
            self._abandoned += count * pace.progress(self._clock.now)

    def timings(self) -> list[Timing]:
        return [Timing(pace.spent_s + pace.rest_s, groups) for pace, groups in self._groups_at.items()]

    def sent_bytes(self) -> float:
        running = sum(groups * pace.progress(self._clock.now) for pace, groups in self._groups_at.items())
        return (self._abandoned + running) * self._group_bytes

    def _leave(self, pace: _Pace, groups: int) -> None:
        self._groups_at[pace] -= groups
        if not self._groups_at[pace]:
            del self._groups_at[pace]
