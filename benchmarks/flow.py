"""The flow engine's speed and memory. Usage: flow.py [PART...] [--trace-file FILE] [--dp N]

The parts ``scale``, ``trace``, ``year`` and ``million`` time the whole of ``hbdlab run``: start-up, result, event log,
plots and report. ``simgrid``, ``transfers`` and ``fault`` time the engine alone.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import simgrid_peer
from figures import report

from hbdlab.emulator.flow.network import FluidNetwork
from hbdlab.emulator.flow.sharing import Paths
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


def transfers_s(count):
    """All are under way at once, on two links each, and end one by one."""
    began, network = time.perf_counter(), FluidNetwork()
    links = network.add_links(np.full(2 * count, 8 * BYTES_A_SECOND)).reshape(count, 2).tolist()
    for number, path in enumerate(links):
        network.advance(number * LATENCY_S)
        network.start(Paths.of([path]), [(1 + number / count) * BYTES_A_SECOND])
    ends = []
    while not network.idle:
        network.advance(network.next_end())
        ends.append(network.now)
    seconds = time.perf_counter() - began
    assert np.allclose(ends, 1 + np.arange(count) * (1 / count + LATENCY_S), rtol=1e-12)
    return seconds


def independent_transfers():
    small_s, large_s = transfers_s(10_000), transfers_s(100_000)
    report(
        "100,000 independent transfers",
        f"{large_s:.1f} s, {large_s / small_s:.1f} times the time",
        baseline=f"a tenth of them, {small_s:.2f} s",
        target="10 s, 15 times",
        met=large_s <= min(10, 15 * small_s),
    )


def one_fault_s(*settings):
    """Processor time for each fault of ``datacentre``, with its repair and its steps, but not the run's start."""
    spec, struck = to_spec(load_scenario("datacentre", settings), 1), []

    def note(event):
        if event.event == "fault":
            struck.append(time.process_time())

    run_flow(spec, note, Path())
    return (time.process_time() - struck[0]) / sum(fault.kind == "fail" for fault in spec.faults)


def one_fault():
    """A fault every 10 s, so that each gets steps of its own. Both clusters have 2.3% of their nodes to spare."""
    for what, repairs in (("repaired after 10 min", ", repair_after: 10min"), ("never repaired", "")):
        faults = ["job.steps=5000", f"random_faults={{count: 300, start: 5s, over: 3000s{repairs}}}"]
        for dp in (2, 16):
            small_s = one_fault_s(*faults, f"job.dp={dp}", "cluster.nodes=3276", "job.groups=400")
            large_s = one_fault_s(*faults, f"job.dp={dp}")
            report(
                f"one of 300 faults on 131,072 GPUs at DP-{dp}, {what}",
                f"{large_s * 1e3:.1f} ms, {large_s / small_s:.1f} times the time",
                baseline=f"a tenth of the GPUs, {small_s * 1e3:.1f} ms",
                target="2 times",
                met=large_s <= 2 * small_s,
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


def trace_setting(file):
    return "trace=" + json.dumps({"file": str(file.resolve()), "trace_nodes": 400} if file else "synthetic")


def a_year_in_a_datacentre(file, dp):
    """A step takes at least 0.58 s, so the job outlasts the trace. It has no restarts, and so no rivals' runs."""
    year = [trace_setting(file), "random_faults=null", "job.steps=54000000", f"job.dp={dp}"]
    _, small_s, _ = whole_run("datacentre", *year, "cluster.nodes=3276", "job.groups=400")
    result, wall_s, gib = whole_run("datacentre", *year)
    report(
        f"a year of {file.name if file else 'synthetic faults'} on 131,072 GPUs at DP-{dp}",
        f"{wall_s:.0f} s, {gib:.2f} GiB, {len(result['recoveries']):,} recoveries, {wall_s / small_s:.1f} times",
        baseline=f"a tenth of the GPUs and of the faults, {small_s:.1f} s",
        target="120 s, 2 GiB",
        met=wall_s <= 120 and gib <= 2,
    )


def a_year_of_faults(file):
    result, wall_s, gib = whole_run("year-of-faults", trace_setting(file))
    report(
        f"{result['goodput']['span_s'] / 86_400:.0f} days of {file.name if file else 'synthetic faults'} on 2,880 GPUs",
        f"{wall_s:.1f} s, {gib:.2f} GiB, {len(result['recoveries'])} recoveries",
        target="20 s",
        met=wall_s < 20,
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help="by default all but year and million, which take minutes")
    parser.add_argument("--dp", type=int, default=16, help="for year; by default that of the datacentre example")
    parser.add_argument("--trace-file", type=Path, help="the public fault_trace.json; by default a synthetic trace")
    asked = parser.parse_args()
    parts = {
        "simgrid": against_simgrid,
        "transfers": independent_transfers,
        "fault": one_fault,
        "scale": at_scale,
        "trace": lambda: a_year_of_faults(asked.trace_file),
    }
    usual = list(parts)
    parts |= {"year": lambda: a_year_in_a_datacentre(asked.trace_file, asked.dp), "million": a_million_gpus}
    if not parts.keys() >= set(asked.parts):
        parser.error(f"the parts are {', '.join(parts)}")
    for part in asked.parts or usual:
        parts[part]()
