"""Random faults and repairs on real packets, under load, shared among six kinds of run.

After four faults in five, the groups must meet the invariants, and after half of those every job that can must finish a
step. No element may be wrong. Four times in each run all is repaired, and every process is weighed, the launcher too.
"""

import json
import os
import sys
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, field, replace
from pathlib import Path
from tempfile import TemporaryDirectory

from figures import report
from footprints import Footprint, footprints
from kinds_of_run import kinds_of_run
from processes import family
from seeded_trials import trial_options
from soak_lab import OVER, SoakSpec

import hbdlab
from hbdlab.emulator.events import Event, Noted, Steps
from hbdlab.experiments.run.runner import Run, RunOptions

KINDS = kinds_of_run(steps=10**9)
MOST_GROWTH = 0.02
"""Of memory. A result lists every recovery, and a median keeps up to 10,000 times."""
_NOTHING = Footprint(0, 0.0, 0)
_NEVER = {"at": "1d", "cut": ["tor0", "agg0"]}
"""A job that lacks groups fails, unless some fault is still to come."""


@dataclass
class SoakOutcome:
    kind: str
    error: str = ""
    steps: int = 0
    wrong_elements: int = 0
    struck: Counter[str] = field(default_factory=Counter)
    weighings: list[dict[str, Footprint]] = field(default_factory=list)
    files: list[int] = field(default_factory=list)

    def add(self, event: Event) -> None:
        if isinstance(event, Steps):
            self.steps += event.count
            self.wrong_elements += event.tp_wrong + event.dp_wrong
        elif isinstance(event, Noted) and event.section == "soak":
            note = json.loads(event.message)
            sandbox = {kind: Footprint(*figures) for kind, figures in note["footprints"].items()}
            outside = {pid: name for pid, name in family(os.getpid()).items() if name == "hbd-sandbox"}
            self.weighings.append(sandbox | footprints(outside | {os.getpid(): "launcher"}))
            self.struck = Counter(note["struck"])
            self.files.append(note["files"])


def soak(kind: str, faults: int, seed: int) -> SoakOutcome:
    """This process is the run's launcher, as ``hbdlab run`` is."""
    run = Run(hbdlab.load_scenario(KINDS[kind] | {"seed": seed, "faults": [_NEVER]}), RunOptions(rivals=False))
    spec = run.engine.spec
    run.engine = replace(run.engine, spec=replace(spec, extensions=(*spec.extensions, SoakSpec(faults, seed))))
    outcome = SoakOutcome(kind)
    with TemporaryDirectory() as folder:
        try:
            run.execute(Path(folder), outcome.add)
        except hbdlab.HbdlabError as error:
            outcome.error = "" if str(error) == OVER else str(error)
    return outcome


def leaks(outcome: SoakOutcome) -> list[str]:
    """What is more at the last weighing than at the first."""
    first, last = outcome.weighings[0], outcome.weighings[-1]
    found = [f"files in /run: {outcome.files}"] if outcome.files[-1] > outcome.files[0] else []
    for kind, after in last.items():
        before = first.get(kind, _NOTHING)
        for figure, allowed in zip(Footprint._fields, (1, 1 + MOST_GROWTH, 1), strict=True):
            if getattr(after, figure) > allowed * getattr(before, figure):
                figures = ", ".join(f"{getattr(each.get(kind, _NOTHING), figure):.4g}" for each in outcome.weighings)
                found.append(f"{kind}, {figure}: {figures}")
    return found


def table_row(outcome: SoakOutcome) -> str:
    cells = [f"`{outcome.kind}`", f"{outcome.struck.total():,}", f"{outcome.steps:,}"]
    for of_the_launcher in (False, True):
        first, last = (
            [each for kind, each in weighing.items() if (kind == "launcher") == of_the_launcher]
            for weighing in (outcome.weighings[0], outcome.weighings[-1])
        )
        cells.append(" to ".join(f"{sum(each.mib for each in parts):.1f}" for parts in (first, last)))
        cells.append(" to ".join(f"{sum(each.descriptors for each in parts)}" for parts in (first, last)))
    return f"| {' | '.join(cells)} |"


def main() -> None:
    parser = trial_options(__doc__, count=1000, of="faults and repairs", labs=3)
    parser.add_argument("--kinds", nargs="+", choices=KINDS, default=list(KINDS), help="of run (default all)")
    options = parser.parse_args()
    kinds, turns = options.kinds, range(len(options.kinds))
    shares = [len(range(turn, options.count, len(kinds))) for turn in turns]
    with ProcessPoolExecutor(options.labs, max_tasks_per_child=1) as pool:
        outcomes = list(pool.map(soak, kinds, shares, (options.seed + turn for turn in turns)))

    failed = [each for each in outcomes if each.error]
    ended = [each for each in outcomes if not each.error]
    print("| Run | Faults | Steps | Sandbox, MiB | Descriptors | Launcher, MiB | Descriptors |")
    print("|---|--:|--:|--:|--:|--:|--:|", *map(table_row, ended), sep="\n")
    struck = sum((each.struck for each in outcomes), Counter())
    print("\nBy kind:", ", ".join(f"{kind} {count}" for kind, count in struck.most_common()))
    leaked = [f"{each.kind}: {leak}" for each in ended for leak in leaks(each)]
    for line in (*(f"{each.kind}: {each.error}" for each in failed), *leaked):
        print(f"WRONG: {line}")
    wrong_elements = sum(each.wrong_elements for each in outcomes)
    held = not (failed or wrong_elements)
    measured = f"{wrong_elements} wrong elements; {len(failed)} runs broke an invariant or failed"
    report(f"{struck.total():,} faults and repairs", measured, target="none", met=held)
    target = f"none, and memory within {MOST_GROWTH:.0%}"
    report("growth of any kind of process", f"{len(leaked)} leaks", target=target, met=not leaked)
    sys.exit(0 if held and not leaked else 1)


if __name__ == "__main__":
    main()
