import numpy as np
import pytest

from hbdlab.core.errors import InputError
from hbdlab.experiments.sweep.grid import make_points, read_axes

SCENARIO = {"cluster": {"nodes": 12}, "job": {"tp": 8}, "faults": [{"at": "1s", "fail": "n1"}]}


@pytest.mark.parametrize(
    ("typed", "values"),
    [
        ("k=1, 2 ,3", ["1", "2", "3"]),
        ("k=1..3,8", ["1", "2", "3", "8"]),
        ("k=[[-1],[1]],[[-1, -4], [1, 4]]", ["[[-1],[1]]", "[[-1, -4], [1, 4]]"]),
        ("k={count: 1, over: 2s},null", ["{count: 1, over: 2s}", "null"]),
        ("k='a, b.csv',c=d.csv", ["'a, b.csv'", "c=d.csv"]),
    ],
)
def test_values_are_split_at_the_commas_outside_brackets_and_quotes(typed, values):
    assert read_axes([typed]) == {"k": values}


def test_python_values_may_be_ranges_arrays_lists_or_text():
    vary = {"a": range(2), "b": np.array([4, 8]), "c": [[[-1], [1]], None], "d": "1s,2s", "e": 3}
    expected = {"a": ["0", "1"], "b": ["4", "8"], "c": ["[[-1], [1]]", "null"], "d": ["1s", "2s"], "e": ["3"]}
    assert read_axes(vary) == expected


def test_points_are_every_combination_with_quantities_as_plain_numbers():
    axes = read_axes(["job.tp_bytes=1KiB,1MB", "faults[0].at=5ms,1min", "cluster.dcn_rate=50GB/s"])
    points = make_points(SCENARIO, axes, [], "flow", 1)
    assert [tuple(point.values.values()) for point in points] == [
        (size, time, 400e9) for size in (1024, 10**6) for time in (0.005, 60)
    ]


@pytest.mark.parametrize(
    ("vary", "options", "message"),
    [
        (["cluster.k"], {}, "no key with values"),
        (["cluster.k=1,,2"], {}, "a value is empty"),
        (["cluster.k=2,2"], {}, "2 is listed twice"),
        (["cluster.k=1", "cluster.k=2"], {}, "varied twice"),
        (["cluster.nodes=1,024,2,048"], {}, "no thousands separators"),
        (["cluster.k=4..1"], {}, "must rise"),
        (["cluster.bundles=[[1],[-1]"], {}, "brackets do not match"),
        (["cluster.node=8,12"], {}, "cluster.node: unknown key; did you mean nodes"),
        (["engine=flow,packets"], {}, "did you mean packet"),
        (["seed=1..200", "job.steps=1..200"], {}, "40,000 runs are above the limit of 20,000"),
        (["seed=1,2"], {"repeats": 2}, "vary seed or repeat"),
        (["seed=1,2"], {"repeats": 0}, "use 1 or more"),
        (["seed=1,2"], {"settings": ["seed=3"]}, "also varied"),
        ([], {}, "nothing to sweep"),
    ],
)
def test_a_sweep_that_makes_no_sense_is_refused_with_the_cause(vary, options, message):
    with pytest.raises(InputError, match=message):
        make_points(SCENARIO, read_axes(vary), **{"settings": [], "engine": "flow", "repeats": 1} | options)
