import pytest

import hbdlab
from hbdlab.emulator.packet.network.devices import DCN_DEVICE, Endpoint
from hbdlab.emulator.packet.ranks.lanes import routed_lanes


@pytest.mark.parametrize(("fabric", "across"), [("dgx", 16), ("fat-tree", 23)])
def test_in_each_turn_of_an_all_to_all_every_dcn_port_is_sent_one_block(fabric, across):
    scenario = {"cluster": {"nodes": 6, "fabric": fabric}, "job": {"tp": 24}}
    hbd = hbdlab.load_scenario(scenario).hardware().hbd
    lanes = routed_lanes(hbd, tuple(range(6)), "all-to-all", lambda *gpu: Endpoint(DCN_DEVICE, str(gpu)))
    assert all(sorted(lane.shift for lane in own) == list(range(1, 24)) for own in lanes.values())
    queues = [[lane.next_address for lane in own if lane.send_device == DCN_DEVICE] for own in lanes.values()]
    assert [len(set(turn)) for turn in zip(*queues, strict=True)] == [24] * across
