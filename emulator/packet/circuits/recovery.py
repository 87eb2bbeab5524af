"""The timeline of each recovery, put together from what the switches, the probes and the job saw."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

from hbdlab.emulator.control.settling import Settling
from hbdlab.emulator.events import Recovered
from hbdlab.emulator.packet.circuits.rings import LiveRing
from hbdlab.topologies.faults import Fault

_QUIET_S = 0.05
_RESTORED = Settling(_QUIET_S)
"""With the groups back, the controller has soon finished."""
_DEGRADED = Settling(quiet_s=0.5, silence_s=5.0)
"""With groups missing it gets longer, and much longer if it has not acted or more would fit."""


@dataclass(eq=False)
class _TimedRecovery:
    fault: Fault
    at: float
    before: frozenset[LiveRing]
    touched: set[LiveRing]
    formed: list[LiveRing] = field(default_factory=list)
    detected: float | None = None
    first_flow_mod: float | None = None
    last_circuit: float | None = None
    all_that_fit: bool = False
    ended: float | None = None
    """Once the control plane has finished, only the job's return is awaited."""

    @property
    def last_news(self) -> float:
        return max([self.last_circuit or self.at, *(live.lit_at for live in self.formed)])


class Recoveries:
    """Times are ``time.monotonic()``; ``report`` gets a ``Recovered`` whose ``t`` is too."""

    def __init__(self, report: Callable[[Recovered], None], lag_s: float = 0.0) -> None:
        self._report, self.lag_s = report, lag_s
        """The longest that a switch holds its news back."""
        self._open: list[_TimedRecovery] = []

    @property
    def under_way(self) -> bool:
        return bool(self._open)

    def _active(self) -> list[_TimedRecovery]:
        return [recovery for recovery in self._open if recovery.ended is None]

    def injected(self, fault: Fault, at: float, before: Sequence[LiveRing], after: Sequence[LiveRing]) -> None:
        """Call it for every fault, so that an earlier recovery is not charged with this one's rewiring."""
        for recovery in self._active():
            acted = recovery.last_circuit is not None and at - recovery.last_circuit > _QUIET_S
            if (acted and recovery.all_that_fit) or len(before) >= len(recovery.before):
                recovery.ended = at
                recovery.formed = [live for live in recovery.formed if live in before]
        if broken := set(before) - set(after):
            self._open.append(_TimedRecovery(fault, at, frozenset(before), broken))

    def told(self, at: float) -> None:
        """A switch sent the controller a port-status, or connected to it and so described its ports."""
        for recovery in self._open:
            if recovery.detected is None and at >= recovery.at:
                recovery.detected = at

    def switched(self, received: float, at: float) -> None:
        for recovery in self._active():
            if at >= recovery.at:
                recovery.first_flow_mod = min(received, recovery.first_flow_mod or received)
                recovery.last_circuit = max(at, recovery.last_circuit or at)

    def rings_changed(self, broken: list[LiveRing], formed: list[LiveRing]) -> None:
        for recovery in self._active():
            recovery.touched |= recovery.before.intersection(broken)
            recovery.formed = [live for live in recovery.formed if live not in broken] + formed

    def review(self, now: float, groups: Sequence[LiveRing], capacity: Callable[[], int], job_running: bool) -> None:
        """Report those that are over."""
        for recovery in self._active():
            restored = len(groups) >= len(recovery.before)
            recovery.all_that_fit = restored or len(groups) >= capacity()
            settling = _RESTORED if restored else replace(_DEGRADED, silence_s=_DEGRADED.silence_s + self.lag_s)
            complete = restored or (recovery.all_that_fit and recovery.last_circuit is not None)
            if settling.is_over(now - recovery.last_news, partial(bool, complete)):
                recovery.ended = now
        for recovery in list(self._open):
            awaited = job_running and any(live.resumed_at is None and live in groups for live in recovery.formed)
            if recovery.ended is not None and now - recovery.at > _QUIET_S and not awaited:
                self._finish(recovery)

    def flush(self) -> None:
        """Report the rest, as far as they got."""
        for recovery in list(self._open):
            self._finish(recovery)

    def _finish(self, recovery: _TimedRecovery) -> None:
        self._open.remove(recovery)
        lit = max((live.lit_at for live in recovery.formed), default=None)
        resumed = max((live.resumed_at for live in recovery.formed if live.resumed_at), default=None)
        self._report(
            Recovered(
                recovery.at,
                str(recovery.fault),
                detect_ms=_ms(recovery.at, recovery.detected),
                rewire_ms=_ms(recovery.at, recovery.last_circuit),
                outage_ms=_ms(recovery.at, lit),
                resume_ms=_ms(recovery.at, resumed),
                groups_touched=len(recovery.touched),
                switching_ms=_ms(recovery.first_flow_mod, recovery.last_circuit),
            )
        )


def _ms(start: float | None, end: float | None) -> float | None:
    return None if start is None or end is None else round((end - start) * 1e3, 3)
