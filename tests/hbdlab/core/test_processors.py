import os

import pytest

from hbdlab.core import processors


@pytest.mark.parametrize(
    ("quota", "cores", "jobs"),
    [(None, 4, 4), ("max 100000", 4, 4), ("800000 100000", 4, 4), ("150000 100000", 1.5, 2), ("10000 100000", 0.1, 1)],
)
def test_only_the_cores_that_this_process_may_use_count(monkeypatch, tmp_path, quota, cores, jobs):
    monkeypatch.setattr(os, "cpu_count", lambda: 64)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: {0, 1, 2, 3}, raising=False)
    monkeypatch.setattr(processors, "_QUOTA", tmp_path / "cpu.max")
    if quota:
        (tmp_path / "cpu.max").write_text(quota)
    assert (processors.cores(), processors.usual_jobs()) == (cores, jobs)


def test_where_a_process_cannot_be_bound_to_cores_all_count(monkeypatch, tmp_path):
    monkeypatch.setattr(os, "cpu_count", lambda: 64)
    monkeypatch.delattr(os, "sched_getaffinity", raising=False)
    monkeypatch.setattr(processors, "_QUOTA", tmp_path / "cpu.max")
    assert processors.usual_jobs() == 64
