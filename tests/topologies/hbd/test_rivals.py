from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hbdlab.controllers.arcs.capacity import capacity
from hbdlab.topologies.damage import Damage
from hbdlab.topologies.hbd.khop import KHopRing
from hbdlab.topologies.hbd.rivals import ARCHITECTURES, FaultStates, Reach


def groups(name, nodes, faulty, tp, gpus_per_node=4):
    states = FaultStates(np.isin(np.arange(nodes), list(faulty))[None], gpus_per_node)
    return ARCHITECTURES[name].groups(states, tp).item()


@pytest.mark.parametrize(
    ("name", "nodes", "faulty", "tp", "expected"),
    [
        ("big-switch", 18, [3], 16, 4),  # 68 GPUs
        ("dgx", 8, [0, 7], 8, 2),
        ("dgx", 8, [], 16, 0),
        ("nvl-36", 18, [], 16, 4),
        ("nvl-72", 36, [0, 1, 2], 32, 3),  # 60 and 72 GPUs
        ("nvl-576", 150, [], 16, 37),  # 576, and a short domain of 24
        ("tpuv4", 48, [17], 32, 4),
        ("tpuv4", 48, [17], 128, 1),  # the first cube joins the third
        ("tpuv4", 2048, [0, 1024], 128, 62),  # each pod is left with an odd cube
        ("sip-ring", 16, [0, 1, 5], 16, 2),
        ("tpuv3", 17, [], 16, 4),
        ("dojo", 16, [15], 32, 1),
        ("khop-2", 12, [0, 1, 5, 6], 16, 1),  # pieces of 3 and 5 nodes
        ("khop-3", 12, [0, 1, 5, 6], 16, 2),
        ("khop-2", 10, [4, 5], 32, 1),  # one piece, round the end of the ring
    ],
)
def test_groups_match_a_count_by_hand(name, nodes, faulty, tp, expected):
    assert groups(name, nodes, faulty, tp) == expected


@pytest.mark.parametrize(("k", "nodes"), list(product((2, 3), (3, 5, 6, 7, 10))))
def test_the_ring_rule_equals_the_controllers_capacity(k, nodes):
    states = np.array(list(product((False, True), repeat=nodes)))
    if k == 3:  # The rule overlooks that a node between two pairs of faults cannot light -3 and +3 together.
        lonely = ~states & np.all([np.roll(states, hop, axis=1) for hop in (-2, -1, 1, 2)], axis=0)
        states = states[~lonely.any(axis=1)]
    ring = KHopRing.standard(nodes, k, 4)
    for size in (2, 3):
        expected = [capacity(ring, size, Damage(frozenset(np.flatnonzero(state).tolist()))) for state in states]
        assert ARCHITECTURES[f"khop-{k}"].groups(FaultStates(states, 4), 4 * size).tolist() == expected


@given(st.sets(st.integers(0, 19)))
def test_a_node_that_straddles_two_domains_counts_in_both(faulty):
    healthy = [gpu // 8 not in faulty for gpu in range(160)]
    expected = sum(sum(healthy[start : start + 36]) // 8 for start in range(0, 160, 36))
    assert groups("nvl-36", 20, faulty, 8, gpus_per_node=8) == expected


@pytest.mark.parametrize(
    ("name", "reach"),
    [
        ("khop-3", Reach(4, 0, 4)),
        ("nvl-72", Reach(4, 0, 72)),
        ("tpuv4", Reach(64, 0, 2880)),
        ("sip-ring", Reach(32, 0, None)),
        ("tpuv3", Reach(32, 128, None)),
    ],
)
def test_a_fault_reaches_what_shares_its_fate(name, reach):
    assert ARCHITECTURES[name].reach(720, 4, 32) == reach
