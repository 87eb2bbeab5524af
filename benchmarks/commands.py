"""Whole commands on flows, beside release 0.1.0. Usage: commands.py OTHER/bin/python [ROUNDS]

The two versions run in turns, since either may use every core. Each figure is the median over the rounds. The output
goes to a pipe, and both versions have their byte code compiled, as an installed one has.
"""

import os
import subprocess
import sys
import time
from statistics import median
from tempfile import TemporaryDirectory
from typing import NamedTuple

from figures import report

LEAST_SPEED_UP = 3
YEAR_S = 20
LAST_FIGURE = " steps in "


class CommandTimes(NamedTuple):
    figures_s: float
    whole_s: float


def timed(python: str, example: str, byte_code: str) -> CommandTimes:
    environment = os.environ | {"PYTHONPYCACHEPREFIX": byte_code}
    environment.pop("PYTHONDONTWRITEBYTECODE", None)
    if python != sys.executable:
        environment.pop("PYTHONPATH", None)
    command = [python, "-P", "-m", "hbdlab", "run", example, "--engine", "flow"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    with TemporaryDirectory() as folder:
        began = time.monotonic()
        with subprocess.Popen(command, cwd=folder, env=environment, **pipes) as process:
            lines = [(line, time.monotonic() - began) for line in process.stdout]
        whole_s = time.monotonic() - began
    if process.returncode:
        sys.exit("".join(line for line, _ in lines))
    return CommandTimes(max(seconds for line, seconds in lines if LAST_FIGURE in line), whole_s)


def in_turns(other: str, example: str, rounds: int, byte_code: str) -> list[tuple[CommandTimes, CommandTimes]]:
    """Ours and theirs, for each round."""
    pairs = []
    for number in range(rounds):
        order = [sys.executable, other] if number % 2 else [other, sys.executable]
        times = {python: timed(python, example, byte_code) for python in order}
        pairs.append((times[sys.executable], times[other]))
    return pairs


def report_speed_up(what: str, pairs: list[tuple[float, float]]) -> None:
    ratios = [theirs / ours for ours, theirs in pairs]
    ours_s, theirs_s = map(median, zip(*pairs, strict=True))
    measured = f"{ours_s:.2f} s, {median(ratios):.2f} times faster ({min(ratios):.2f} to {max(ratios):.2f})"
    met = median(ratios) >= LEAST_SPEED_UP
    report(what, measured, baseline=f"{theirs_s:.2f} s", target=f"{LEAST_SPEED_UP} times", met=met)


def main(other: str, rounds: str = "3") -> None:
    with TemporaryDirectory() as byte_code:
        in_turns(other, "failover", 1, byte_code)
        pairs = in_turns(other, "failover", 2 * int(rounds) + 1, byte_code)  # it is short, so noise counts for more
        report_speed_up("failover, until the figures", [(ours.figures_s, theirs.figures_s) for ours, theirs in pairs])
        pairs = in_turns(other, "datacentre", int(rounds), byte_code)
        report_speed_up("datacentre, the whole command", [(ours.whole_s, theirs.whole_s) for ours, theirs in pairs])
        # Release 0.1.0 only counts the rivals' groups, so it is no yardstick here, and one round will do.
        ((ours, theirs),) = in_turns(other, "year-of-faults", 1, byte_code)
    report(
        "year-of-faults, with a run on every rival",
        f"{ours.whole_s:.1f} s, {ours.whole_s / theirs.whole_s:.2f} times the time",
        baseline=f"{theirs.whole_s:.1f} s with no rival run",
        target=f"{YEAR_S} s",
        met=ours.whole_s <= YEAR_S,
    )


if __name__ == "__main__":
    main(*sys.argv[1:]) if sys.argv[1:] else sys.exit(__doc__)
