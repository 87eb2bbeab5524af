"""What the packet engine refuses of a model's job, and how it paces one. No lab is built."""

import re
from dataclasses import replace

import pytest

import hbdlab
from hbdlab import InputError, load_scenario
from hbdlab.core.units import parse_time
from hbdlab.emulator.packet.machine import load, room
from hbdlab.emulator.packet.machine.pace import choose_slowdown
from hbdlab.emulator.spec import ControllerSpec
from hbdlab.emulator.workloads.training.workload import Training
from hbdlab.experiments.run.engines import PacketEngine
from hbdlab.experiments.run.model_on_packets import long_step_notes
from hbdlab.experiments.run.standing_lab import left_out, prepare_live
from hbdlab.experiments.scenario import to_spec

EIGHT_B = {"cluster": {"nodes": 8}, "job": {"model": "llama-3.1-8b", "tp": 8, "pp": 2, "global_batch": 32}}
TINY = {"cluster": {"nodes": 4}, "job": {"model": "tiny", "tp": 4, "pp": 2}}


@pytest.fixture(autouse=True)
def host(monkeypatch):
    monkeypatch.setattr(load, "frame_s", lambda: 2e-6)
    monkeypatch.setattr(load, "cores", lambda: 2)
    monkeypatch.setattr(room, "memory_available", lambda: 1 << 40)


def prepare(document, *settings, largest=0):
    return PacketEngine.prepare(load_scenario(document, settings), ControllerSpec(), "kernel", largest=largest)


def refusal(document, *settings):
    with pytest.raises(InputError, match=r"job\.model: .* is too large for the packet engine.*--engine flow") as caught:
        prepare(document, *settings)
    return str(caught.value)


@pytest.mark.parametrize("settings", [(), ("slowdown=1",), ("slowdown=1000000",), ("job.interleave=4",)])
def test_the_time_that_a_refusal_names_is_near_that_of_a_simulated_step(settings):
    slowdown, time = re.search(r"slowdown ([\d,]+).* about ([\d.,]+ \w+)", refusal(EIGHT_B, *settings)).groups()
    flows = hbdlab.run(EIGHT_B, engine="flow", settings=[*settings, f"slowdown={slowdown.replace(',', '')}"])
    assert parse_time(time.replace(",", "")) == pytest.approx(flows["step_s"], rel=0.25)


def test_the_largest_model_is_refused_with_its_time_and_memory_and_its_graph_is_never_made(monkeypatch):
    made, usual = [], Training.workload
    monkeypatch.setattr(Training, "workload", lambda self, *given: made.append(self) or usual(self, *given))
    job = {"model": "llama-3.1-405b", "tp": 8, "pp": 16, "dp": 128, "global_batch": 16384}
    message = refusal({"cluster": {"nodes": 4096}, "job": job})
    assert re.search(r"a step would take about [\d,]+ days.* 10 steps .* need [\d.]+.iB where 1TiB are free", message)
    assert max(each.plan.micro_batches(each.model) for each in made) == 16  # of 128


def test_memory_alone_refuses_a_model_too(monkeypatch):
    monkeypatch.setattr(room, "memory_available", lambda: 8 << 20)
    assert "where 8MiB are free" in refusal(TINY)
    assert "the limit" not in refusal(TINY)


def test_auto_does_not_stretch_a_step_for_messages_that_no_link_can_pace():
    """tiny's are 64 KiB. With 16 times the tokens, a GPU gets auto's usual 100 Mbit/s."""
    small, large = prepare(TINY), prepare(TINY, "job.sequence=2048")
    assert large.spec.hbd_bps == pytest.approx(100e6)
    assert 1000 < small.slowdown < large.slowdown / 4
    assert prepare(TINY, "slowdown=10 or more").slowdown == small.slowdown
    with pytest.raises(InputError, match=f"use {small.slowdown}, or auto"):
        prepare(TINY, "slowdown=10")


def test_a_long_step_is_announced():
    slow, example = prepare(TINY, "job.sequence=2048"), prepare("tiny-model")
    [note] = long_step_notes(slow.scenario, slow.spec)
    assert note.message.startswith("a step will take about")
    assert long_step_notes(example.scenario, example.spec) == []


def test_tp_inside_a_node_needs_a_switch():
    with pytest.raises(InputError, match=r"job\.tp: .* TP-2 cannot run; use tp: 4, a switched fabric"):
        prepare(TINY, "job.tp=2")
    assert prepare(TINY, "job.tp=2", "cluster.fabric=dgx").slowdown > 1
    with pytest.raises(InputError, match="--sizes: it times groups of whole nodes"):
        prepare(TINY, "job.tp=2", "cluster.fabric=dgx", largest=1 << 20)


@pytest.mark.parametrize("plan", [{"pp": 4}, {"cp": 4}, {"dp": 4, "ep": 4}])
def test_auto_makes_room_for_each_kind_though_there_is_no_tp(plan):
    """With a DCN that is 16 times as fast as the HBD, auto's first try would give a GPU 1.6 Gbit/s of it."""
    job = {"model": "tiny-moe", "tp": 1, "dp": 1, "sequence": 4096} | plan
    cluster = {"nodes": 4, "fabric": "fat-tree", "hbd_rate": "100Gbps", "dcn_rate": "1.6Tbps"}
    spec = to_spec(load_scenario({"cluster": cluster, "job": job | {"dp": 4 * job["dp"], "global_batch": 16}}), 1)
    kind = {"pp", "cp", "ep"}.intersection(plan)
    chains = [chain._replace(parts=only(kind, chain.parts)) for chain in spec.job.workload.chains]
    spec = replace(spec, job=replace(spec.job, workload=replace(spec.job.workload, chains=tuple(chains))))
    assert spec.dcn_bps / choose_slowdown(spec, "kernel") <= 400e6


def only(kinds, parts):
    return tuple(part for part in parts if getattr(part, "role", None) in kinds)


def test_the_shell_takes_a_model_of_any_size_as_its_groups_alone():
    scenario = load_scenario(EIGHT_B)
    assert prepare_live(scenario, "kernel", None, "os-ken", None).spec.job.demand == scenario.demand()
    assert left_out(scenario) == ["job.model"]
