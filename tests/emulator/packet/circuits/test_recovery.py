from dataclasses import astuple

import pytest

from hbdlab.emulator.packet.circuits.recovery import Recoveries
from hbdlab.emulator.packet.circuits.rings import LiveRing
from hbdlab.topologies.faults import Fault
from hbdlab.topologies.hbd.tracing import GpuRing


def ring(lit_at=0.0):
    return LiveRing(GpuRing((), (0, 1)), set(), lit_at)


@pytest.fixture
def broken():
    """Two groups ran, and at time 100 one broke."""
    reports, kept = [], ring()
    recoveries = Recoveries(reports.append, lag_s=2)
    recoveries.injected(Fault(0, "fail", (1,)), 100, [ring(), kept], [kept])
    return recoveries, kept, reports


def test_times_count_from_the_injection_and_a_provisional_ring_does_not_count(broken):
    recoveries, kept, reports = broken
    provisional, final = ring(100.003), ring(100.006)
    recoveries.told(99.9)
    recoveries.told(100.001)
    recoveries.switched(100.002, 100.0025)
    recoveries.rings_changed([], [provisional])
    recoveries.switched(100.004, 100.005)
    recoveries.rings_changed([provisional], [final])
    recoveries.review(101, [kept, final], lambda: 2, job_running=True)
    assert not reports  # the job has not run on it yet
    final.resumed_at = 101.5
    recoveries.review(102, [kept, final], lambda: 2, job_running=True)
    assert [astuple(report) for report in reports] == [(100, "fail n1", 1, 5, 6, 1500, 1, 3)]


def test_a_controller_that_darkens_first_and_plans_slowly_is_waited_for(broken):
    recoveries, kept, reports = broken
    recoveries.switched(100.001, 100.002)
    recoveries.review(106.5, [kept], lambda: 2, job_running=False)
    recoveries.rings_changed([], [late := ring(106.6)])
    recoveries.review(107, [kept, late], lambda: 2, job_running=False)
    assert [report.outage_ms for report in reports] == [6600]


@pytest.mark.parametrize(("capacity", "given_up_at"), [(1, 100.6), (2, 107.1)])
def test_a_group_that_does_not_come_back_has_no_outage(broken, capacity, given_up_at):
    recoveries, kept, reports = broken
    recoveries.switched(100.001, 100.002)
    recoveries.review(given_up_at, [kept], lambda: capacity, job_running=False)
    assert [(report.rewire_ms, report.outage_ms, report.resume_ms) for report in reports] == [(2, None, None)]
