"""Kill one process of a run at a random moment, many times, in each of the soak's kinds of run.

The victim is of whichever kind of process, among those alive at that moment, has been killed least often. The run must
end with a clear error and the results so far, or finish all the same. Of a launcher, the files must be whole, and
``hbdlab report`` must rebuild the result. No process or interface may be left.
"""

import json
import os
import random
import signal
import socket
import subprocess
import sys
import threading
import time
from collections import Counter, defaultdict
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from figures import report
from footprints import kind_of
from kinds_of_run import kinds_of_run
from processes import family, kib, start
from seeded_trials import trial_options

STEPS = 15
KINDS = kinds_of_run(STEPS)
FAULTS = [
    {"at": "200ms", "fail": "n1"},
    {"at": "400ms", "hang": "n2"},
    {"at": "500ms", "lose": ["tor0", "agg0"], "share": "1%"},
    {"at": "600ms", "slow": "n3", "to": "50%"},
    {"at": "800ms", "repair": ["n1", "n2", "n3"]},
    {"at": "900ms", "mend": ["tor0", "agg0"]},
]
CONTROLLER_FAULTS = [{"at": "1s", "stop": "controller"}, {"at": "1.1s", "start": "controller"}]
ENDINGS = CLEAR_ERROR, WHOLE_FILES, FINISHED = "A clear error", "Whole files", "It finished"
_PATIENCE_S = 60


class Kill(NamedTuple):
    seed: int
    run: str
    victim: str
    ending: str
    """One of ENDINGS, or else what went wrong."""
    said: str = ""


class Victims:
    def __init__(self) -> None:
        self.seen: set[str] = set()
        self._killed: Counter[str] = Counter()
        self._lock = threading.Lock()

    def kill_one(self, draw: random.Random, launcher: int) -> str | None:
        """Returns its kind, or None if it had ended."""
        alive = defaultdict(list)
        for pid, name in (family(launcher) | {launcher: "launcher"}).items():
            if is_alive(pid):
                alive[kind_of(pid, name)].append(pid)
        with self._lock, suppress(ProcessLookupError):
            self.seen.update(alive)
            if kind := min(alive, key=lambda kind: (self._killed[kind], draw.random()), default=None):
                os.kill(draw.choice(alive[kind]), signal.SIGKILL)
                self._killed[kind] += 1
                return kind
        return None


def is_alive(pid: int) -> bool:
    return bool(kib(f"/proc/{pid}/status", "VmRSS"))


def trial(victims: Victims, seed: int) -> Kill:
    draw, name = random.Random(seed), list(KINDS)[seed % len(KINDS)]
    has_a_controller = "fabric" not in KINDS[name]["cluster"]
    scenario = KINDS[name] | {"faults": FAULTS + CONTROLLER_FAULTS * has_a_controller}
    while True:  # until the moment comes before the run's end
        with TemporaryDirectory() as folder:
            process = start(scenario, Path(folder))
            wait_for_a_moment(draw, process, Path(folder, "out"))
            victim = victims.kill_one(draw, process.pid) if process.poll() is None else None
            try:
                said = process.communicate(timeout=_PATIENCE_S)[1]
            except subprocess.TimeoutExpired:
                process.kill()
                return Kill(seed, name, victim or "none", "the run did not end")
            if not wait_until(lambda: not working_in(folder), 10):
                return Kill(seed, name, victim or "none", f"left {working_in(folder)}")
            if victim:
                return Kill(seed, name, victim, ending(process.returncode, said, Path(folder, "out")), said)


def wait_for_a_moment(draw: random.Random, process: subprocess.Popen[str], out: Path) -> None:
    """It counts from the launch, from the lab's birth or from the first step, so a slow host has all three too."""
    log = out / "events.jsonl"
    has_come, within_s = draw.choice(
        [
            (lambda: True, 1.0),
            *[(lambda: "hbd-lab" in family(process.pid).values(), 0.5)] * 2,
            *[(lambda: log.exists() and '"started"' in log.read_text(), 2.0)] * 4,
        ]
    )
    wait_until(lambda: process.poll() is not None or has_come(), _PATIENCE_S)
    time.sleep(draw.uniform(0, within_s))


def wait_until(has_come: Callable[[], bool], patience_s: float) -> bool:
    deadline = time.monotonic() + patience_s
    while not has_come():
        if time.monotonic() > deadline:
            return False
        time.sleep(0.02)
    return True


def working_in(folder: str) -> list[str]:
    """The processes of a run, found by their current folder since an orphan has lost its parent."""
    found = []
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            if os.readlink(process / "cwd") == folder:
                found.append((process / "comm").read_text().strip())
    return found


def ending(status: int, said: str, out: Path) -> str:
    log, saved = out / "events.jsonl", out / "result.json"
    try:
        events = [json.loads(line)["event"] for line in log.read_text().splitlines()] if log.exists() else []
        result = json.loads(saved.read_text()) if saved.exists() else None
    except ValueError as error:
        return f"a file is torn: {error}"
    if "Traceback" in said:
        return "a traceback"
    if status == -signal.SIGKILL:
        return WHOLE_FILES if "steps" not in events or rebuilds(out) else "hbdlab report cannot rebuild the result"
    if status == 0 and result and all(job["steps_done"] == STEPS for job in result.get("jobs") or [result]):
        return FINISHED
    if status == 1 and result and result["error"].splitlines()[0] in said and events[-1] == "ended":
        return CLEAR_ERROR
    if status == 1 and "started" not in events and said.strip():
        return CLEAR_ERROR
    return f"status {status}"


def rebuilds(out: Path) -> bool:
    done = subprocess.run([sys.executable, "-P", "-m", "hbdlab", "report", out], capture_output=True)
    return done.returncode == 0 and (out / "result.json").exists() and (out / "report.html").exists()


def main() -> None:
    parser = trial_options(__doc__, count=100, of="kills", labs=2)
    parser.add_argument("--verbose", action="store_true", help="print what each run said")
    options = parser.parse_args()
    victims, interfaces = Victims(), socket.if_nameindex()
    with ThreadPoolExecutor(options.labs) as pool:
        kills = list(pool.map(partial(trial, victims), range(options.seed, options.seed + options.count)))

    for kill in kills:
        if options.verbose or kill.ending not in ENDINGS:
            print(f"seed {kill.seed}, {kill.victim} of {kill.run}: {kill.ending}\n  {kill.said[-1500:].strip()}")
    counts = Counter((kill.victim, kill.ending) for kill in kills)
    print(f"| Victim | {' | '.join(ENDINGS)} |\n|---|--:|--:|--:|")
    for victim in sorted(victims.seen):
        print(f"| `{victim}` | {' | '.join(str(counts[victim, each] or '') for each in ENDINGS)} |")
    wrong = sum(kill.ending not in ENDINGS for kill in kills) + (socket.if_nameindex() != interfaces)
    spared = victims.seen - {kill.victim for kill in kills}
    measured = f"{wrong} ended badly or left something; {len(spared)} of {len(victims.seen)} kinds were never killed"
    report(f"{len(kills)} kills", measured, target="none", met=not wrong and not spared)
    sys.exit(1 if wrong or spared else 0)


if __name__ == "__main__":
    main()
