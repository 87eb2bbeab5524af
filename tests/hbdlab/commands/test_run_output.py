import re

import pytest

from hbdlab.commands.run_output import print_result
from hbdlab.experiments.run.runner import Run, RunOptions
from hbdlab.experiments.scenario import load_scenario


@pytest.fixture
def summary(capsys):
    def run(*settings, sizes=None):
        scenario = load_scenario("failover", settings)
        result = Run(scenario, RunOptions("flow", sizes=sizes)).execute(None)
        print_result(result, scenario)
        return result, capsys.readouterr().out

    return run


def row(text, name):
    return next(line.split() for line in text.splitlines() if line.startswith(f"{name} ") and "float" in line)


@pytest.mark.parametrize(
    ("collective", "size", "count"),
    [
        ("all-reduce", "768KiB", 196_608),
        ("all-gather", "768KiB", 16_384),
        ("reduce-scatter", "768KiB", 16_384),
        ("all-to-all", "768KiB", 16_384),
        ("all-gather", "2MiB", 43_688),  # a twelfth is 43,690.67 floats, and nccl-tests rounds down to 16 bytes
    ],
)
def test_count_is_that_of_nccl_tests(summary, collective, size, count):
    result, text = summary(f"job.collective={collective}", f"job.tp_bytes={size}", sizes=size)
    assert row(text, "TP")[2] == str(count)
    assert row(text, "DP")[2] == "32768"
    assert [each.count for each in result.sizes] == [count]


def test_a_large_run_of_a_year_fits_a_screen_and_has_no_long_numbers(summary):
    job = "job={tp: 128, groups: 14, dp: 2, steps: 3000000, compute: 10s, tp_bytes: 64GiB, dp_bytes: 4GiB}"
    faults = "random_faults={count: 30, over: 300d, repair_after: 20d}"
    _, text = summary("cluster.nodes=448", "slowdown=1", job, "faults=[]", faults)
    lines = text.strip().splitlines()
    assert lines[0].startswith("Goodput")
    assert len(lines) <= 45
    assert max(map(len, lines)) <= 120
    assert re.search(r"sent [\d.]+EiB of DP", text)
    assert re.search(r"steps in 3\d\d days", text)
    assert not re.search(r"\d,\d{3},\d{3}\.|\de[-+]\d", text)


def test_a_slow_link_does_not_read_as_no_bandwidth(summary):
    _, text = summary("slowdown=64000000", "faults=[]")
    assert row(text, "DP")[7] == "0.00078"  # 400 Gbit/s over the slowdown, in MB/s
    assert "Rings before and after" in text


def test_a_fault_of_many_nodes_is_not_cut_within_a_name(summary):
    _, text = summary("cluster.nodes=32", "faults=[{at: 1s, fail: [n0, n10, n11, n12, n13, n14, n15]}]")
    assert "fail n0,n10,n11 and 4 more" in text
