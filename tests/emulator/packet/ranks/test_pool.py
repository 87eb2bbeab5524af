"""Ranks that share a process must die and hang as if each had its own."""

import asyncio
import pickle
import socket
import sys

import cloudpickle
import pytest

from hbdlab.emulator.packet.ranks.orders import Lane
from hbdlab.emulator.packet.ranks.pool import Ranks
from hbdlab.emulator.packet.sandbox.children import LARGEST_MESSAGE, Channel, socket_pair
from hbdlab.emulator.packet.sandbox.launch import run_sandboxed
from hbdlab.emulator.packet.sandbox.namespaces import create_network
from hbdlab.emulator.packet.sandbox.outbox import Outbox
from hbdlab.emulator.packet.sandbox.tools import run_tool
from hbdlab.emulator.workloads.graph import Collective

PORT = 5001
cloudpickle.register_pickle_by_value(sys.modules[__name__])  # a sandbox cannot import the tests


def in_two_pairs(work):
    """``work(ranks, all_reduce)`` on two rings of two GPUs, which one worker serves."""

    async def serve(ranks):
        async def all_reduce(node, epoch=0, size=4096, seconds=60):
            ring = {
                (node, gpu): (Lane(gpu, "hbd0", f"10.0.0.{2 - gpu}", "hbd0", f"10.0.0.{2 - gpu}"),) for gpu in (0, 1)
            }
            run = ranks.run(ring, Collective("tp", "tp", "all-reduce", size), PORT, epoch, lambda _: None)
            await until(lambda: run.done or run.failure, seconds)
            return run

        await ranks.start_all()
        return await work(ranks, all_reduce)

    def main(_):
        ranks = Ranks([[(node, gpu) for node in (0, 1) for gpu in (0, 1)]], print)
        for node in (0, 1):
            one, other = f"n{node}g0", f"n{node}g1"
            create_network(one, {})
            create_network(other, {})
            run_tool(one, ["ip"], [f"link add hbd0 index 5 type veth peer name hbd0 index 6 netns {other}"])
            for host, address in ((one, "10.0.0.1/24"), (other, "10.0.0.2/24")):
                run_tool(host, ["ip"], [f"address add {address} dev hbd0", "link set hbd0 up"])
        return asyncio.run(serve(ranks))

    return run_sandboxed(main)


async def until(condition, seconds=60):
    for _ in range(round(seconds / 0.01)):
        if condition():
            return
        await asyncio.sleep(0.01)


def sockets(host):
    return sorted(line.split()[0] for line in run_tool(host, ["ss", "-Hatn"]).splitlines())


@pytest.mark.packets
@pytest.mark.any_pace
def test_a_killed_rank_resets_its_connections_and_a_new_one_takes_its_port():
    async def work(ranks, all_reduce):
        await all_reduce(0)
        before = sockets("n0g1")
        ranks.kill([(0, 1)])
        broken = await all_reduce(0)
        left = sockets("n0g1")
        await ranks.start([(0, 1)])
        again = await all_reduce(0, epoch=1)
        return before, left, broken.failure, again.done, again.wrong

    before, left, failure, done, wrong = in_two_pairs(work)
    assert (before, left) == (["ESTAB", "ESTAB", "LISTEN"], [])
    assert failure == "n0g0: Connection reset by peer"
    assert (done, wrong) == (True, 0)


@pytest.mark.packets
@pytest.mark.any_pace
def test_a_frozen_rank_keeps_its_sockets_holds_up_only_its_own_ring_and_goes_on_where_it_stood():
    async def work(ranks, all_reduce):
        await all_reduce(0)
        held = await all_reduce(0, size=64 << 20, seconds=0)
        await asyncio.sleep(0)  # its order goes first, so that it freezes with the collective begun
        ranks.freeze([(0, 1)])
        other = await all_reduce(1, size=128 << 20)
        meanwhile = other.done, held.done, held.failure, sockets("n0g1")
        ranks.freeze([])
        await until(lambda: held.done)
        return meanwhile, held.done, held.wrong

    assert in_two_pairs(work) == ((True, False, "", ["ESTAB", "ESTAB", "LISTEN"]), True, 0)


def test_an_outbox_never_waits_for_its_reader_and_loses_nothing():
    ours, theirs = socket_pair()
    items, received = [str(number) * 1000 for number in range(2000)], []
    with ours, theirs:
        outbox = Outbox(ours)
        outbox.unsent += items
        assert not outbox.flush()
        while len(received) < len(items):
            received += pickle.loads(theirs.recv(LARGEST_MESSAGE, socket.MSG_DONTWAIT))
            outbox.flush()
    assert received == items


def test_the_loop_delivers_the_rest_of_an_outbox_as_its_reader_makes_room():
    items, received = [str(number) * 1000 for number in range(2000)], []

    async def exchange(ours, theirs):
        outbox = Outbox(ours)
        outbox.unsent += items
        outbox.deliver()
        assert outbox.unsent
        Channel(theirs, received.extend, lambda: None)
        await until(lambda: len(received) == len(items))

    ours, theirs = socket_pair()
    with ours, theirs:
        asyncio.run(exchange(ours, theirs))
    assert received == items
