"""Outage and switching time over 20 node faults under load. Usage: outage.py [OTHER/bin/python [ROUNDS]]

Alone, it measures them beside Open vSwitch and the kernel's own delay. Given another version, it runs the two in turns,
and prints how many times shorter this one's outage is.
"""

import random
import select
import sys
import time
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from figures import report
from processes import run_measured

import hbdlab
from hbdlab.emulator.packet.network import netlink
from hbdlab.emulator.packet.sandbox.launch import run_sandboxed
from hbdlab.emulator.packet.sandbox.tools import run_tool

FAULTS = 20
KEYS = ("detect_ms", "rewire_ms", "outage_ms", "resume_ms", "switching_ms")


def scenario(nodes: int, gap_s: float) -> dict:
    """Each fault kills a node of a running group, which the flow engine finds, and is repaired before the next."""
    job = {"tp": 16, "groups": nodes * 7 // 32, "steps": 1}
    document = {"cluster": {"nodes": nodes}, "job": job, "faults": []}
    chance = random.Random(0)
    for number in range(1, FAULTS + 1):
        victim = chance.choice(chance.choice(hbdlab.run(document, engine="flow")["groups"]))
        at = number * gap_s
        document["faults"] += [{"at": at, "fail": victim}, {"at": at + gap_s / 2, "repair": victim}]
    return document


def under_load(nodes: int, gap_s: float = 0.5, load_bps: float = 1.2e9) -> dict:
    """Each collective lasts two gaps, so that the job outlasts the faults."""
    gpu_bps = load_bps / (nodes * 7 // 32 * 16)
    size = int(gpu_bps / 8 * 2 * gap_s * 16 / 30) // 4 * 4
    document = scenario(nodes, gap_s)
    return document | {"slowdown": 6.4e12 / gpu_bps, "job": document["job"] | {"steps": 10, "tp_bytes": size}}


def median_of(recoveries: list[dict], key: str) -> float:
    return median(recovery[key] for recovery in recoveries if recovery[key] is not None)


def measure(nodes: int, datapath: str, load_bps: float = 1.2e9) -> dict[str, float]:
    result = hbdlab.run(under_load(nodes, load_bps=load_bps), datapath=datapath)
    recoveries = result["recoveries"]
    assert len(recoveries) == FAULTS
    assert result["duration_s"] > recoveries[-1]["at_s"], "the load ended before the faults did"
    medians = {key: median_of(recoveries, key) for key in KEYS}
    load = 8 * result["tp"]["bytes"] / result["duration_s"] / 1e6
    worst = max(recovery["outage_ms"] for recovery in recoveries)
    figures = ", ".join(f"{key} {value:.2f}" for key, value in medians.items())
    report(f"{nodes} nodes, {result['lab']['datapath']}, {load:.0f} Mbit/s", f"{figures}; worst outage {worst:.2f}")
    return medians


def carrier_delay_ms(_: object) -> float:
    """From taking one end of an idle veth down to hearing that the other has lost its carrier."""
    run_tool(None, ["ip"], ["link add near index 10 type veth peer name far index 11", "link set far up"])
    kernel, watch, delays = netlink.Netlink(), netlink.CarrierWatch(), []
    for _ in range(FAULTS):
        kernel.send([netlink.set_link(10, True)])
        time.sleep(0.05)
        watch.read()
        began = time.monotonic()
        kernel.send([netlink.set_link(10, False)])
        while watch.read().get(11) is not False:
            select.select([watch.socket], [], [])
        delays.append(1e3 * (time.monotonic() - began))
    return median(delays)


def recoveries_of(python: str, document: dict) -> list[dict]:
    with TemporaryDirectory() as folder:
        recoveries = run_measured(document, Path(folder), python=python)[0]["recoveries"]
    assert len(recoveries) == FAULTS
    return recoveries


def beside(other: str, rounds: str = "4") -> None:
    document = under_load(16, gap_s=0.25)
    ours, theirs, gains = [], [], []
    for number in range(int(rounds)):
        turns = [(sys.executable, ours), (other, theirs)]
        for python, recoveries in reversed(turns) if number % 2 else turns:
            recoveries += recoveries_of(python, document)
        gains.append(median_of(theirs[-FAULTS:], "outage_ms") / median_of(ours[-FAULTS:], "outage_ms"))
    for key in KEYS:
        report(f"16 nodes, {key}", f"{median_of(ours, key):.2f}", baseline=f"{median_of(theirs, key):.2f}")
    gain = median_of(theirs, "outage_ms") / median_of(ours, "outage_ms")
    measured = f"{gain:.2f} times shorter ({min(gains):.2f} to {max(gains):.2f} in a round)"
    report("outage at 16 nodes", measured, baseline=other, target="1.5 times", met=gain >= 1.5)


def main() -> None:
    carrier = run_sandboxed(carrier_delay_ms)
    small, large, ovs = measure(16, "kernel"), measure(64, "kernel"), measure(16, "ovs")
    measure(16, "kernel", load_bps=4.8e9)  # more than Open vSwitch can carry, so it has no baseline
    outage, switching = small["outage_ms"], small["switching_ms"]
    baseline = f"loss of carrier {carrier:.2f} ms ({outage / carrier:.1f} times)"
    report("outage at 16 nodes", f"{outage:.2f} ms", baseline=baseline, target="1 ms", met=outage <= 1)
    growth = large["outage_ms"] / outage
    report("outage at 64 nodes", f"{growth:.2f} times that at 16", target="2 times", met=growth <= 2)
    gain = ovs["outage_ms"] / outage
    report("outage beside Open vSwitch", f"{gain:.1f} times shorter", target="5 times", met=gain >= 5)
    baseline = f"Open vSwitch {ovs['switching_ms']:.2f} ms"
    report("switching alone", f"{switching:.2f} ms", baseline=baseline, target="1 ms", met=switching < 1)


if __name__ == "__main__":
    beside(*sys.argv[1:]) if sys.argv[1:] else main()
