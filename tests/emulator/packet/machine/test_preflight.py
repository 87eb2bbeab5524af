import re

import pytest

from hbdlab import InputError, load_scenario
from hbdlab.emulator.packet.machine import load as host
from hbdlab.emulator.spec import ControllerSpec
from hbdlab.experiments.run.engines import PacketEngine


@pytest.fixture
def slowdown_on(monkeypatch):
    def prepare(frame_s, slowdown="auto", datapath="kernel", latency="0s"):
        monkeypatch.setattr(host, "frame_s", lambda: frame_s)
        monkeypatch.setattr(host, "cores", lambda: 2)
        scenario = load_scenario("failover", [f"slowdown={slowdown}", f"cluster.hop_latency={latency}"])
        return PacketEngine.prepare(scenario, ControllerSpec(), datapath).slowdown

    return prepare


def test_auto_gives_a_fast_host_100_mbit_and_a_slower_one_less_in_proportion(slowdown_on):
    assert slowdown_on(1e-8) == 64000
    assert slowdown_on(8e-5) == 4 * slowdown_on(2e-5) > 64000
    assert slowdown_on(2e-5, datapath="ovs") > slowdown_on(2e-5)


def test_auto_is_never_refused_however_slow_the_host(slowdown_on):
    assert slowdown_on(1.0) == 400e9 / 10_000


def test_the_slowdown_that_a_refusal_names_is_accepted(slowdown_on):
    with pytest.raises(InputError, match="would need an estimated") as refusal:
        slowdown_on(2e-5, 100)
    named = int(re.search(r"use (\d+)", str(refusal.value))[1])
    assert slowdown_on(2e-5, named) == named


def test_links_that_mostly_wait_for_latency_need_little_of_the_host(slowdown_on):
    with pytest.raises(InputError, match="would need an estimated"):
        slowdown_on(1e-4, 64000)
    assert slowdown_on(1e-4, 64000, latency="1s") == 64000


def test_a_host_with_dear_system_calls_is_not_refused_what_it_carries(monkeypatch):
    """Two EPYC cores with this yardstick ran the scenario at 90% of ideal."""
    monkeypatch.setattr(host, "frame_s", lambda: 8.5e-6)
    monkeypatch.setattr(host, "cores", lambda: 2)
    scenario = load_scenario({"cluster": {"nodes": 16}, "slowdown": 64000, "job": {"tp": 8}})
    assert PacketEngine.prepare(scenario, ControllerSpec(), "kernel").slowdown == 64000
