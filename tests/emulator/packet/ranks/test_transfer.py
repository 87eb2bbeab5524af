"""The ranks' arithmetic, over socket pairs, against numpy's."""

import socket
from contextlib import ExitStack, suppress

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hbdlab.emulator.packet.ranks.schedules import PERIOD, cut_short, direct_schedule, pattern_of, ring_schedule
from hbdlab.emulator.packet.ranks.transfer import Transfer
from hbdlab.emulator.workloads.collectives import port_bytes

COLLECTIVES = ["all-reduce", "all-gather", "reduce-scatter", "all-to-all"]
SALT = 7


class Wire:
    """From one rank to the next. It moves only a few bytes at a time, and may spoil one."""

    def __init__(self, stack, most, spoilt_byte=None):
        self.near, self.far = (stack.enter_context(end) for end in socket.socketpair())
        self.near.setblocking(False)
        self.far.setblocking(False)
        self.most, self.spoilt_byte, self.carried = most, spoilt_byte, bytearray()

    def send(self, data):
        return self.near.send(data[: self.most + 2])

    def recv_into(self, into):
        count = self.far.recv_into(into[: self.most])
        if self.spoilt_byte in range(len(self.carried), len(self.carried) + count):
            into[self.spoilt_byte - len(self.carried)] ^= 0x40
        self.carried += into[:count]
        return count

    def setsockopt(self, *_):
        pass


def exchange(schedules, most=1 << 20, spoilt_byte=None):
    """How many elements the ranks found wrong, and what each sent. The spoilt byte is of what the first sends."""
    with ExitStack() as stack:
        wires = [Wire(stack, most, None if rank else spoilt_byte) for rank in range(len(schedules))]
        transfers = [Transfer(schedule, wires[rank], wires[rank - 1]) for rank, schedule in enumerate(schedules)]
        while any(transfer.unsent or transfer.arriving for transfer in transfers):
            for transfer in transfers:
                transfer.send()
                with suppress(BlockingIOError):
                    if transfer.arriving:
                        transfer.receive()
    return sum(transfer.wrong for transfer in transfers), [np.frombuffer(wire.carried, np.float32) for wire in wires]


def planned(collective, elements, ranks, lane=0, lanes=2):
    return [ring_schedule(collective, elements, rank, ranks, lane, lanes, SALT) for rank in range(ranks)]


@given(st.integers(1, 150), st.integers(2, 9), st.sampled_from([3, 5, 1000]))
def test_all_reduce_brings_numpys_sum_to_every_rank(chunk, ranks, most):
    inputs = [(np.arange(chunk * ranks) + SALT + rank) * 97 % PERIOD + 1 for rank in range(ranks)]
    sums = np.sum(inputs, axis=0).reshape(ranks, chunk)
    _, sent = exchange(planned("all-reduce", chunk * ranks, ranks, lanes=1), most)
    for rank, elements in enumerate(sent):
        finished = [sums[(rank + 1 - hop) % ranks] for hop in range(ranks - 1)]  # the second half of what it sends
        assert np.array_equal(elements.reshape(-1, chunk)[ranks - 1 :], finished)


@given(st.sampled_from(COLLECTIVES), st.integers(1, 300), st.sampled_from([4, 8, 12]), st.integers(0, 1))
def test_no_element_is_wrong_at_any_size(collective, elements, ranks, lane):
    assert exchange(planned(collective, elements, ranks, lane), most=50)[0] == 0


@pytest.mark.parametrize("collective", COLLECTIVES)
def test_a_chunk_may_be_larger_than_a_piece_and_than_the_sockets_take(collective):
    assert exchange(planned(collective, 1_200_001, 4))[0] == 0


def test_the_sum_of_the_largest_labs_inputs_is_exact_in_float32():
    assert pattern_of(1).values.max() * 16_384 < 2**24


def test_a_direct_all_to_all_finds_every_element_of_a_block_from_the_wrong_rank():
    def wrong(shift):  # the sockets always join each rank to the next
        return exchange([direct_schedule(400, rank, 4, shift, SALT) for rank in range(4)])[0]

    assert (wrong(1), wrong(2)) == (0, 4 * 100)


def test_every_element_of_an_all_reduce_is_checked():
    schedules = planned("all-reduce", 200_001, 4, lanes=1)
    own = schedules[0]
    schedules[0] = own._replace(  # it gives the next rank's input in place of its own
        first=[each._replace(phase=each.phase + 1) for each in own.first],
        arrivals=[each._replace(own_phase=each.own_phase and each.own_phase + 1) for each in own.arrivals],
    )
    assert exchange(schedules)[0] == 4 * 200_001


@pytest.mark.parametrize(
    ("collective", "copies"), [("all-reduce", 4), ("all-gather", 3), ("reduce-scatter", 1), ("all-to-all", 1)]
)
@pytest.mark.parametrize("element", [0, 24_999])
def test_one_bit_that_flips_on_a_wire_is_found_wherever_it_goes(collective, copies, element):
    assert exchange(planned(collective, 200_000, 4), spoilt_byte=4 * element + 2)[0] == copies


@pytest.mark.parametrize(
    ("collective", "elements"),  # of 8 ranks' 1,024: 14 or 7 chunks of 64, or blocks of 128 for 1+2+3+4/2 hops
    [("all-reduce", 896), ("all-gather", 448), ("reduce-scatter", 448), ("all-to-all", 1024)],
)
def test_a_port_sends_what_the_hand_count_says(collective, elements):
    _, sent = exchange(planned(collective, 1024, 8))
    assert {len(each) for each in sent} == {elements}
    assert port_bytes(collective, 8, 4096) == 4 * elements


@pytest.mark.parametrize("hops", [1, 5, 14])
def test_a_collective_that_is_cut_short_sends_a_chunk_for_each_hop(hops):
    wrong, sent = exchange([cut_short(schedule, hops) for schedule in planned("all-reduce", 1024, 8)])
    assert (wrong, {len(each) for each in sent}) == (0, {64 * hops})
