"""A TP collective in simulated time. No two groups share a fibre, so each runs at the pace of its slowest one."""

import math
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass

from hbdlab.emulator.flow.clock import Clock
from hbdlab.emulator.job.engine import Timing
from hbdlab.emulator.spec import RunSpec
from hbdlab.emulator.workloads.collectives import port_bytes, sending_s, stages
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

    def __init__(self, spec: RunSpec, collective: Collective, groups: Collection[Group], clock: Clock) -> None:
        ranks = spec.job.demand.tp
        self._clock = clock
        self._group_bytes = 2 * ranks * port_bytes(collective.kind, ranks, collective.size_bytes)
        self._sending_s = sending_s(collective.kind, ranks, collective.size_bytes, spec.hbd_bps)
        self._latency_s = stages(collective.kind, ranks) * spec.hop_latency_s
        full_pace = _Pace(clock.now, self._latency_s + self._sending_s)
        self._pace_of = dict.fromkeys(groups, full_pace)
        self._groups_at = Counter({full_pace: len(groups)})
        self._abandoned = 0.0
        """The shares that aborted groups had done, added up."""

    @property
    def ends(self) -> float:
        return max((pace.ends for pace in self._groups_at), default=-math.inf)

    @property
    def done(self) -> bool:
        return self._clock.now >= self.ends

    def set_share(self, group: Group, share: float) -> None:
        """From now on the group's slowest fibre has ``share`` of the full rate."""
        now, pace = self._clock.now, self._pace_of.get(group)
        if pace is None or now >= pace.ends:
            return
        self._remove(group)
        seconds = self._latency_s + self._sending_s / share
        self._pace_of[group] = _Pace(now, seconds, pace.progress(now), pace.spent_s + now - pace.since)
        self._groups_at[self._pace_of[group]] = 1

    def abort(self, groups: Collection[Group]) -> None:
        for group in groups:
            if group in self._pace_of:
                self._abandoned += self._remove(group).progress(self._clock.now)

    def timings(self) -> list[Timing]:
        return [Timing(pace.spent_s + pace.rest_s, groups) for pace, groups in self._groups_at.items()]

    def sent_bytes(self) -> float:
        running = sum(groups * pace.progress(self._clock.now) for pace, groups in self._groups_at.items())
        return (self._abandoned + running) * self._group_bytes

    def _remove(self, group: Group) -> _Pace:
        pace = self._pace_of.pop(group)
        self._groups_at[pace] -= 1
        if not self._groups_at[pace]:
            del self._groups_at[pace]
        return pace
