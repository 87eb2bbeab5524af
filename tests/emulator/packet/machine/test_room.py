"""Which worker serves each rank, and what memory a lab is expected to take."""

import pytest

import hbdlab
from hbdlab.emulator.packet.machine import room
from hbdlab.experiments.scenario import to_spec


def spec(nodes, fabric="khop", **job):
    return to_spec(hbdlab.load_scenario({"cluster": {"nodes": nodes, "fabric": fabric}, "job": job}), 64000)


def workers(monkeypatch, cores, files, lab):
    monkeypatch.setattr(room, "cores", lambda: cores)
    monkeypatch.setattr(room, "open_files_allowed", lambda: files)
    served = room.gpus_by_worker(lab)
    assert sorted(gpu for gpus in served for gpu in gpus) == lab.cluster.hbd.gpus()
    return served


@pytest.mark.parametrize(("cores", "expected"), [(1, 1), (1.5, 2), (4, 4), (512, 256)])
def test_a_small_job_in_a_large_lab_is_spread_over_a_worker_for_each_processor(monkeypatch, cores, expected):
    served = workers(monkeypatch, cores, 1 << 16, spec(64, tp=16, groups=1))
    assert len(served) == expected
    assert sum(any(node < 4 for node, _ in gpus) for gpus in served) == min(expected, 16)


def test_no_worker_has_more_sockets_than_it_may_open(monkeypatch):
    """A GPU of a direct all-to-all among 128 has 127 connections each way."""
    served = workers(monkeypatch, 2, 4096, spec(32, "big-switch", tp=128, collective="all-to-all"))
    assert 2 * 127 * max(map(len, served)) < 4096


def test_a_ring_holds_one_message_in_all_and_not_one_for_each_rank():
    small, large = (room.memory_needed(spec(8, tp=16, tp_bytes=size)) for size in ("1GiB", "2GiB"))
    assert large - small == 2 << 30  # two rings
