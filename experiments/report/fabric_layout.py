"""Where topology.png puts a fabric's nodes, and what it draws between them."""

from dataclasses import dataclass, field
from math import ceil, sqrt

import numpy as np
from numpy.typing import NDArray

from hbdlab.experiments.report.fabric import FabricShape
from hbdlab.topologies.nodes import domain_name

Points = NDArray[np.float64]
_MARGIN = 1.4
"""Between two blocks, in the distances between two nodes."""


@dataclass
class FabricLayout:
    nodes: Points
    """Neighbours are about 1 apart."""
    hubs: dict[str, Points] = field(default_factory=dict)
    """The HBD's switches, by name."""
    cables: list[tuple[str, Points]] = field(default_factory=list)
    """Each with the name of its hub, if it has one."""
    frames: dict[str, Points] = field(default_factory=dict)
    """The outlines of cubes and tiles."""


def lay_out(fabric: FabricShape) -> FabricLayout:
    size = min(fabric.size, fabric.nodes)
    seats = _circle(size) if fabric.kind in ("khop", "rings") else _rows(size)
    low, high = seats.min(axis=0), seats.max(axis=0)
    headroom = 1 + sqrt(size) / 4 if fabric.kind == "domains" else 0
    pitch = high - low + (_MARGIN, _MARGIN + headroom + 0.4)
    blocks = ceil(fabric.nodes / size)
    columns = fabric.columns or min(blocks, ceil(sqrt(blocks * pitch[1] / pitch[0])))
    origins = np.array([(block % columns, -(block // columns)) for block in range(blocks)]) * pitch
    layout = FabricLayout((origins[:, None] + seats).reshape(-1, 2)[: fabric.nodes])
    centres = origins + (low + high) / 2
    if fabric.kind == "domains":
        for block, origin in enumerate(origins):
            name = domain_name(block)
            hub = layout.hubs[name] = np.array([centres[block, 0], origin[1] + high[1] + headroom])
            layout.cables += [(name, np.array([hub, node])) for node in layout.nodes[block * size :][:size]]
    if fabric.kind in ("cubes", "tiles"):
        (left, bottom), (right, top) = low - 0.5, high + 0.5
        outline = np.array([(left, top), (right, top), (right, bottom), (left, bottom)])
        whole = origins if fabric.kind == "cubes" else origins[: fabric.nodes // size]
        layout.frames = {f"{fabric.prefix}{block}": origin + outline for block, origin in enumerate(whole)}
    if fabric.kind == "cubes":
        _join_cubes(layout, fabric, centres + np.array([0, (high - low)[1] / 2 + 0.5]))
    if fabric.kind == "tiles":
        _join_tiles(layout, fabric, centres[: len(layout.frames)], pitch)
    return layout


def _circle(count: int) -> Points:
    angles = np.pi / 2 - 2 * np.pi * np.arange(count) / count  # clockwise from the top
    radius = max(0.7, count / (2 * np.pi))
    return np.column_stack([radius * np.cos(angles), radius * np.sin(angles)])


def _rows(count: int) -> Points:
    row, column = np.divmod(np.arange(count), count if count <= 4 else ceil(sqrt(count)))
    return np.column_stack([column, -row]).astype(np.float64)


def _join_cubes(layout: FabricLayout, fabric: FabricShape, tops: Points) -> None:
    """A pod's switch stands above the middle of its first row of cubes."""
    per_pod = fabric.domain // fabric.size
    for pod, first in enumerate(range(0, len(tops), per_pod)):
        cubes, name = tops[first : first + per_pod], domain_name(pod)
        hub = layout.hubs[name] = np.array([cubes[:, 0].mean(), cubes[:, 1].max() + 0.8])
        layout.cables += [(name, np.array([hub, cube])) for cube in cubes]


def _join_tiles(layout: FabricLayout, fabric: FabricShape, centres: Points, pitch: Points) -> None:
    """A line along each row and each column of the grid. In a torus it runs on past both ends."""
    rows = [centres[first : first + fabric.columns] for first in range(0, len(centres), fabric.columns)]
    columns = [centres[first :: fabric.columns] for first in range(fabric.columns)]
    for lines, onwards in ((rows, pitch * (0.55, 0)), (columns, pitch * (0, -0.55))):
        beyond = onwards if fabric.closed else 0
        layout.cables += [("", np.array([line[0] - beyond, line[-1] + beyond])) for line in lines if len(line) > 1]
