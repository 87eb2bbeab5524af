"""The time to write a run's outputs, at some number of faults and at four times as many. Usage: outputs.py [FAULTS]

Each scenario runs on the flow engine, which is not timed. Then its events are made into the result, the plots and the
report. The times are the processor's, less those of the same scenario with one fault: what any picture costs.
"""

import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

from figures import report

from hbdlab.core.files import write_file, write_json
from hbdlab.core.garbage import collect_garbage_rarely
from hbdlab.emulator.event_lines import line_of
from hbdlab.experiments.report import drawn_files
from hbdlab.experiments.report.saved import read_run
from hbdlab.experiments.report.told import ToldRun
from hbdlab.experiments.result.builder import ResultBuilder
from hbdlab.experiments.run.runner import Run, RunOptions
from hbdlab.experiments.scenario import load_scenario

FACTOR = 4
MOST_RATIO = 6
"""Time in proportion gives 4, and time in the square 16."""


def repaired(faults):
    """Faults come faster than steps end, so the log is mostly OpenFlow messages."""
    return {
        "cluster": {"nodes": 64, "k": 2, "nodes_per_tor": 2, "tors_per_pod": 2},
        "slowdown": 64000,
        "job": {"tp": 12, "groups": 18, "dp": 2, "steps": 1000},
        "random_faults": {"count": faults, "over": faults / 7.5, "repair_after": "1s"},
    }


def at_one_instant(faults):
    """None is repaired, so the dead nodes pile up."""
    return {
        "cluster": {"nodes": 32768, "fabric": "big-switch"},
        "job": {"tp": 8, "groups": 10000, "steps": 10, "compute": "1s"},
        "faults": [{"at": "1.5s", "fail": f"n{2 * number % 32768}"} for number in range(faults)],
    }


def with_rollbacks(faults):
    restarts = {"checkpoint_interval": "5s", "restart_time": "1s"}
    return {
        "cluster": {"nodes": 16, "fabric": "big-switch"},
        "job": {"tp": 8, "groups": 6, "steps": 20 * faults, "compute": "1s", **restarts},
        "random_faults": {"count": faults, "over": 20 * faults, "repair_after": "10s"},
    }


SCENARIOS = {"repaired": repaired, "at one instant": at_one_instant, "with rollbacks": with_rollbacks}


def writing_s(document):
    scenario = load_scenario(document)
    run = Run(scenario, RunOptions("flow"))
    events = []
    with TemporaryDirectory() as name:
        folder = Path(name)
        run.engine.run(events.append, folder)
        began = time.process_time()
        builder = ResultBuilder(scenario, "flow", run.engine.slowdown)
        for event in events:
            builder.add(event)
        (folder / "events.jsonl").write_text("".join(map(line_of, events)))
        write_json(folder / "result.json", builder.result().document())
        for file, content in drawn_files(ToldRun(read_run(folder))).items():
            write_file(folder / file, content)
        return time.process_time() - began


def main(few=3000):
    collect_garbage_rarely()  # as the command line does
    many = FACTOR * few
    writing_s(repaired(1))  # imports and fonts
    for name, scenario in SCENARIOS.items():
        fixed_s, few_s, many_s = (writing_s(scenario(faults)) for faults in (1, few, many))
        ratio = (many_s - fixed_s) / (few_s - fixed_s)
        report(
            f"outputs of {many:,} faults, {name}",
            f"{many_s:.1f} s, {ratio:.1f} times",
            baseline=f"{few_s:.1f} s for {few:,}, and {fixed_s:.1f} s for one",
            target=f"{MOST_RATIO} times",
            met=ratio <= MOST_RATIO,
        )


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
