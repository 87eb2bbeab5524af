import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hbdlab.controllers.repair import repair
from hbdlab.topologies.cluster import Cluster, Demand
from hbdlab.topologies.damage import Damage
from hbdlab.topologies.dcn.fattree import FatTree
from hbdlab.topologies.hbd.khop import KHopRing

from ..brute import Search, jobs
from ..world import World, fault, faults

LOOPBACK = {11: 12, 12: 11, 21: 22, 22: 21}


def world_of(nodes, size, groups, k=2, lit=None):
    return World(Cluster(KHopRing.standard(nodes, k), FatTree(nodes)), Demand(4 * size, groups, 1, "packed"), lit)


def unusable(world):
    """By the rules: what cannot run ranks, and what has no lit fibre."""
    ring, down = world.cluster.ring, world.health.down_ports(world.cluster)
    unlit = {
        node
        for node in range(ring.nodes)
        if (lanes := [port for port in ring.ports(node) if port % 10 > 2])
        and all((node, port) in down for port in lanes)
    }
    return Damage(world.health.dead | world.health.drained | unlit, world.health.cut)


def assert_full(world):
    search = Search(world.cluster.ring, world.demand.tp // 4, unusable(world))
    assert search.legal(world.groups)
    assert min(search.capacity(), world.demand.groups) <= len(world.groups) <= world.demand.groups
    assert {node for node, circuits in world.lit.items() if circuits} == set().union(*world.groups)


def test_a_group_is_lit_as_the_wiring_rules_say():
    assert world_of(8, 2, 1).lit == {
        0: {11: 12, 12: 11, 21: 23, 23: 21, 22: 24, 24: 22},
        1: {11: 13, 13: 11, 12: 14, 14: 12, 21: 22, 22: 21},
    }


@given(jobs(12), st.data())
def test_a_burst_ends_at_capacity_with_the_same_groups_whatever_the_order_of_its_events(job, data):
    world = World(*job)
    for burst in data.draw(st.lists(st.lists(faults(job[0].ring), min_size=1, max_size=3), min_size=1, max_size=4)):
        running, world.now = world.groups, world.now + 5
        events = world.strike(*(choose(world.health) for choose in burst))
        repeats = [event for event in events[::3] if event[0] == "port"]
        world.hear(*data.draw(st.permutations(events + repeats)))
        assert_full(world)
        assert world.groups == repair(*job, running, unusable(world))


@given(jobs(12), st.data())
def test_one_fault_gives_the_same_groups_however_late_its_events(job, data):
    world = World(*job)
    for choose in data.draw(st.lists(faults(job[0].ring, ("fail", "cut")), min_size=1, max_size=3)):
        running, world.now = world.groups, world.now + 5
        world.hear(*data.draw(st.permutations(world.strike(choose(world.health)))), gap_s=0.04)
        assert_full(world)
        assert len(set(running) & set(world.groups)) == len(set(running) & set(repair(*job, running, unusable(world))))


@settings(max_examples=60)
@given(jobs(12), st.data())
def test_lost_channels_and_restarts_leave_nothing_behind(job, data):
    world = World(*job)
    kinds = ("fail", "repair", "cut", "mend", "disconnect", "disconnect", "reconnect")
    for choose in data.draw(st.lists(st.none() | faults(job[0].ring, kinds), max_size=10)):
        world.suffer(choose(world.health)) if choose else world.restart()
    world.suffer(fault("reconnect", *world.health.disconnected))
    world.wait(5)
    assert_full(world)


@given(jobs(12), st.data())
def test_a_restart_rewires_nothing(job, data):
    world = World(*job)
    for choose in data.draw(st.lists(faults(job[0].ring), max_size=5)):
        world.suffer(choose(world.health))
    world.rewired.clear()
    world.restart()
    assert not world.rewired


def test_a_death_that_first_looks_like_a_cut_moves_no_healthy_group_even_for_a_moment():
    world = world_of(9, 3, 3, k=1)
    world.rewired.clear()
    events = world.strike(fault("fail", 1))
    world.now += 5
    world.hear(*reversed(events))
    assert world.groups == [(3, 4, 5), (6, 7, 8)]
    assert set(world.rewired) == {0, 2}


def test_a_cut_that_one_end_has_yet_to_report_is_repaired_all_the_same():
    world = world_of(9, 3, 3, k=1)
    world.now += 5
    world.hear(*[event for event in world.strike(fault("cut", 0, 1)) if event[1] == 0])
    assert world.groups == [(1, 2, 3), (4, 5, 6), (7, 8, 0)]


def test_a_fault_in_the_middle_of_a_repair_is_repaired_too():
    world = world_of(8, 3, 1)
    world.now += 5
    first = world.strike(fault("fail", 1))
    world.hear(*first[:2])
    (group,) = world.groups
    (spare,) = set(group) - {0, 2}
    world.hear(*(event for event in first[2:] if event[1] != spare), *world.strike(fault("fail", spare)))
    assert len(world.groups) == 1
    assert_full(world)


def test_a_lost_channel_is_not_a_death():
    world = world_of(8, 3, 2)
    world.rewired.clear()
    world.suffer(fault("disconnect", 1))
    world.suffer(fault("reconnect", 1))
    assert not world.rewired


def test_a_spare_without_a_channel_is_not_taken():
    world = world_of(8, 3, 2)
    world.suffer(fault("disconnect", 6))
    world.suffer(fault("fail", 4))
    assert world.groups == [(0, 1, 2), (3, 5, 7)]


def test_a_restarted_controller_repairs_what_broke_while_it_was_away():
    world = world_of(8, 3, 2)
    world.strike(fault("fail", 4))
    world.rewired.clear()
    world.restart()
    assert world.groups == [(0, 1, 2), (3, 5, 6)]
    assert set(world.rewired) == {3, 5, 6}


@pytest.mark.parametrize("late", [[1], [1, 2], [0, 1, 2], [2, 3]])
def test_a_restarted_controller_waits_for_switches_that_redial_a_second_later(late):
    world = world_of(12, 3, 2)
    world.rewired.clear()
    world.restart(late)
    world.wait(1.1)
    world.hear(*(("connect", node) for node in late))
    world.wait(5)
    assert not world.rewired


def test_a_wrong_guess_about_switches_that_were_away_moves_nobody():
    world = world_of(8, 3, 1)
    world.suffer(fault("cut", 1, 2), fault("fail", 6, 7))
    assert world.groups == [(0, 1, 3)]
    world.rewired.clear()
    world.restart(late=[1, 2, 3])
    world.wait(3)
    world.hear(("connect", 3), ("connect", 2), ("connect", 1), gap_s=0.1)
    assert not world.rewired


def test_a_restarted_controller_keeps_crossed_lanes_and_clears_what_is_wrong():
    crossed = {11: 12, 12: 11, 21: 24, 24: 21, 22: 23, 23: 22}
    straight = {11: 13, 13: 11, 12: 14, 14: 12, 21: 22, 22: 21}
    world = world_of(8, 2, 1, lit={4: crossed, 5: straight, 1: LOOPBACK, 7: {11: 13}})
    assert world.lit == {4: crossed, 5: straight, 1: {}, 7: {}}
