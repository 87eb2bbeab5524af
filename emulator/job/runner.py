"""The job runner: step after step, on whichever groups exist."""

import math
from collections.abc import Collection, Sequence
from dataclasses import replace

from hbdlab.core.errors import ExperimentError
from hbdlab.emulator.events import Emit, Steps
from hbdlab.emulator.job.engine import Engine, StepError
from hbdlab.emulator.job.groups import JobGroups
from hbdlab.emulator.job.spec import Job
from hbdlab.emulator.job.step import StepProgress
from hbdlab.emulator.workloads.graph import Workload
from hbdlab.topologies.nodes import Group


class StepHooks:
    """What takes part in the job's steps from outside. Each hook does nothing here."""

    needs_every_step = False
    """True forbids an engine to skip over identical steps."""

    async def before_step(self, engine: Engine) -> None:
        """The step waits for this."""

    def after_step(self, steps: Steps) -> None:
        pass


class JobRunner:
    def __init__(
        self, job: Job, groups: JobGroups, engine: Engine, emit: Emit, hooks: Sequence[StepHooks] = ()
    ) -> None:
        self._job, self._groups, self._engine, self._emit, self._hooks = job, groups, engine, emit, hooks
        self._step: StepProgress | None = None
        self.steps_done = 0

    @property
    def communicating(self) -> bool:
        """Whether a step has come to its collectives."""
        return self._step is not None and self._step.communicating

    def resumes_at(self) -> float | None:
        """When a group that forms now gets work; None once the steps are done."""
        if self.steps_done == self._job.steps:
            return None
        if self._step and not self._step.communicating:
            return self._step.compute_ends
        return self._engine.now

    async def run(self) -> Steps:
        """Returns the last step. Raises ExperimentError if the job cannot finish."""
        try:
            with self._groups.working(self._groups_changed):
                steps = await self._run_alike_steps()
                while self.steps_done < self._job.steps:
                    steps = await self._run_alike_steps()
        except StepError as error:
            raise ExperimentError(f"step {self.steps_done + 1} {error}") from None
        return steps

    def _groups_changed(self, broken: Collection[Group], formed: Collection[Group]) -> None:
        if self._step:
            self._step.groups_changed(broken, formed)

    async def _run_alike_steps(self) -> Steps:
        """Run one step. If nothing disturbed it, the engine may count the next ones as its copies."""
        self._engine.mark()
        steps = await self._run_step()
        if not steps.interrupted and not any(hook.needs_every_step for hook in self._hooks):
            copies = self._engine.repeat(most=self._job.steps - steps.step)
            if copies:
                steps = replace(steps, t=self._engine.now, count=1 + copies)
        self.steps_done += steps.count
        self._emit(steps)
        for hook in self._hooks:
            hook.after_step(steps)
        return steps

    async def _run_step(self) -> Steps:
        began = self._engine.now
        for hook in self._hooks:
            await hook.before_step(self._engine)
        self._step = step = StepProgress(self._job.workload, self._groups, self._engine)
        while True:
            patient = self._groups.awaits_one(self._engine.now)
            if step.advance(held=patient or not self._groups):
                break
            # With no group at all, the end of the job's patience changes nothing.
            patience_ends = self._groups.patience_ends if patient and self._groups else math.inf
            await self._wait(min(step.compute_ends, patience_ends))
        self._step = None
        return step.event(self.steps_done + 1, began)

    async def _wait(self, until: float) -> None:
        if not await self._engine.wait(until):
            reason = "the Fat-Tree has no path left for DP" if self._groups else "no TP group exists"
            raise ExperimentError(
                f"the job stopped after {self.steps_done} of {self._job.steps} steps: {reason}, "
                "and no repair is still to come"
            )


async def run_once(workload: Workload, groups: JobGroups, engine: Engine) -> Steps:
    """One step of some other workload on the job's groups, which is not logged: a warm-up, or a measurement."""
    return await JobRunner(replace(groups.job, workload=workload, steps=1), groups, engine, lambda _: None).run()
