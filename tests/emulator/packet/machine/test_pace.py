"""A slowdown that may rise: ``64000 or more``, as the examples have it."""

import pytest

import hbdlab
from hbdlab.emulator.packet.machine import load as host
from hbdlab.emulator.spec import ControllerSpec
from hbdlab.experiments.run.engines import PacketEngine


def prepared(monkeypatch, frame_s, scenario, *settings):
    monkeypatch.setattr(host, "frame_s", lambda: frame_s)
    monkeypatch.setattr(host, "cores", lambda: 2)
    return PacketEngine.prepare(hbdlab.load_scenario(scenario, settings), ControllerSpec(), "kernel")


@pytest.mark.parametrize("example", ["failover", "dead-tor", "cross-tor", "baselines", "rolling-nics", "data-loading"])
def test_an_example_keeps_its_number_on_a_fast_host_and_says_that_it_rose_on_an_emulated_one(monkeypatch, example):
    written = hbdlab.load_scenario(example).slowdown
    fast, emulated = (prepared(monkeypatch, frame_s, example) for frame_s in (2e-6, 2e-4))
    assert (fast.slowdown, fast.warnings(())) == (written, [])
    assert emulated.slowdown >= 4 * written
    [warning] = emulated.warnings(())
    assert f"cannot carry {written}, so the run took {emulated.slowdown}," in warning


def test_a_plain_number_never_rises(monkeypatch):
    assert prepared(monkeypatch, 2e-5, "failover", "slowdown=64000").rehearsals_left == 0
    with pytest.raises(hbdlab.InputError, match="would need an estimated"):
        prepared(monkeypatch, 2e-4, "failover", "slowdown=64000")


def test_no_rehearsal_slows_a_link_below_the_limit(monkeypatch):
    assert prepared(monkeypatch, 2e-6, "failover").slower(1 << 20).spec.dcn_bps == 10_000


@pytest.mark.parametrize("written", ["64000 or more", " 64000  OR MORE", "6.4e4 or more"])
def test_elsewhere_it_is_the_number(written):
    scenario = hbdlab.load_scenario("failover", [f"slowdown={written}"])
    assert (scenario.slowdown, scenario.document()["slowdown"]) == (64000, "64000 or more")
    used = hbdlab.run(scenario, engine="flow")["scenario"]["slowdown"]
    assert (used, type(used)) == (64000, int)


@pytest.mark.parametrize(
    ("written", "cure"),
    [("2.5 or more", "use 2 or more"), ("0 or more", "use 1 or more"), ("auto or more", "like 64000")],
)
def test_what_cannot_be_a_least_slowdown_is_refused(written, cure):
    with pytest.raises(hbdlab.InputError, match=f"slowdown: .*{cure}"):
        hbdlab.load_scenario("failover", [f"slowdown={written}"])


@pytest.mark.packets
@pytest.mark.any_pace
def test_a_rehearsal_finds_what_the_estimate_missed_and_only_the_last_lab_is_logged(monkeypatch):
    """No host gives eight GPUs 64 Gbit/s each."""
    monkeypatch.setattr(host, "processor_share", lambda spec, datapath: 0.5)
    scenario = {"cluster": {"nodes": 2}, "slowdown": "100 or more", "job": {"tp": 8, "steps": 2, "tp_bytes": "2MiB"}}
    events = []
    result = hbdlab.run(scenario, watch=events.append)
    slowdown = result["scenario"]["slowdown"]
    assert slowdown >= 800
    assert result["tp"]["ideal_bps"] == 6.4e12 / slowdown
    assert any(f"cannot carry 100, so the run took {slowdown}," in warning for warning in result["warnings"])
    kinds = [event["event"] for event in events]
    assert (kinds[:3], kinds.count("started"), kinds.count("rings")) == (["launched", "note", "launched"], 1, 1)


@pytest.mark.packets
def test_a_rehearsal_of_a_long_collective_stops_after_its_first_hops_and_is_in_time(monkeypatch):
    """A port sends 14 chunks of 32 KiB at 1 Mbit/s, which takes 3.7 s. Two of them are enough."""
    monkeypatch.setattr(host, "processor_share", lambda spec, datapath: 0.5)
    job = {"tp": 8, "steps": 1, "tp_bytes": "512KiB"}
    result = hbdlab.run({"cluster": {"nodes": 2}, "slowdown": "3200000 or more", "job": job})
    assert (result["scenario"]["slowdown"], result["valid"]) == (3_200_000, True)
    assert result["tp"]["bytes"] == pytest.approx(16 * 14 * (32 << 10), rel=0.03)  # nothing is left over
