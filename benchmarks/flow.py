"""The flow engine's speed and memory. Usage: flow.py [simgrid] [scale] [trace] [million] [--trace-file FILE]

All but the race with SimGrid time the whole of ``hbdlab run``: start-up, result, event log, plots and report.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import simgrid_peer
from figures import report

from hbdlab.emulator.flow.simulation import run_flow
from hbdlab.experiments.scenario import load_scenario, to_spec

RANKS, SIZE, BYTES_A_SECOND, LATENCY_S = 1024, 1 << 30, 50e9, 1e-6


def simulate(cluster, job):
    """The first step, and the wall time from reading the scenario to the end of the run."""
    began, events = time.perf_counter(), []
    run_flow(to_spec(load_scenario({"cluster": cluster, "job": job | {"steps": 1}}), 1), events.append, Path())
    return next(event for event in events if event.event == "steps"), time.perf_counter() - began


def against_simgrid():
    if not simgrid_peer.available():
        sys.exit("SimGrid is missing; install Debian's python3-simgrid")
    peer = simgrid_peer.ask(ranks=RANKS, size=SIZE, rate=BYTES_A_SECOND, latency=LATENCY_S)
    rate = f"{BYTES_A_SECOND}B/s"
    simulate({"nodes": 2}, {"tp": 4, "dp": 2})  # SimGrid's time leaves out its imports too
    tp, tp_wall_s = simulate(
        {"nodes": RANKS // 4, "hbd_rate": rate, "hop_latency": LATENCY_S}, {"tp": RANKS, "tp_bytes": SIZE}
    )
    # A TP ring has a closed form. DP rings go through the link-sharing solver; each hop is two links, under one ToR.
    dp, dp_wall_s = simulate(
        {"nodes": RANKS, "nodes_per_tor": RANKS, "dcn_rate": rate, "hop_latency": LATENCY_S / 2},
        {"tp": 4, "dp": RANKS, "dp_bytes": SIZE, "placement": "packed"},
    )
    for name, simulated_s, wall_s in (("a TP ring", tp.tp_s, tp_wall_s), ("four DP rings", dp.dp_s, dp_wall_s)):
        error, ratio = simulated_s / peer["ends"][0] - 1, peer["wall_s"] / wall_s
        report(
            f"all-reduce of {RANKS:,} ranks, {name}",
            f"{wall_s * 1e3:.1f} ms, {ratio:,.0f} times faster, answer off by {abs(error):.4%}",
            baseline=f"SimGrid {peer['wall_s']:.1f} s for one ring",
            target="100 times faster, within 1%",
            met=ratio >= 100 and abs(error) < 0.01,
        )


def whole_run(example, *settings):
    """The result, the wall time and the peak memory in GiB."""
    with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryFile("w+") as printed:
        command = [sys.executable, "-P", "-m", "hbdlab", "run", example, "--engine", "flow", "--out", folder]
        began = time.perf_counter()
        command += [f"--set={each}" for each in settings]
        with subprocess.Popen(command, stdout=printed, stderr=printed) as child:
            _, status, usage = os.wait4(child.pid, 0)
        wall_s = time.perf_counter() - began
        if status:
            printed.seek(0)
            sys.exit(f"hbdlab run {example} failed:\n{printed.read()}")
        gib = usage.ru_maxrss / (1 << 30 if sys.platform == "darwin" else 1 << 20)
        return json.loads(Path(folder, "result.json").read_text()), wall_s, gib


def at_scale():
    _, small_s, _ = whole_run("datacentre", "cluster.nodes=3276", "job.groups=400")
    result, large_s, gib = whole_run("datacentre")
    report(
        f"131,072 GPUs, {result['steps_done']} steps, {result['scenario']['random_faults']['count']} faults",
        f"{large_s:.1f} s, {gib:.2f} GiB",
        target="30 s, 2 GiB",
        met=large_s < 30 and gib < 2,
    )
    report_growth(13_104, small_s, large_s, gib)


def a_million_gpus():
    _, small_s, _ = whole_run("datacentre")
    _, large_s, gib = whole_run("datacentre", "cluster.nodes=327680", "job.groups=40000")
    report_growth(131_072, small_s, large_s, gib)


def report_growth(gpus, small_s, large_s, gib):
    report(
        f"ten times {gpus:,} GPUs",
        f"{large_s:.1f} s, {gib:.2f} GiB, {large_s / small_s:.1f} times the time",
        baseline=f"{small_s:.1f} s",
        target="15 times",
        met=large_s <= 15 * small_s,
    )


def a_year_of_faults(file):
    trace = {"file": str(file.resolve()), "trace_nodes": 400} if file else "synthetic"
    result, wall_s, gib = whole_run("year-of-faults", f"trace={json.dumps(trace)}")
    report(
        f"{result['goodput']['span_s'] / 86_400:.0f} days of {file.name if file else 'synthetic faults'} on 2,880 GPUs",
        f"{wall_s:.1f} s, {gib:.2f} GiB, {len(result['recoveries'])} recoveries",
        target="30 s",
        met=wall_s < 30,
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help="simgrid, scale, trace or million; by default the first three")
    parser.add_argument("--trace-file", type=Path, help="the public fault_trace.json; by default a synthetic trace")
    asked = parser.parse_args()
    parts = {"simgrid": against_simgrid, "scale": at_scale, "trace": lambda: a_year_of_faults(asked.trace_file)}
    usual, parts["million"] = list(parts), a_million_gpus
    if not parts.keys() >= set(asked.parts):
        parser.error(f"the parts are {', '.join(parts)}")
    for part in asked.parts or usual:
        parts[part]()
