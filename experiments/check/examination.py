"""One controller's whole check, in this process: search each ring, shrink what fails, and total the scores."""

import time
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from statistics import fmean
from typing import Any, NamedTuple

from hbdlab.emulator.control.process import Limits
from hbdlab.emulator.control.rig import MemoryRig
from hbdlab.emulator.spec import ControllerSpec
from hbdlab.experiments.check.findings import failure_document, ring_name
from hbdlab.experiments.check.options import DISTURBANCE, CheckProgress, Options
from hbdlab.experiments.check.plans import OWN_FAULTS, SearchPlan
from hbdlab.experiments.check.script import CheckStep
from hbdlab.experiments.check.search import Stage
from hbdlab.experiments.check.shrink import shrink
from hbdlab.experiments.check.trial import Failure, Totals, Trial

LIMITS = Limits(memory_bytes=2 << 30, cpu_s=600, file_bytes=64 << 20)
_SHRINK_S = 45.0
_REPLAYS = 10
_CHANCES = 3


class _Reduction(NamedTuple):
    failure: Failure
    note: str = ""
    repeatable: bool = True
    """It happened again at the first replay."""


class Examination:
    def __init__(
        self, controller: ControllerSpec, plans: Sequence[SearchPlan], options: Options, progress: CheckProgress
    ) -> None:
        self._controller, self._plans, self._options, self._progress = controller, plans, options, progress
        self._planned = sum(len(stage.steps) + 1 for plan in plans for stage in plan.stages)
        self._totals = Totals()
        self._stages: list[dict[str, Any]] = []
        self._failures: dict[str, dict[str, Any]] = {}
        """The first failure of each invariant."""
        self._stopped = False

    def run(self, folder: Path) -> dict[str, Any]:
        """The controller's log is left in ``folder``."""
        for plan in self._plans:
            if self._stopped:
                self._stages += [_stage_document(plan, stage, "skipped") for stage in plan.stages]
                continue
            cluster, demand = plan.scenario.hardware(), plan.scenario.demand()
            restarts_often = self._options.level == "full"
            with MemoryRig(cluster, demand, self._controller, folder, LIMITS, warm=restarts_often) as rig:
                self._search(rig, plan)
        totals, failures = self._totals, list(self._failures.values())
        return {
            "passed": not failures,
            "events": totals.events,
            "steps": totals.steps,
            "violations": [
                violation | {"failure": index}
                for index, failure in enumerate(failures)
                for violation in failure.pop("violations")
            ],
            "failures": failures,
            "scores": {
                "disturbed_groups": totals.disturbed,
                "needlessly_disturbed_groups": totals.needless,
                "cross_tor_share": fmean(totals.cross_tor_shares) if totals.cross_tor_shares else None,
                "slowest_ms": round(totals.slowest_s * 1e3, 1),
            },
            "invariants": {name: self._score(name) for name in self._options.invariants},
            "stages": self._stages,
        }

    def _search(self, rig: MemoryRig, plan: SearchPlan) -> None:
        trial = Trial(rig, self._options, self._totals, self._report_progress)
        for index, stage in enumerate(plan.stages):
            began = time.monotonic()
            events_before = self._totals.events
            for chances in reversed(range(_CHANCES)):
                found = trial.play(stage.steps)
                outcome = self._examine(rig, plan, stage, found, may_retry=chances > 0) if found else {}
                # Every stage starts from whole hardware, which a failure or a user's faults may not have left.
                if (found or stage.name == OWN_FAULTS) and not self._stopped:
                    rig.reset()
                    trial = Trial(rig, self._options, self._totals, self._report_progress)
                if outcome or not found:
                    break
            played = {"events": self._totals.events - events_before, "duration_s": round(time.monotonic() - began, 3)}
            self._stages.append(_stage_document(plan, stage, "failed" if found else "passed") | outcome | played)
            if self._stopped:
                self._stages += [_stage_document(plan, later, "skipped") for later in plan.stages[index + 1 :]]
                return
            if found and not found.steps:  # every stage would begin with the same start
                self._stages += [_stage_document(plan, later, "failed") | outcome for later in plan.stages[index + 1 :]]
                return

    def _examine(
        self, rig: MemoryRig, plan: SearchPlan, stage: Stage, found: Failure, *, may_retry: bool
    ) -> dict[str, Any]:
        """What to record of a stage that failed; nothing if it must be played again.

        The first failure of each invariant is shrunk and explained.
        """
        failure = found
        if found.invariant not in self._failures:
            never_ran = found.invariant == "alive" and not found.steps
            reduction = _Reduction(found) if never_ran else self._reduce(rig, found)
            if may_retry and not reduction.repeatable and found.invariant == DISTURBANCE:
                return {}  # a busy host can split one death into two bursts, and that is not the controller's doing
            failure = reduction.failure
            self._failures[found.invariant] = failure_document(
                plan.scenario, stage.name, found, failure, reduction.note
            )
        self._stopped = not self._options.keep_going
        names = dict.fromkeys(violation.invariant for violation in (*failure.violations, *found.violations))
        return {"violated": list(names), "message": found.violations[0].message}

    def _reduce(self, rig: MemoryRig, found: Failure) -> _Reduction:
        """The shortest failure like this one."""
        options = self._options
        # Waiting out the whole deadline is most of a failing attempt. The result is confirmed at full length.
        patience_s = max(0.15, 4 * (self._totals.slowest_s + options.quiet_s))
        hasty_s = options.deadline_s if found.invariant == "converges" else min(options.deadline_s, patience_s)

        def replay(steps: Sequence[CheckStep], deadline_s: float) -> tuple[Trial, Failure | None]:
            rig.reset()
            trial = Trial(rig, options, Totals(), self._report_progress, deadline_s)
            failure = trial.play(steps)
            return trial, failure if failure and failure.invariant == found.invariant else None

        def attempt(steps: list[CheckStep]) -> list[CheckStep] | None:
            failure = replay(steps, hasty_s)[1]
            return failure.steps if failure else None

        end = time.monotonic() + _SHRINK_S
        steps, finished = shrink(found.steps, attempt, lambda: time.monotonic() > end)
        for replays in range(1, _REPLAYS + 1):
            trial, failure = replay(steps, options.deadline_s)
            if failure:
                note = _shrinking_note(finished, replays)
                return _Reduction(_with_lateness(failure, trial), note, repeatable=replays == 1)
            if time.monotonic() > end:
                break
        note = "It did not happen again when replayed, so it depends on timing. This is the whole run."
        return _Reduction(found, note, repeatable=False)

    def _report_progress(self) -> None:
        self._progress(self._totals.steps, self._planned)

    def _score(self, invariant: str) -> float:
        """Of the stages that were played, the share in which it held. A controller that is not alive holds none."""
        played = [stage["violated"] for stage in self._stages if stage["status"] != "skipped"]
        return round(fmean(invariant not in violated and "alive" not in violated for violated in played), 3)


def _with_lateness(failure: Failure, trial: Trial) -> Failure:
    """If the circuits come right after all, blame the controller's slowness first, and do not call it hung."""
    if failure.invariant in ("converges", DISTURBANCE):
        return failure
    late = trial.lateness()
    if late is None:
        return failure
    others = [violation for violation in failure.violations if violation.invariant != "alive"]
    return replace(failure, violations=[late, *others])


def _shrinking_note(finished: bool, replays: int) -> str:
    notes = []
    if not finished:
        notes.append("There was no time to shrink it further.")
    if replays > 1:
        notes.append(f"It depends on timing: it failed once in {replays} replays.")
    return " ".join(notes)


def _stage_document(plan: SearchPlan, stage: Stage, status: str) -> dict[str, Any]:
    document = {"ring": ring_name(plan.scenario), "stage": stage.name, "status": status}
    return document | {"violated": [], "message": "", "events": 0, "duration_s": 0.0}
