"""Rings of ranks that keep their connections from one collective to the next, as in NCCL."""

import asyncio
from collections.abc import Callable
from itertools import count

from hbdlab.emulator.job.ports import KIND_PORTS
from hbdlab.emulator.packet.ranks.lanes import RingLanes
from hbdlab.emulator.packet.ranks.pool import Ranks
from hbdlab.emulator.packet.ranks.ring_run import RingRun
from hbdlab.emulator.workloads.graph import Collective

RETRY_S = 0.05
_epochs = count()


class Communicator:
    """One TP group's ring, all the DP rings, or all the rings of a model's party."""

    def __init__(self, rings: list[RingLanes], port: int | None = None) -> None:
        """Without a TCP port of its own, it takes TP's or DP's, by the role of the collective."""
        self.rings, self.port = rings, port
        self.epoch = next(_epochs)

    def reconnect(self) -> None:
        """Ranks that gave a collective up have closed their connections, so all must make new ones."""
        self.epoch = next(_epochs)


class CommunicatorRun:
    """One collective on all the rings of a communicator.

    A connection can break while its ring stands, as when routes are converging. Then all begin again.
    """

    def __init__(
        self, ranks: Ranks, communicator: Communicator, collective: Collective, changed: Callable[[], None]
    ) -> None:
        """``changed`` is called when a ring has connected, ended or failed."""
        self._ranks, self._communicator, self._collective, self._changed = ranks, communicator, collective, changed
        self.rings: list[RingRun] = []
        self._unfinished: set[RingRun] = set()
        self.failures: list[str] = []
        self._retry: asyncio.TimerHandle | None = None
        self._begin()

    @property
    def done(self) -> bool:
        return self._retry is None and not self._unfinished

    @property
    def seconds(self) -> float:
        """From the first rank's start to the last rank's end."""
        reports = [report for ring in self.rings for report in ring.reports]
        return max(report.ended for report in reports) - min(report.began for report in reports)

    @property
    def wrong(self) -> int:
        return sum(ring.wrong for ring in self.rings)

    def abort(self) -> None:
        if self._retry:
            self._retry.cancel()
        if not self.done:
            self._communicator.reconnect()
        for ring in self.rings:
            self._ranks.abort(ring)

    def _begin(self) -> None:
        communicator, self._retry = self._communicator, None
        port = communicator.port or KIND_PORTS[self._collective.role].start
        self.rings = [
            self._ranks.run(ring, self._collective, port, communicator.epoch, self._ring_changed)
            for ring in communicator.rings
        ]
        self._unfinished = set(self.rings)

    def _ring_changed(self, ring: RingRun) -> None:
        if ring.done:
            self._unfinished.discard(ring)
        if ring.failure:
            self.failures.append(ring.failure)
            self.abort()
            self._retry = asyncio.get_running_loop().call_later(RETRY_S, self._begin)
        self._changed()
