"""A DP all-reduce in simulated time: flows that share the DCN."""

import math
from collections.abc import Callable, Collection

from hbdlab.emulator.flow.clock import Clock
from hbdlab.emulator.flow.dp_hops import DpHops, DpRings
from hbdlab.emulator.flow.dp_loads import DpLoads
from hbdlab.emulator.flow.transfers import FluidTransfer
from hbdlab.emulator.job.engine import Timing
from hbdlab.topologies.nodes import Group


class SimulatedDp:
    """One all-reduce on every DP ring. It ends when the last byte has been sent and has arrived."""

    retried = False

    def __init__(self, route: Callable[[], DpRings | None], size_bytes: int, clock: Clock) -> None:
        """``route`` gives the rings on the routes of the moment."""
        self._route, self._size_bytes, self._clock = route, size_bytes, clock
        self._began = clock.now
        self.done = False
        self.ends = math.inf
        """Infinite until it is known when the last byte is sent."""
        self.sent_bytes = 0.0
        self.bytes_across_tors = 0.0
        self._flowing: tuple[DpRings, FluidTransfer] | None = None

    def start(self) -> None:
        if rings := self._route():
            self._flowing = rings, self._clock.network.start(rings.paths, rings.bus_factors * self._size_bytes)
        else:
            self.done, self.ends = True, self._clock.now

    def meet_others(self) -> None:
        """Another transfer is about to start, or the rates or routes to change."""

    def time_passed(self) -> None:
        if self._flowing and self._flowing[1].done and self.ends == math.inf:
            self.ends = self._clock.now + self._flowing[0].latency_s
        if not self.done and self._clock.now >= self.ends:
            self._end()

    def reroute(self) -> None:
        if self._flowing and not self.done and (rings := self._route()):
            self._clock.network.reroute(self._flowing[1], rings.paths)

    def abort(self, groups: Collection[Group]) -> None:
        if not self.done:
            self._end()

    def timings(self) -> list[Timing]:
        return [Timing(self.ends - self._began)]

    def _end(self) -> None:
        self.done = True
        if self._flowing:
            rings, transfer = self._flowing
            self._clock.network.cancel(transfer)
            sent = transfer.sizes - transfer.left
            self.sent_bytes = (sent * rings.hops).sum()
            self.bytes_across_tors = (sent * rings.hops_across_tors).sum()


class ForeseenDp(SimulatedDp):
    """One that has the DCN to itself, and whose end follows from its busiest link.

    It is counted as sent from the start. That is taken back if something disturbs it after all.
    """

    def __init__(self, hops: DpHops, loads: DpLoads, size_bytes: int, clock: Clock) -> None:
        super().__init__(hops.rings, size_bytes, clock)
        self._hops, self._loads = hops, loads
        self._sent_at = -math.inf

    def start(self) -> None:
        if (seconds := self._loads.certain_s(self._size_bytes)) is None:
            super().start()
            return
        self._sent_at = self._began + seconds
        self.ends = self._sent_at + self._hops.latency_s
        self.sent_bytes, self.bytes_across_tors = self._loads.count(self._size_bytes)

    def meet_others(self) -> None:
        if self._take_back() and (rings := self._route()):
            sizes = rings.bus_factors * self._size_bytes
            self._flowing = rings, self._clock.network.started(self._began, rings.paths, sizes)

    def abort(self, groups: Collection[Group]) -> None:
        if self._take_back():
            seconds = self._clock.now - self._began
            self.sent_bytes, self.bytes_across_tors = self._loads.count_a_part(self._size_bytes, seconds)
        super().abort(groups)

    def _take_back(self) -> bool:
        """False unless it is foreseen and still sending."""
        if self._clock.now >= self._sent_at:
            return False
        self._sent_at, self.ends = -math.inf, math.inf
        self._loads.count(-self._size_bytes)
        return True
