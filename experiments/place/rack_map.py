"""Draw a placement as its racks: a column for each ToR and a row for each sub-line, so the ring reads like text."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING

from hbdlab.experiments.place.placing import Placement
from hbdlab.topologies.nodes import node_name

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

KEY = "A number is a TP group; * sends its DP traffic to another ToR; . is idle; x is faulty."
_TEXT_TORS, _TEXT_BAND, _TEXT_ROWS = 64, 16, 16
_MOST_LABELS = 256
_IDLE, _FAULTY = "0.92", "0.15"


def text_map(placement: Placement) -> str:
    """The first ToRs, as many as a terminal can show."""
    tree = placement.cluster.tree
    labels = _labels(placement)
    crossing = placement.crossing_nodes()
    tors = min(tree.tors, _TEXT_TORS)
    rows = len(tree.nodes_under(0))
    margin = len(node_name(tree.nodes))
    width = len(str(max(tors, len(placement.groups)))) + 1
    bands = []
    for first in range(0, tors, _TEXT_BAND):
        stop = min(first + _TEXT_BAND, tors)
        lines = [f"{'ToR':<{margin + 1}}" + "".join(f"{tor:>{width}} " for tor in range(first, stop))]
        for base in tree.nodes_under(0)[:_TEXT_ROWS]:
            if nodes := range(base + first, min(base + stop, tree.nodes)):
                cells = "".join(f"{labels[node]:>{width}}{'*' if node in crossing else ' '}" for node in nodes)
                lines.append(f"{node_name(nodes[0]):<{margin + 1}}{cells}")
        bands.append("\n".join(line.rstrip() for line in lines))
    if tors < tree.tors or rows > _TEXT_ROWS:
        bands.append("This is only a corner of the cluster; --plot FILE draws it all.")
    return "\n\n".join(bands)


def _labels(placement: Placement) -> list[str]:
    labels = ["x" if node in placement.damage.nodes else "." for node in range(placement.cluster.ring.nodes)]
    for index, group in enumerate(placement.groups):
        for node in group:
            labels[node] = str(index)
    return labels


def plot_placements(placements: Sequence[Placement]) -> Figure:
    """A panel for each placement of one cluster. The ToRs of a large cluster wrap into several bands."""
    from matplotlib.lines import Line2D
    from matplotlib.patches import Patch

    from hbdlab.core.plotting import PALETTE, new_figure

    tree = placements[0].cluster.tree
    pitch = len(tree.nodes_under(0)) + 1
    band = min(tree.tors, 16 * math.ceil(math.sqrt(2 * tree.tors * pitch) / 16))
    rows = math.ceil(tree.tors / band) * pitch - 1
    height_in = min(6.0, rows * min(0.5, 7.0 / band)) + 0.8
    figure = new_figure(8.0, height_in * len(placements) + 0.4)
    for axes, placement in zip(figure.subplots(len(placements), squeeze=False).flat, placements, strict=True):
        _draw(axes, placement, band, pitch, rows)
    key = [
        Patch(color=PALETTE[0], alpha=0.55, label="in a TP group, coloured by DP set"),
        Patch(color=_IDLE, label="idle"),
        Patch(color=_FAULTY, label="faulty"),
        Line2D([], [], color="#B00020", marker="^", linestyle="", label="DP leaves the ToR"),
    ]
    figure.legend(handles=key, loc="outside lower center", ncols=4, frameon=False, fontsize=8)
    return figure


def _draw(axes: Axes, placement: Placement, band: int, pitch: int, rows: int) -> None:
    import numpy as np
    from matplotlib.colors import to_rgb

    from hbdlab.core.plotting import PALETTE, plain

    tree = placement.cluster.tree
    sub_line, tor = np.divmod(np.arange(tree.nodes), tree.tors)
    x, y = tor % band, tor // band * pitch + sub_line
    colours = np.full((tree.nodes, 3), to_rgb(_IDLE))
    colours[sorted(placement.damage.nodes)] = to_rgb(_FAULTY)
    tints = [0.45 + 0.55 * np.array(to_rgb(colour)) for colour in PALETTE[:-1]]
    for index, members in enumerate(placement.layout.sets):
        colours[[node for member in members for node in placement.groups[member]]] = tints[index % len(tints)]
    image = np.ones((rows, band, 3))
    image[y, x] = colours
    axes.imshow(image, aspect="auto", interpolation="nearest")

    crossing = sorted(placement.crossing_nodes())
    labelled = tree.nodes <= _MOST_LABELS and rows <= 32
    shift = 0.28 if labelled else 0.0  # into the cell's corner, clear of its label
    axes.scatter(x[crossing] + shift, y[crossing] - shift, s=min(25, (200 / band) ** 2), c="#B00020", marker="^", lw=0)
    if labelled:
        axes.hlines(np.arange(rows) + 0.5, -0.5, band - 0.5, color="white")
        axes.vlines(np.arange(band) + 0.5, -0.5, rows - 0.5, color="white")
        for node, label in enumerate(_labels(placement)):
            if label.isdecimal():
                axes.text(x[node], y[node], label, ha="center", va="center", fontsize=9 if band <= 16 else 6)
    starts = np.flatnonzero(x == 0) if labelled else np.flatnonzero((x == 0) & (sub_line == 0))
    starts = starts[:: 1 if labelled else math.ceil(len(starts) / 12)]
    axes.set_yticks(y[starts], [node_name(node) for node in starts.tolist()])
    axes.set_xticks(range(0, band, math.ceil(band / 16)))
    axes.set_xlabel("ToR" if band == tree.tors else "ToR, counted from the start of its band", fontsize=8)
    axes.tick_params(labelsize=8, length=0)
    axes.spines[:].set_visible(False)
    axes.set_title(plain(placement.headline()), fontsize=9, loc="left")
