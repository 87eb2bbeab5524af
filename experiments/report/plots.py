"""The two plots of every run: the topology, and throughput over time."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.ticker import EngFormatter

from hbdlab.core.plotting import PALETTE, new_figure, save_figure
from hbdlab.emulator.events import Injected
from hbdlab.experiments.report.saved import SavedRun
from hbdlab.experiments.report.series import plotted_throughput
from hbdlab.topologies.cluster import Cluster

_MOST_NODE_LABELS = 48
_MOST_NODES_WITH_FIBRES = 512
_MOST_SWITCH_LABELS = 8
_MOST_LINKS = 2000
_MOST_FAULT_LABELS = 8
_SPARE = "#BBBBBB"
_DEAD = "#000000"
_GROUP_COLOURS = PALETTE[:-1]


def plot_run(run: SavedRun, folder: Path) -> None:
    faults = run.events(Injected)
    link_loads = run.log.last_link_loads
    figure = new_figure(13, 4.6)
    before, after, tree = figure.subplots(1, 3, width_ratios=(1, 1, 1.3))
    _ring(before, run.cluster, run.result.initial_groups, [], "At the first step")
    _ring(after, run.cluster, run.result.groups, faults, "At the end")
    _fat_tree(tree, run.cluster, link_loads.bytes if link_loads else {})
    save_figure(figure, folder / "topology.png")

    figure = new_figure(9, 5)
    hbd, dcn = figure.subplots(2, 1, sharex=True)
    _throughput(hbd, dcn, run, faults)
    save_figure(figure, folder / "throughput.png")


def _ring(axes: Axes, cluster: Cluster, groups: list[list[str]], faults: Sequence[Injected], title: str) -> None:
    ring = cluster.hbd
    angles = np.pi / 2 - 2 * np.pi * np.arange(ring.nodes) / ring.nodes  # clockwise from the top
    points = np.column_stack([np.cos(angles), np.sin(angles)])
    dead = _dead_parts(faults)
    if ring.nodes <= _MOST_NODES_WITH_FIBRES:
        cut = _cut_links(faults)
        fibres = list(ring.fibres())
        names = [(f"n{one}", f"n{other}") for one, other in fibres]
        styles = [":" if pair in cut or dead.intersection(pair) else "-" for pair in names]
        lines = [points[list(ends)] for ends in fibres]
        axes.add_collection(LineCollection(lines, colors=_SPARE, linestyles=styles, lw=0.8))

    node_colours = np.full(ring.nodes, _SPARE)
    lit = []
    lit_colours = []
    for index, group in enumerate(groups):
        nodes = [int(name[1:]) for name in group]
        colour = _GROUP_COLOURS[index % len(_GROUP_COLOURS)]
        node_colours[nodes] = colour
        lit.append(points[nodes])
        lit_colours.append(colour)
    axes.add_collection(LineCollection(lit, colors=lit_colours, lw=3.5))

    size = float(np.clip(12000 / ring.nodes**1.5, 4, 260))
    down = [int(name[1:]) for name in dead if name.startswith("n")]
    for colour in sorted(set(node_colours)):  # far quicker than a colour for each point
        x, y = points[np.setdiff1d(np.flatnonzero(node_colours == colour), down)].T
        axes.scatter(x, y, size, colour, zorder=2, lw=0)
    axes.scatter(points[down, 0], points[down, 1], max(size, 25), _DEAD, marker="X", zorder=3, lw=0)
    label_every = 1 if ring.nodes <= _MOST_NODE_LABELS else ring.nodes // 8
    for node in range(0, ring.nodes, label_every):
        x, y = points[node] * 1.2
        axes.text(x, y, f"n{node}", ha="center", va="center", fontsize=9 if ring.nodes <= 24 else 7)
    axes.set(xlim=(-1.35, 1.35), ylim=(-1.35, 1.35), aspect="equal", title=f"{title}: {len(groups):,} TP group(s)")
    axes.text(0, -1.42, "colour: a group and its lit fibres; grey: spare; cross: dead", ha="center", fontsize=8)
    axes.set_axis_off()


def _dead_parts(faults: Sequence[Injected]) -> set[str]:
    dead: set[str] = set()
    for fault in faults:
        if fault.kind == "fail":
            dead.update(fault.targets)
        elif fault.kind == "repair":
            dead.difference_update(fault.targets)
    return dead


def _cut_links(faults: Sequence[Injected]) -> set[tuple[str, ...]]:
    cut: set[tuple[str, ...]] = set()
    for fault in faults:
        if fault.kind == "cut":
            cut.add(tuple(fault.targets))
        elif fault.kind == "mend":
            cut.discard(tuple(fault.targets))
    return cut


def _fat_tree(axes: Axes, cluster: Cluster, loads: dict[str, list[int]]) -> None:
    tree = cluster.tree
    where: dict[str, tuple[float, int]] = {}
    for height, tier in enumerate(("tor", "agg", "core")):
        names = [name for name in tree.switches if name.startswith(tier)]
        where |= {name: ((index + 0.5) / len(names), height) for index, name in enumerate(names)}
        for name in names if len(names) <= _MOST_SWITCH_LABELS else []:
            below = [f"n{node}" for node in tree.nodes_under(int(name[3:]))][:8] if tier == "tor" else []
            box = {"boxstyle": "round", "fc": "white"}
            axes.text(where[name][0], height, name, ha="center", va="center", fontsize=8, bbox=box)
            axes.text(where[name][0], -0.12, "\n".join(below), ha="center", va="top", fontsize=8)
    carried = {link: sum(loads.get("-".join(link), ())) for link in tree.links()}
    drawn = sorted(carried, key=carried.__getitem__)[-_MOST_LINKS:]  # the busiest, and those on top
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


def _throughput(hbd: Axes, dcn: Axes, run: SavedRun, faults: Sequence[Injected]) -> None:
    rates = plotted_throughput(run)
    if rates:
        edges = [0.0, *(rate.end_s for rate in rates)]
        hbd.stairs([rate.hbd_bps for rate in rates], edges, label="TP, on circuits", color=PALETTE[0], lw=1.4)
        dcn.stairs([rate.dp_bps for rate in rates], edges, label="DP", color=PALETTE[1], lw=1.4)
        across = [rate.cross_tor_bps for rate in rates]
        dcn.stairs(across, edges, label="DP across ToRs", color=PALETTE[2], fill=True, lw=1.4)
    fault_times = [fault.t for fault in faults]
    fault_width = 8 / (8 + len(faults))  # many faults must not hide the rates
    for axes in (hbd, dcn):
        axes.vlines(fault_times, 0, 1, transform=axes.get_xaxis_transform(), color=_DEAD, ls=":", lw=fault_width)
        axes.yaxis.set_major_formatter(EngFormatter("bit/s"))
        axes.set_ylim(0, max(1, 1.25 * axes.get_ylim()[1]))
        if rates:
            axes.legend(loc="upper right", ncols=2, frameon=False)
    if len(faults) <= _MOST_FAULT_LABELS:
        for fault in faults:
            hbd.text(fault.t, 1.02, fault.fault[:24], transform=hbd.get_xaxis_transform(), fontsize=8, rotation=20)
    hbd.set_ylabel("all GPUs, HBD")
    dcn.set(xlabel="seconds from the first step", ylabel="all GPUs, DCN")
