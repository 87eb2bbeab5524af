"""Placement: traffic across ToRs against the paper's algorithm, and the time to place 131,072 GPUs."""

import random
import timeit
from dataclasses import replace

from figures import report

from hbdlab.controllers.placement import place
from hbdlab.experiments.studies.cross_tor import Grid, cross_tor
from hbdlab.topologies.cluster import Cluster, Demand
from hbdlab.topologies.damage import Damage
from hbdlab.topologies.dcn.fattree import FatTree
from hbdlab.topologies.hbd.khop import KHopRing

SAMPLES = 30
TRAFFIC = [(2, 0.03, 0.001), (2, 0.05, 0.001), (2, 0.07, 0.001), (4, 0.05, 0.008), (4, 0.07, 0.02)]
"""Nodes per ToR, the share of faulty nodes, and the most that may cross ToRs."""
SPEED = [(32, 2, 0.0), (32, 2, 0.07), (32, 4, 0.07), (32, 16, 0.07), (8, 4, 0.07), (128, 4, 0.07)]
"""TP, nodes per ToR, and the share of faulty nodes."""
NODES = 32768


def traffic(per_tor: int, fault_ratio: float, most: float) -> None:
    grid = Grid(nodes_per_tor=(per_tor,), fault_ratio=(fault_ratio,))
    paper, ours = cross_tor(grid, ["paper", "orchestrated"], SAMPLES).rows
    report(
        f"bytes across ToRs, 2,048 nodes, {per_tor} per ToR, {fault_ratio:.0%} faulty, mean of {SAMPLES}",
        "{cross_tor_ratio:.3%} (95% CI {cross_tor_ratio_low:.3%} to {cross_tor_ratio_high:.3%})".format(**ours),
        baseline=f"{paper['cross_tor_ratio']:.3%} (paper)",
        target=f"at most {most:.1%}",
        met=ours["cross_tor_ratio"] <= most and ours["placed_ratio"] == 1,
    )


def seconds(cluster: Cluster, demand: Demand, damage: Damage) -> float:
    """The better of two runs, with the garbage collector on as it is for users."""
    return min(timeit.repeat(lambda: place(cluster, demand, damage), "gc.enable()", repeat=2, number=1))


def speed(tp: int, per_tor: int, fault_ratio: float) -> None:
    cluster = Cluster(KHopRing.standard(NODES, k=3), FatTree(NODES, per_tor))
    demand = Demand(tp, int(0.85 * 4 * NODES / tp), per_tor)
    damages = [
        Damage(frozenset(random.Random(seed).sample(range(NODES), int(fault_ratio * NODES)))) for seed in range(3)
    ]
    ours, paper = (
        max(seconds(cluster, replace(demand, placement=name), damage) for damage in damages)
        for name in ("orchestrated", "paper")
    )
    report(
        f"placing 131,072 GPUs, TP-{tp}, {per_tor} nodes per ToR, {fault_ratio:.0%} faulty, slowest of 3 seeds",
        f"{ours:.2f} s, {ours / paper:.1f} times the baseline",
        baseline=f"{paper:.2f} s (paper)",
        target="under 1 s",
        met=ours < 1,
    )


if __name__ == "__main__":
    for case in SPEED:
        speed(*case)
    for goal in TRAFFIC:
        traffic(*goal)
