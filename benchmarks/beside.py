"""This checkout beside another version. Usage: beside.py OTHER/bin/python [ROUNDS]

A shared host's speed drifts by a fifth within a minute. So what the processors pace is run by both versions at the same
time, and only what needs an idle machine is run in turns. Each ratio is the median over the rounds; less is better.
"""

import sys
import time
from collections import defaultdict
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import outage
import startup
from figures import report
from processes import run_measured

NOISE = 1.05
SATURATED = {"cluster": {"nodes": 8}, "slowdown": 12800, "job": {"tp": 8, "steps": 4, "tp_bytes": "16MiB"}}
"""Rings that could carry 16 Gbit/s, so the processors set the pace."""


def run(python: str, scenario: dict | str, *options: str) -> tuple[dict, float, float]:
    time.sleep(1)  # the kernel frees the last lab's namespaces after it has gone
    with TemporaryDirectory() as folder:
        return run_measured(scenario, Path(folder), *options, python=python)


def one_round(pythons: list[str], faults_under_load: dict) -> Iterator[tuple[str, list[float]]]:
    def together(scenario: dict | str, *options: str) -> list[tuple[dict, float, float]]:
        with ThreadPoolExecutor() as pool:
            return list(pool.map(lambda python: run(python, scenario, *options), pythons))

    yield "failover, to the first step", [result["startup_s"] for result, _, _ in together("failover")]
    yield "an all-reduce that fills the processors", [result["tp"]["time_s"] for result, _, _ in together(SATURATED)]
    yield "64 nodes, to the first step", [result["startup_s"] for result, _, _ in together(startup.SCENARIO)]
    yield "datacentre on flows", [seconds for _, seconds, _ in together("datacentre", "--engine", "flow")]
    recoveries = [run(python, faults_under_load)[0]["recoveries"] for python in pythons]
    for key in ("outage_ms", "switching_ms", "resume_ms"):
        yield f"16 nodes, {key}", [median(each[key] for each in own if each[key]) for own in recoveries]


def main(other: str, rounds: str = "5") -> None:
    faults_under_load = outage.under_load(16, gap_s=0.3)
    ratios = defaultdict(list)
    for number in range(int(rounds)):
        pythons = [sys.executable, other] if number % 2 else [other, sys.executable]
        for what, values in one_round(pythons, faults_under_load):
            ratios[what].append(values[pythons.index(sys.executable)] / values[pythons.index(other)])
    ours, theirs = (run(python, startup.SCENARIO)[2] for python in (sys.executable, other))
    ratios["64 nodes, memory"] = [ours / theirs]
    for what, values in ratios.items():
        measured = f"{median(values):.2f} times ({min(values):.2f} to {max(values):.2f})"
        report(what, measured, baseline=other, target=f"{NOISE} times", met=median(values) <= NOISE)


if __name__ == "__main__":
    main(*sys.argv[1:]) if sys.argv[1:] else sys.exit(__doc__)
