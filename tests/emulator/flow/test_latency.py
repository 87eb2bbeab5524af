import pytest

from hbdlab import load_scenario, run
from hbdlab.emulator.flow.latency import latency_warnings
from hbdlab.experiments.examples import examples
from hbdlab.experiments.scenario import to_spec

SCENARIO = {"cluster": {"nodes": 16}, "job": {"tp": 32, "tp_bytes": "1GiB"}}


def warnings(*settings, **options):
    result = run(SCENARIO, engine="flow", settings=settings, **options)
    assert result["valid"]
    return result["warnings"]


def test_a_tiny_collective_warns_once_and_names_the_key():
    # 62 hops of 0.5 us, against 2.48 ns of sending.
    (warning,) = warnings("job.tp_bytes=1KiB", "job.dp=2", "job.dp_bytes=1KiB")
    assert "TP's all-reduce of 1KiB would take 12,501 times as long; add --set cluster.hop_latency=" in warning


@pytest.mark.parametrize(("size", "warns"), [("1420kB", True), ("1424kB", False)])
def test_the_line_is_at_ten_times(size, warns):
    """A block of S / 32 bytes needs a ninth of 0.5 us at 800 GB/s when S is 1,422 kB."""
    assert bool(warnings(f"job.tp_bytes={size}")) == warns


def test_dp_counts_only_if_it_runs():
    assert warnings("job.dp_bytes=1KiB") == []
    assert "DP's all-reduce of 1KiB" in warnings("job.dp_bytes=1KiB", "job.dp=2")[0]


def test_the_smallest_of_the_sizes_counts():
    (warning,) = warnings(sizes="4KiB:64KiB")
    assert "of 4KiB" in warning


@pytest.mark.parametrize("cure", ["cluster.hop_latency=1ns", "slowdown=64000"])
def test_a_latency_or_slowed_links_need_no_warning(cure):
    assert warnings("job.tp_bytes=1KiB", cure) == []


@pytest.mark.parametrize("name", examples())
def test_no_bundled_example_warns(name):
    scenario = load_scenario(name, ["trace=null", "random_faults=null"])
    assert latency_warnings(to_spec(scenario, 1 if scenario.slowdown == "auto" else scenario.slowdown), []) == []
