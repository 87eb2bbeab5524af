"""The two plots of every run: the topology, and throughput over time."""

from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.ticker import EngFormatter

from hbdlab.core.plotting import PALETTE, new_figure, save_figure
from hbdlab.emulator.events import Record
from hbdlab.emulator.spec import RunSpec
from hbdlab.experiments.result.summary import by_name, groups_after, initial_groups
from hbdlab.topologies.cluster import Cluster

_MOST_LABELS, _MOST_FIBRES, _MOST_FAULT_LABELS = 48, 512, 8
_SPARE, _DEAD = "#BBBBBB", "#000000"
_GROUP_COLOURS = PALETTE[:-1]


def plot_run(spec: RunSpec, records: Sequence[Record], folder: Path) -> None:
    log = by_name(records)
    figure = new_figure(13, 4.6)
    before, after, tree = figure.subplots(1, 3, width_ratios=(1, 1, 1.3))
    _ring(before, spec.cluster, initial_groups(records), [], "At the first step")
    _ring(after, spec.cluster, groups_after(records), log["fault"], "At the end")
    _fat_tree(tree, spec.cluster, log["links"][-1]["bytes"] if log["links"] else {})
    save_figure(figure, folder / "topology.png")

    figure = new_figure(9, 5)
    hbd, dcn = figure.subplots(2, 1, sharex=True)
    _throughput(hbd, dcn, log)
    save_figure(figure, folder / "throughput.png")


def _ring(axes: Axes, cluster: Cluster, groups: list[list[str]], faults: list[Record], title: str) -> None:
    ring = cluster.ring
    angles = np.pi / 2 - 2 * np.pi * np.arange(ring.nodes) / ring.nodes
    points = np.column_stack([np.cos(angles), np.sin(angles)])
    dead, cut = set[str](), set[tuple[str, ...]]()
    for fault in faults:
        if fault["kind"] in ("fail", "repair"):
            (dead.update if fault["kind"] == "fail" else dead.difference_update)(fault["targets"])
        elif fault["kind"] in ("cut", "mend"):
            (cut.add if fault["kind"] == "cut" else cut.discard)(tuple(fault["targets"]))
    if ring.nodes <= _MOST_FIBRES:
        fibres = list(ring.fibres())
        names = [(f"n{one}", f"n{other}") for one, other in fibres]
        styles = [":" if pair in cut or dead.intersection(pair) else "-" for pair in names]
        axes.add_collection(LineCollection([points[list(f)] for f in fibres], colors=_SPARE, linestyles=styles, lw=0.8))
    colours, lit, lit_colours = np.full(ring.nodes, _SPARE), [], []
    for index, group in enumerate(groups):
        places, colour = [int(name[1:]) for name in group], _GROUP_COLOURS[index % len(_GROUP_COLOURS)]
        colours[places] = colour
        lit.append(points[places])
        lit_colours.append(colour)
    axes.add_collection(LineCollection(lit, colors=lit_colours, lw=3.5))
    size = float(np.clip(12000 / ring.nodes**1.5, 4, 260))
    down = [int(name[1:]) for name in dead if name.startswith("n")]
    for colour in set(colours):
        x, y = points[np.setdiff1d(np.flatnonzero(colours == colour), down)].T
        axes.scatter(x, y, size, colour, zorder=2, lw=0)
    axes.scatter(points[down, 0], points[down, 1], max(size, 25), _DEAD, marker="X", zorder=3, lw=0)
    for node in range(0, ring.nodes, 1 if ring.nodes <= _MOST_LABELS else ring.nodes // 8):
        x, y = points[node] * 1.2
        axes.text(x, y, f"n{node}", ha="center", va="center", fontsize=9 if ring.nodes <= 24 else 7)
    axes.set(xlim=(-1.35, 1.35), ylim=(-1.35, 1.35), aspect="equal", title=f"{title}: {len(groups):,} TP group(s)")
    axes.text(0, -1.42, "colour: a group and its lit fibres; grey: spare; cross: dead", ha="center", fontsize=8)
    axes.set_axis_off()


def _fat_tree(axes: Axes, cluster: Cluster, loads: dict[str, list[int]]) -> None:
    tree = cluster.tree
    where: dict[str, tuple[float, int]] = {}
    for height, tier in enumerate(("tor", "agg", "core")):
        names = [name for name in tree.switches if name.startswith(tier)]
        where |= {name: ((index + 0.5) / len(names), height) for index, name in enumerate(names)}
        for name in names if len(names) <= 8 else []:
            below = [f"n{node}" for node in tree.nodes_under(int(name[3:]))][:8] if tier == "tor" else []
            box = {"boxstyle": "round", "fc": "white"}
            axes.text(where[name][0], height, name, ha="center", va="center", fontsize=8, bbox=box)
            axes.text(where[name][0], -0.12, "\n".join(below), ha="center", va="top", fontsize=8)
    carried = {link: sum(loads.get("-".join(link), ())) for link in tree.links()}
    drawn = sorted(carried, key=carried.__getitem__)[-2000:]  # the busiest, and those on top
    most = max(carried.values()) or 1
    axes.add_collection(
        LineCollection(
            [[where[end] for end in link] for link in drawn],
            colors=[PALETTE[0] if carried[link] else _SPARE for link in drawn],
            linewidths=[0.6 + min(5, 200 / len(drawn)) * carried[link] / most for link in drawn],
        )
    )
    busiest = f"the busiest link carried {EngFormatter('B', places=1)(most)}" if loads else "no traffic left a ToR"
    axes.set(xlim=(0, 1), ylim=(-0.6, 2.2 if tree.pods > 1 else 1.2), title=f"Fat-Tree: {busiest}")
    axes.set_axis_off()


def _throughput(hbd: Axes, dcn: Axes, log: dict[str, list[Record]]) -> None:
    samples = [{"t": 0.0, "hbd_bytes": 0, "dp_bytes": 0, "cross_tor_bytes": 0}, *log["traffic"]]
    samples = list({sample["t"]: sample for sample in samples if sample["t"] >= 0}.values())
    edges = [sample["t"] for sample in samples]
    lines = ((hbd, "hbd_bytes", "TP, on circuits"), (dcn, "dp_bytes", "DP"), (dcn, "cross_tor_bytes", "DP across ToRs"))
    for (axes, key, label), colour in zip(lines, PALETTE, strict=False):
        rates = [8 * (b[key] - a[key]) / (b["t"] - a["t"]) for a, b in pairwise(samples)]
        if rates:
            axes.stairs(rates, edges, label=label, color=colour, fill=key == "cross_tor_bytes", lw=1.4)
    faults = log["fault"]
    for axes in (hbd, dcn):
        where = axes.get_xaxis_transform()
        axes.vlines(
            [fault["t"] for fault in faults], 0, 1, transform=where, color=_DEAD, ls=":", lw=8 / (8 + len(faults))
        )
        axes.yaxis.set_major_formatter(EngFormatter("bit/s"))
        axes.set_ylim(0, max(1, 1.25 * axes.get_ylim()[1]))
        if len(edges) > 1:
            axes.legend(loc="upper right", ncols=2, frameon=False)
    for fault in faults if len(faults) <= _MOST_FAULT_LABELS else []:
        label = fault["fault"][:24]
        hbd.text(fault["t"], 1.02, label, transform=hbd.get_xaxis_transform(), fontsize=8, rotation=20)
    hbd.set_ylabel("all GPUs, HBD")
    dcn.set(xlabel="seconds from the first step", ylabel="all GPUs, DCN")
