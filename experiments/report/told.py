"""A run with all that is worked out from it once, for the plots and for both parts of the page."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

from hbdlab.core.forks import prepared_meanwhile
from hbdlab.emulator.events import Accounted, Recovered
from hbdlab.experiments.report import series
from hbdlab.experiments.report.incidents import FaultIncident, incidents, switching_phase
from hbdlab.experiments.report.jobs.incidents import SharedIncident, shared_incidents
from hbdlab.experiments.report.jobs.lives import JobLife, lives_of
from hbdlab.experiments.report.jobs.moments import JobsReplay, replay_of
from hbdlab.experiments.report.jobs.usage import JobStack, usage_of
from hbdlab.experiments.report.link_loads import link_loads
from hbdlab.experiments.report.progress import work_done
from hbdlab.experiments.report.saved import SavedRun
from hbdlab.experiments.report.step_bars import StepChart, step_chart
from hbdlab.experiments.report.timeline import Moment, moments
from hbdlab.experiments.report.useful import WorkRates, work_rates
from hbdlab.experiments.result.training_figures import TrainingFigures
from hbdlab.experiments.result.work import RunningTotal


class TracedModel(NamedTuple):
    """The model whose step is drawn."""

    model: TrainingFigures
    groups_asked: int
    whose: str = ""
    """The beginning of a title, which names its job if there are several."""


@dataclass
class ToldRun:
    saved: SavedRun
    index: int = 0
    """Its place in the page."""
    letter: str = ""
    """A or B, in a comparison."""

    @cached_property
    def incidents(self) -> Sequence[FaultIncident]:
        return incidents(self.saved)

    @cached_property
    def recoveries(self) -> list[tuple[int, Recovered]]:
        """Each with its place among the incidents."""
        return [(number, each.recovery) for number, each in enumerate(self.incidents) if each.recovery]

    @cached_property
    def traced(self) -> TracedModel | None:
        result = self.saved.result
        return TracedModel(result.model, result.groups_asked) if result.model else None

    @cached_property
    def moments(self) -> list[Moment]:
        return moments(self.saved, self.incidents)

    @cached_property
    def rates(self) -> list[WorkRates]:
        return work_rates(self.saved, series.CHART_POINTS)

    @cached_property
    def work(self) -> list[RunningTotal]:
        return work_done(self.saved, series.CHART_POINTS)

    @cached_property
    def work_began_s(self) -> float:
        """Where the account opens, which for a program is after its first start-up."""
        first = next(self.saved.stream(Accounted), None) if self.saved.result.is_a_program else None
        if not first:
            return 0.0
        times = first.kept_s, first.no_group_s, first.waiting_s, first.lost_work_s, first.restarting_s, first.slowed_s
        return max(0.0, first.t - sum(times))

    @cached_property
    def links(self) -> dict[str, Any]:
        return link_loads(self.saved)

    @cached_property
    def step_chart(self) -> StepChart | None:
        traced = self.saved.log.traced_step
        return step_chart(traced) if traced else None

    @cached_property
    def struck_at(self) -> dict[int | None, int]:
        """For each of the incidents, the number of its moment."""
        return self._moments_of("fault", "repair")

    @cached_property
    def settled_at(self) -> dict[int, int]:
        """For each of the incidents, the moment from which the traffic is what followed it."""
        switched_at = self._moments_of(switching_phase(self.saved.fabric))
        settled = {}
        for number in range(len(self.incidents)):
            # A switching that had to wait for a repair is not what the traffic waited for.
            next_struck = self.struck_at.get(number + 1, len(self.moments))
            at_once = switched_at.get(number, next_struck) < next_struck
            settled[number] = switched_at[number] if at_once else self.struck_at[number]
        return settled

    def work_out_what_is_shared(self, processes: int) -> None:
        """What both the plots and the page need, so that copies of this process find it ready."""
        with prepared_meanwhile(self._charted, self._charted, processes) as charted:
            _ = self.moments, self.step_chart
            vars(self).update(charted())

    def _charted(self) -> dict[str, object]:
        """The properties that read the log again, by name. They take long, and are small."""
        return {"rates": self.rates, "work": self.work}

    def _moments_of(self, *kinds: str) -> dict[int | None, int]:
        return {moment.fault: number for number, moment in enumerate(self.moments) if moment.kind in kinds}


class ToldJobs(ToldRun):
    """A run of several jobs. It has ``usage`` in place of ``rates`` and ``work``."""

    @cached_property
    def incidents(self) -> Sequence[SharedIncident]:
        return shared_incidents(self.saved)

    @cached_property
    def recoveries(self) -> list[tuple[int, Recovered]]:
        return [(number, recovery) for number, each in enumerate(self.incidents) for recovery in each.recoveries]

    @cached_property
    def traced(self) -> TracedModel | None:
        step = self.saved.log.traced_step
        for life in self.lives:
            if step and life.figures.name == step.job and life.figures.model:
                wanted = [turn.groups for turn in life.turns if turn.t < step.t] or [step.groups]
                return TracedModel(life.figures.model, wanted[-1], f"Job {step.job}. ")
        return None

    @cached_property
    def lives(self) -> list[JobLife]:
        return lives_of(self.saved)

    @cached_property
    def usage(self) -> dict[str, JobStack]:
        return usage_of(self.saved, self.lives)

    @cached_property
    def replay(self) -> JobsReplay:
        return replay_of(self.saved, self.incidents)

    @cached_property
    def moments(self) -> list[Moment]:
        return self.replay.moments

    def _charted(self) -> dict[str, object]:
        return {"usage": self.usage}


def tell(saved: Sequence[SavedRun]) -> list[ToldRun]:
    """One run, or two to compare."""
    letters = "AB" if len(saved) > 1 else [""]
    return [(ToldJobs if run.result.jobs else ToldRun)(run, index, letters[index]) for index, run in enumerate(saved)]
