"""The training job in simulated time: compute, TP and DP, step after step, on whichever rings exist."""

import math
from collections.abc import Collection, Set
from dataclasses import replace
from typing import Protocol

import numpy as np

from hbdlab.core.errors import ExperimentError
from hbdlab.emulator.events import Emit, LinkLoads, Steps, Traffic
from hbdlab.emulator.flow.clock import Clock
from hbdlab.emulator.flow.dcn import FluidDcn
from hbdlab.emulator.flow.network import Transfer
from hbdlab.emulator.flow.phases import DpRings, TpPhase, dp_rings
from hbdlab.emulator.spec import RunSpec
from hbdlab.topologies.nodes import Group

_LOGGED_CABLES = 128
"""A Fat-Tree with more cables than this has its loads logged only at the end."""


class Feeder(Protocol):
    """What brings the job its data, over the same Fat-Tree."""

    def before_step(self) -> None:
        """Let the clock run until the step has its data."""

    def after_step(self, steps: Steps) -> None: ...

    def routes_changed(self) -> None: ...

    def finish(self) -> None: ...


class TrainingJob:
    def __init__(self, spec: RunSpec, clock: Clock, dcn: FluidDcn, emit: Emit) -> None:
        self._spec, self._clock, self._dcn, self._emit = spec, clock, dcn, emit
        self.steps_done = 0
        self.feeder: Feeder | None = None
        self._groups: set[Group] = set()
        self._shares: dict[Group, float] = {}
        self._tp: TpPhase | None = None
        """Exists from the end of a step's compute to the end of the step."""
        self._compute_ends = 0.0
        self._dp: tuple[DpRings, Transfer] | None = None
        self._dp_rings: DpRings | None = None
        self._layout_stale = True
        self._interrupted = False
        self._awaited, self._patience_ends = 0, 0.0
        self._sent = np.zeros(3)
        """As in ``Traffic``, without the phases under way."""

    @property
    def groups(self) -> Set[Group]:
        return self._groups

    def run(self) -> None:
        try:
            while self.steps_done < self._spec.job.steps:
                self._run_alike_steps()
        finally:
            if self.feeder:
                self.feeder.finish()
            self._emit(LinkLoads(self._clock.now, self._dcn.loads()))

    def runs_again_at(self) -> float | None:
        """When a ring that is ready now gets work; None once the steps are done."""
        return max(self._clock.now, self._compute_ends) if self.steps_done < self._spec.job.steps else None

    def rings_changed(self, broken: Collection[Group], formed: Collection[Group]) -> None:
        now = self._clock.now
        if broken:
            self._awaited = max(len(self._groups), self._awaited if now < self._patience_ends else 0)
            self._patience_ends = now + self._spec.job.patience_s
        self._groups.difference_update(broken)
        self._groups.update(formed)
        self._layout_stale = True
        if self._tp:
            self._interrupted = True
            self._end_dp()
            for group in broken:
                self._tp.stop(group, now)
            self._start_tp(self._tp, formed)
            self._log_traffic()

    def shares_changed(self, shares: dict[Group, float]) -> None:
        """``shares`` holds, for each group on a slowed fibre, what is left of its rate."""
        if self._tp:
            for group in shares.keys() | self._shares.keys():
                self._tp.set_share(group, shares.get(group, 1.0), self._clock.now)
        self._shares = shares

    def routes_changed(self) -> None:
        self._layout_stale = True
        if self._dp and (rings := self._current_dp_rings()):
            self._clock.network.reroute(self._dp[1], rings.paths)
        if self.feeder:
            self.feeder.routes_changed()

    def _run_alike_steps(self) -> None:
        """Run one step. If nothing happened during it, count all that fit before the next action as its copies."""
        clock, network = self._clock, self._clock.network
        actions, sent, carried = clock.actions_run, self._sent.copy(), network.carried.copy()
        steps = self._step()
        if clock.actions_run == actions and not steps.interrupted and network.idle and not self.feeder:
            seconds, copies = steps.t - steps.began, self._spec.job.steps - steps.step
            if copies * seconds > clock.next_action - clock.now:
                copies = math.floor((clock.next_action - clock.now) / seconds)
            self._sent += copies * (self._sent - sent)
            network.carried += copies * (network.carried - carried)
            network.advance(min(clock.now + copies * seconds, clock.next_action))
            steps = replace(steps, t=clock.now, count=1 + copies)
        self.steps_done += steps.count
        self._emit(steps)
        if self.feeder:
            self.feeder.after_step(steps)
        self._log_traffic()
        if len(self._dcn.cables) <= _LOGGED_CABLES and self.steps_done < self._spec.job.steps:
            self._emit(LinkLoads(clock.now, self._dcn.loads()))

    def _step(self) -> Steps:
        clock, began = self._clock, self._clock.now
        self._interrupted = False
        if self.feeder:
            self.feeder.before_step()
        self._compute_ends = clock.now + self._spec.job.compute_s
        clock.sleep(self._spec.job.compute_s)
        self._tp = tp = TpPhase(self._spec)
        self._start_tp(tp, self._groups)
        dp_s = None
        while dp_s is None:
            self._finish_tp(tp)
            dp_s = self._run_dp()
        self._tp = None
        self._sent[0] += tp.sent_bytes(clock.now)
        number, groups = self.steps_done + 1, len(self._groups)
        return Steps(clock.now, began, number, 1, groups, tp.median_s(), dp_s, interrupted=self._interrupted)

    def _start_tp(self, tp: TpPhase, groups: Collection[Group]) -> None:
        tp.start(groups, self._clock.now)
        for group, share in self._shares.items():
            tp.set_share(group, share, self._clock.now)

    def _finish_tp(self, tp: TpPhase) -> None:
        while True:
            ends = tp.ends() if self._groups else math.inf
            if len(self._groups) < self._awaited and self._patience_ends > self._clock.now:
                ends, self._interrupted = max(ends, self._patience_ends), True
            if self._clock.now >= ends:
                self._awaited = 0
                return
            self._interrupted |= not self._groups
            self._wait(ends, "no TP group exists")

    def _run_dp(self) -> float | None:
        """The time that it took; None if a change of groups aborted it."""
        if not (rings := self._current_dp_rings()):
            return 0.0
        clock, began = self._clock, self._clock.now
        transfer = clock.network.start(rings.paths, rings.sizes)
        self._dp = rings, transfer
        while self._dp and not transfer.done:
            self._wait(math.inf, "the Fat-Tree has no path left for DP")
        arrives = clock.now + rings.latency_s
        while self._dp and clock.now < arrives:
            clock.wait(arrives)
        return clock.now - began if self._end_dp() else None

    def _end_dp(self) -> bool:
        """Whether DP was under way."""
        if not self._dp:
            return False
        (rings, transfer), self._dp = self._dp, None
        self._clock.network.cancel(transfer)
        sent = transfer.sizes - transfer.left
        self._sent[1:] += (sent * rings.hops).sum(), (sent * rings.hops_across_tors).sum()
        return True

    def _current_dp_rings(self) -> DpRings | None:
        if self._layout_stale:
            self._dp_rings, self._layout_stale = dp_rings(self._spec, self._groups, self._dcn), False
        return self._dp_rings

    def _wait(self, until: float, reason: str) -> None:
        if not self._clock.wait(until):
            raise ExperimentError(
                f"the job stopped after {self.steps_done} of {self._spec.job.steps} steps: {reason}, "
                "and no repair is still to come"
            )

    def _log_traffic(self) -> None:
        hbd, dp, across = self._sent.tolist()
        under_way = self._tp.sent_bytes(self._clock.now) if self._tp else 0
        self._emit(Traffic(self._clock.now, round(hbd + under_way), round(dp), round(across)))
