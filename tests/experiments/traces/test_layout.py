import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.random import default_rng

from hbdlab.core.errors import InputError
from hbdlab.experiments.traces.fault_trace import Trace, TraceFault
from hbdlab.experiments.traces.layout import Layout, Outage, Timeline


def trace(*servers):
    return Trace(tuple(TraceFault(server, 1, 4) for server in servers), 10, "t.csv")


def nodes_hit(layout, seed):
    return {outage.node for outage in layout.outages(default_rng(seed))}


def test_named_nodes_keep_their_place_and_the_seed_places_the_rest():
    layout = Layout(trace("n12", "web"), 16, trace_nodes=16)
    draws = [nodes_hit(layout, seed) for seed in range(200)]
    assert all(len(hit) == 2 and 12 in hit for hit in draws)
    assert set().union(*draws) == set(range(16))
    assert nodes_hit(layout, 3) == draws[3]


def test_a_name_beyond_the_ring_is_refused():
    with pytest.raises(InputError, match=r"n12.*at least 13 nodes"):
        Layout(trace("n12"), 12)


def test_halves_that_fail_together_are_neighbours():
    first, second = sorted(nodes_hit(Layout(trace("web"), 20, trace_nodes=10, together=True), 0))
    assert (first % 2, second) == (0, first + 1)


@pytest.mark.parametrize(
    ("nodes", "together", "expected"), [(20, False, 0.15), (80, True, 0.15), (80, False, 0.075), (500, True, 0.15)]
)
def test_a_ring_of_any_size_sees_the_fleets_fault_ratio(nodes, together, expected):
    layout = Layout(trace(*(f"s{number}" for number in range(20))), nodes, trace_nodes=40, together=together)
    down = [sum(end - start for start, end, _ in layout.outages(default_rng(seed))) for seed in range(100)]
    assert np.mean(down) / (10 * nodes) == pytest.approx(expected, rel=0.06)  # half the fleet, for 3 days of 10


@given(st.lists(st.tuples(st.integers(0, 6), st.integers(0, 4), st.integers(0, 3))))
def test_the_timeline_agrees_with_a_look_at_each_day(spans):
    outages = [Outage(start, start + length, node) for start, length, node in spans]
    down = np.array(
        [[any(a <= day < b and n == node for a, b, n in outages) for node in range(4)] for day in range(10)]
    )
    timeline = Timeline(outages, 10)
    [states] = timeline.states(4, 4)
    assert (np.repeat(states.faulty, timeline.lengths.astype(int), axis=0) == down).all()
    assert timeline.means(timeline.faulty_nodes(), np.arange(11.0)) == pytest.approx(down.sum(axis=1))
