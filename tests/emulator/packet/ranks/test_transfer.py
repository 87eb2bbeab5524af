"""The ranks' arithmetic, over socket pairs, against numpy's."""

import socket
from contextlib import ExitStack, suppress
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hbdlab.emulator.packet.ranks.transfer import Content, Transfer, direct_schedule, schedule
from hbdlab.emulator.workloads.collectives import port_bytes

COLLECTIVES = ["all-reduce", "all-gather", "reduce-scatter", "all-to-all"]


class Dribble:
    """A socket that reads only a few bytes at a time, so that elements arrive in pieces."""

    def __init__(self, real, most):
        self.real, self.most = real, most

    def recv_into(self, into):
        return self.real.recv_into(into[: self.most])

    def setsockopt(self, *_):
        pass


def exchange(plans, buffers, most=1 << 20):
    """Returns how many elements the ranks found wrong."""
    with ExitStack() as stack:
        pairs = [[stack.enter_context(end) for end in socket.socketpair()] for _ in plans]
        for end in (end for pair in pairs for end in pair):
            end.setblocking(False)
        transfers = [
            Transfer(plan, buffer, pairs[rank][0], Dribble(pairs[rank - 1][1], most))
            for rank, (plan, buffer) in enumerate(zip(plans, buffers, strict=True))
        ]
        while any(transfer.sending or transfer.receiving for transfer in transfers):
            for transfer in transfers:
                transfer.send()
                with suppress(BlockingIOError):
                    if transfer.receiving:
                        transfer.receive()
    return sum(transfer.wrong for transfer in transfers)


def planned(collective, elements, ranks, lane=0, lanes=2):
    plans = [schedule(collective, elements, rank, ranks, lane, lanes, 7) for rank in range(ranks)]
    return plans, [np.zeros(plan.elements, np.float32) for plan in plans]


@given(st.integers(1, 300), st.integers(2, 9), st.sampled_from([3, 5, 1000]))
def test_all_reduce_gives_every_rank_numpys_sum(elements, ranks, most):
    plans, _ = planned("all-reduce", elements, ranks, lanes=1)
    buffers = list(np.random.default_rng(elements).integers(-99, 99, (ranks, elements)).astype(np.float32))
    expected = np.sum(buffers, axis=0)
    exchange([replace(plan, first=[], before=[None] * len(plan.before)) for plan in plans], buffers, most)
    assert all(np.array_equal(buffer, expected) for buffer in buffers)


@given(st.sampled_from(COLLECTIVES), st.integers(1, 300), st.sampled_from([4, 8, 12]), st.integers(0, 1))
def test_no_element_is_wrong_at_any_size(collective, elements, ranks, lane):
    assert exchange(*planned(collective, elements, ranks, lane)) == 0


def test_a_direct_all_to_all_finds_every_element_of_a_block_from_the_wrong_rank():
    def wrong(shift):  # the sockets always join each rank to the next
        plans = [direct_schedule(400, rank, 4, shift, 7) for rank in range(4)]
        return exchange(plans, [np.zeros(plan.elements, np.float32) for plan in plans])

    assert (wrong(1), wrong(2)) == (0, 4 * 100)


def test_every_element_of_an_all_reduce_is_checked():
    plans, buffers = planned("all-reduce", 200_001, 4, lanes=1)
    silent = replace(plans[0], first=[], before=[None] * len(plans[0].before))  # it adds zeros
    assert exchange([silent, *plans[1:]], buffers) == 4 * 200_001


@pytest.mark.parametrize(
    ("collective", "copies"), [("all-reduce", 4), ("all-gather", 3), ("reduce-scatter", 1), ("all-to-all", 1)]
)
def test_one_changed_input_element_is_found_wherever_it_goes(collective, copies):
    plans, buffers = planned(collective, 200_000, 4)
    plans[0].first.append(Content((0, 1), 0, 1, 0.5))
    assert exchange(plans, buffers) == copies


@pytest.mark.parametrize(
    ("collective", "sent"),  # of 8 ranks' 1,024 elements: 14 or 7 chunks of 64, or blocks of 128 for 1+2+3+4/2 hops
    [("all-reduce", 896), ("all-gather", 448), ("reduce-scatter", 448), ("all-to-all", 1024)],
)
def test_a_port_sends_what_the_hand_count_says(collective, sent):
    plan = schedule(collective, 1024, 0, 8, 0, 2, 0)
    assert sum(stop - start for start, stop in plan.sends) == sent
    assert port_bytes(collective, 8, 4096) == 4 * sent
