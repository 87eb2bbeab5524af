"""What every collective on real ranks must know: whether a fault blurs its time, and when to stop trying it."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable

from hbdlab.emulator.job.engine import StepError, Timing
from hbdlab.emulator.packet.communicator import RETRY_S, Communicator, CommunicatorRun
from hbdlab.emulator.packet.hbd import LabHbd
from hbdlab.emulator.packet.lab import Lab
from hbdlab.emulator.workloads.graph import Collective
from hbdlab.topologies.nodes import Fibre, Group

_MOST_RETRIES = 100
"""Of one collective, beyond those that the routes' convergence explains."""


class RealCollective:
    def __init__(self, lab: Lab[LabHbd], collective: Collective) -> None:
        self._lab, self._collective = lab, collective
        self._changes = None if lab.scheduler.busy else lab.injector.changes
        self._lossy = lab.injector.health.lossy
        self.retried = False

    @property
    def _steady(self) -> bool:
        """A broken ring starts again, but a change of rates or routes falls in the middle of what is timed."""
        return self._changes == self._lab.injector.changes

    def _met_loss(self, fibres: Iterable[Fibre], *, in_the_dcn: bool) -> bool:
        """TCP backs off after a loss, so the links' rates then say nothing of the time that it should take."""
        lossy = {*self._lossy, *self._lab.injector.health.lossy}
        return not lossy.isdisjoint(fibres) or (in_the_dcn and any(isinstance(end, str) for end, _ in lossy))

    def _check(self, run: CommunicatorRun) -> None:
        self.retried |= bool(run.failures)
        if len(run.failures) > _MOST_RETRIES + self._lab.spec.convergence_s / RETRY_S:
            raise StepError(f"keeps failing ({run.failures[-1]})")


class JointCollective(RealCollective, ABC):
    """All its rings begin, end and are given up together."""

    def __init__(self, lab: Lab[LabHbd], collective: Collective, communicator: Communicator) -> None:
        super().__init__(lab, collective)
        # A lone replica may be left, which has no DP partner.
        self._timing = None if communicator.rings else Timing(0.0, wire_s=0.0)
        self._run = CommunicatorRun(lab.ranks, communicator, collective, self._changed)

    @property
    def done(self) -> bool:
        self._check(self._run)
        return self._timing is not None

    def abort(self, groups: Collection[Group]) -> None:
        self._run.abort()

    def timings(self) -> list[Timing]:
        return [self._timing] if self._timing else []

    @abstractmethod
    def _changed(self) -> None:
        """A ring has connected, ended or failed. Once all have ended, it sets ``_timing``."""
