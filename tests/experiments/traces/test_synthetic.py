import numpy as np
import pytest
from numpy.random import default_rng

from hbdlab.experiments.studies.trace_summary import trace_study
from hbdlab.experiments.traces.synthetic import synthetic_trace


def test_synthetic_traces_have_the_public_traces_statistics():
    rows = [trace_study(synthetic_trace(default_rng(seed)), None).rows[0] for seed in range(12)]
    for key, public, tolerance in [
        ("faults", 584, 0),
        ("faulty_servers", 231, 0.05),
        ("mean_faulty_ratio", 0.02315, 0.05),
        ("median_faulty_ratio", 0.0175, 0.2),
        ("p99_faulty_ratio", 0.0775, 0.15),
        ("peak_faulty_ratio", 0.0875, 0.15),
    ]:
        assert np.mean([row[key] for row in rows]) == pytest.approx(public, rel=tolerance), key


@pytest.mark.parametrize(("servers", "days"), [(1, 349), (30, 10), (50, 1000)])
def test_faults_stay_inside_any_fleet_and_period(servers, days):
    trace = synthetic_trace(default_rng(1), servers, days)
    assert all(0 <= fault.start_day <= fault.end_day <= days for fault in trace.faults)
    assert len({fault.server for fault in trace.faults}) <= servers
    assert "synthetic" in trace.caveats(None)[0]
