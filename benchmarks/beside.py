"""This checkout beside another version, in turns on the same machine. Usage: beside.py OTHER/bin/python [ROUNDS]

Each figure is the median over the rounds, and for each of them less is better.
"""

import sys
import time
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import outage
import startup
from figures import report
from processes import run_measured

NOISE = 1.05
SATURATED = {"cluster": {"nodes": 16}, "slowdown": 25600, "job": {"tp": 8, "steps": 4, "tp_bytes": "16MiB"}}
"""Rings that could carry 16 Gbit/s, so the processors set the pace."""


def figures(python: str, faults_under_load: dict) -> Iterator[tuple[str, float]]:
    def run(scenario: dict | str, *options: str) -> tuple[dict, float, float]:
        time.sleep(2)  # the kernel frees the last lab's namespaces after it has gone
        with TemporaryDirectory() as folder:
            return run_measured(scenario, Path(folder), *options, python=python)

    result, seconds, _ = run("failover")
    yield "failover, s to the first step", result["startup_s"]
    yield "failover, s to the exit", seconds
    result, _, _ = run(faults_under_load)
    for key in ("outage_ms", "switching_ms", "resume_ms"):
        yield f"16 nodes, {key}", median(each[key] for each in result["recoveries"] if each[key] is not None)
    result, _, _ = run(SATURATED)
    yield "an all-reduce that fills the processors, s", result["tp"]["time_s"]
    result, _, gib = run(startup.SCENARIO)
    yield "64 nodes, s to the first step", result["startup_s"]
    yield "64 nodes, GiB", gib
    _, seconds, _ = run("datacentre", "--engine", "flow")
    yield "datacentre on flows, s", seconds


def main(other: str, rounds: str = "5") -> None:
    faults_under_load = outage.under_load(16)
    measured: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    for number in range(int(rounds)):
        for python in (sys.executable, other) if number % 2 else (other, sys.executable):
            for what, value in figures(python, faults_under_load):
                measured[what][python].append(value)
                print(f"  {python}: {what}: {value:.3g}", file=sys.stderr, flush=True)
    for what, values in measured.items():
        ratio = median(values[sys.executable]) / median(values[other])
        ours, theirs = (_with_range(values[python]) for python in (sys.executable, other))
        report(what, f"{ours}, {ratio:.2f} times", baseline=theirs, target=f"{NOISE} times", met=ratio <= NOISE)


def _with_range(values: list[float]) -> str:
    return f"{median(values):.3g} ({min(values):.3g} to {max(values):.3g})"


if __name__ == "__main__":
    main(*sys.argv[1:]) if sys.argv[1:] else sys.exit(__doc__)
