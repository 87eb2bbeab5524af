"""What a fault costs the tiles beside it. Each tile is one node here, and the grid is drawn row by row."""

import pytest

from hbdlab.topologies.hbd.fabrics import rival
from hbdlab.topologies.health import Health


def quarters_left(fabric, picture):
    """``x`` is a dead node."""
    cells = picture.replace(" ", "")
    hbd = rival(fabric, len(cells), 4, 4)
    health = Health(dead=frozenset(node for node, cell in enumerate(cells) if cell == "x"))
    return "".join(
        "x" if node in health.dead else f"{4 * health.hbd_share(hbd, (node,)):g}" for node in range(hbd.nodes)
    )


@pytest.mark.parametrize(
    ("fabric", "picture"),
    [
        ("dojo", "x34 344 444"),
        ("tpuv3", "x33 344 344"),
        ("dojo", "2x2 x1x 2x2"),
        ("tpuv3", "x2 24"),
        ("tpuv3", "33x 442 4"),
        ("sip-ring", "x44 444 444"),
    ],
)
def test_a_tile_loses_a_quarter_for_each_spoilt_side(fabric, picture):
    assert quarters_left(fabric, picture) == picture.replace(" ", "")


def test_a_node_in_no_tile_and_a_drained_one_slow_nothing():
    hbd = rival("tpuv3", 9, 4, 8)
    assert Health(dead=frozenset([8]), drained=frozenset([0])).hbd_shares(hbd, lambda node: (node, node + 1)) == {}
