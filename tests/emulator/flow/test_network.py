import math
import runpy
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hbdlab.emulator.flow import tangle
from hbdlab.emulator.flow.network import FluidNetwork
from hbdlab.emulator.flow.sharing import EXACT_FLOWS, Paths, fair_rates


@pytest.fixture(scope="module")
def simgrid():
    peer = runpy.run_path(str(Path(__file__).parents[3] / "benchmarks/simgrid_peer.py"))
    if not peer["available"]():
        pytest.skip("Debian's python3-simgrid is not installed")
    return peer["ask"]


def network_of(*bytes_a_second):
    network = FluidNetwork()
    network.add_links([8 * rate for rate in bytes_a_second])
    return network


def end_of_each(links, flows):
    """When each of the [start, bytes, links] flows ends."""
    network, running, ends = network_of(*links), {}, {}
    for index, (start, size, path) in [*sorted(enumerate(flows), key=lambda item: item[1]), (None, (math.inf, 0, 0))]:
        while running and network.next_end() <= start:
            network.advance(network.next_end())
            for done in [flow for flow, transfer in running.items() if transfer.done]:
                ends[done] = network.now
                del running[done]
        if index is not None:
            network.advance(start)
            running[index] = network.start(Paths.of([path]), [size])
    return [ends[index] for index in range(len(flows))]


def random_flows(seed, links, flows, *, spread_s, sizes):
    rng = np.random.default_rng(seed)
    return rng.uniform(1e8, 1e9, links).tolist(), [
        [
            rng.uniform(0, spread_s),
            int(rng.choice(sizes)),
            rng.choice(links, rng.integers(1, 6), replace=False).tolist(),
        ]
        for _ in range(flows)
    ]


def test_a_flow_held_back_elsewhere_leaves_its_share_to_the_others():
    rates = fair_rates(Paths.of([[0, 1], [0], [0, 2], [1]]), np.array([12.0, 2.0, 4.0]), 4)
    assert rates.tolist() == [1, 7, 4, 1]


def test_a_flow_that_crosses_a_link_twice_takes_two_shares():
    assert fair_rates(Paths.of([[0, 0], [0]]), np.array([9.0]), 2).tolist() == [3, 3]


@given(
    st.lists(st.integers(0, 20), min_size=6, max_size=6),
    st.lists(st.lists(st.integers(0, 5), min_size=1, max_size=4), min_size=1, max_size=12),
)
def test_every_flow_has_a_full_link_on_which_no_flow_is_faster(capacity, paths):
    rates = fair_rates(Paths.of(paths), np.array(capacity, float), len(paths))
    on = [[rate for rate, path in zip(rates, paths, strict=True) for hop in path if hop == link] for link in range(6)]
    assert all(sum(on[link]) <= capacity[link] + 1e-6 for link in range(6))
    for rate, path in zip(rates, paths, strict=True):
        assert any(sum(on[link]) >= capacity[link] - 1e-6 and rate >= max(on[link]) - 1e-6 for link in path)


def test_a_finished_flow_hands_its_bandwidth_on():
    assert end_of_each([100], [[0, 100, [0]], [0, 300, [0]], [3, 50, [0]]]) == pytest.approx([2, 4.5, 4])


def end_of_each_by_solving_all(links, flows):
    """The same, with every rate worked out again at every start and end."""
    starts, left = (np.array([flow[field] for flow in flows], float) for field in (0, 1))
    paths, now, ends = Paths.of([path for _, _, path in flows]), 0.0, np.full(len(flows), math.inf)
    while left.any():
        running = (starts <= now) & (left > 0)
        rates = fair_rates(paths.only(running), np.array(links), len(flows))[running]
        needed = left[running] / rates
        then = min([*(now + needed), *starts[starts > now]])
        left[running] = np.where(now + needed <= then, 0, left[running] - rates * (then - now))
        ends[running], now = then, then
    return ends.tolist()


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("repeats", [1, 300], ids=["short paths", "wide transfers"])
def test_solving_only_the_transfers_that_meet_gives_the_ends_of_solving_all(seed, repeats):
    links, flows = random_flows(seed, 150 + 40 * seed, 50, spread_s=repeats, sizes=range(10**6, 10**9, 10**6))
    flows = [[start, size, path * repeats] for start, size, path in flows]
    assert end_of_each(links, flows) == pytest.approx(end_of_each_by_solving_all(links, flows), rel=1e-9)


def test_a_transfer_that_shares_no_link_is_solved_once_however_many_others_come_and_go(monkeypatch):
    solved, drain = [], tangle.drain
    monkeypatch.setattr(tangle, "drain", lambda *given, **keys: solved.append(given[2].size) or drain(*given, **keys))
    ends = end_of_each([100] * 200, [[flow, 20_000 + flow, [flow]] for flow in range(200)])
    assert ends == pytest.approx([flow + 200 + flow / 100 for flow in range(200)])
    assert solved == [1] * 200


def test_a_dead_link_stalls_its_flow_until_it_is_rerouted():
    network = network_of(100, 50)
    transfer = network.start(Paths.of([[0]]), [300])
    network.advance(1)
    network.set_rates(np.array([0]), [0])
    assert network.next_end() == math.inf
    network.advance(5)
    network.reroute(transfer, Paths.of([[1]]))
    assert network.next_end() == pytest.approx(9)
    network.advance(10)
    assert transfer.done
    assert network.carried == pytest.approx([100, 200])


def test_a_cancelled_transfer_keeps_the_bytes_that_it_sent():
    network = network_of(100)
    transfer = network.start(Paths.of([[0], [0]]), [50, 500])
    network.advance(2)
    network.cancel(transfer)
    assert transfer.left == pytest.approx([0, 350])
    assert network.carried == pytest.approx([200])
    assert network.idle


@pytest.mark.parametrize("seed", range(4))
def test_every_flow_of_a_contended_set_ends_when_simgrid_says(simgrid, seed):
    links, flows = random_flows(seed, 15, 60, spread_s=seed, sizes=range(10**6, 10**9, 10**6))
    assert end_of_each(links, flows) == pytest.approx(simgrid(links=links, flows=flows)["ends"], rel=1e-4)


@pytest.mark.parametrize("sizes", [[10**8], [10**8, 15 * 10**7], range(10**6, 10**9, 10**6)], ids=["one", "two", "any"])
def test_a_transfer_too_large_to_play_out_exactly_ends_within_half_a_percent_of_simgrid(simgrid, sizes):
    links, flows = random_flows(7, 150, 2 * EXACT_FLOWS, spread_s=0, sizes=sizes)
    network = network_of(*links)
    network.start(Paths.of([path for _, _, path in flows]), [size for _, size, _ in flows])
    assert network.next_end() == pytest.approx(max(simgrid(links=links, flows=flows)["ends"]), rel=0.005)
