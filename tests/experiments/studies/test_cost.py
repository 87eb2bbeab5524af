import pytest

from hbdlab.core.errors import InputError
from hbdlab.experiments.studies.cost import cost_study

HEADER = "architecture,gpus,gbyte_s,part,count,usd,watts\n"


def rows(**options):
    return {row["architecture"]: row for row in cost_study(**{"nodes": 144, "samples": 4} | options).rows}


@pytest.fixture
def parts(tmp_path):
    def write(text):
        (tmp_path / "parts.csv").write_text(HEADER + text)
        return tmp_path / "parts.csv"

    return write


def test_the_bundled_parts_give_the_published_cost_ratios_and_71_percent_of_the_power():
    found = rows()
    assert found["khop-2"]["usd_per_gpu"] == pytest.approx((16 * 600 + 4 * 199.6 + 16 * 6.8) / 4)
    for key, rival, ratio in [("usd", "nvl-72", 0.31), ("usd", "tpuv4", 0.63), ("watts", "nvl-72", 0.71)]:
        ours, theirs = (found[name][f"{key}_per_gbyte_s"] for name in ("khop-2", rival))
        assert round(ours / theirs, 2) == ratio


def test_wasted_gpus_are_priced():
    row = rows(fault_ratios=[0], tp=16, gpu_usd=9000)["nvl-36"]
    assert row["total_usd_per_gpu"] == pytest.approx(row["usd_per_gpu"] + 9000 / 9)


def test_k3_is_dearer_just_below_its_break_even_and_cheaper_just_above():
    options = {"architectures": ["khop-2", "khop-3"], "samples": 400}
    point = rows(**options)["khop-3"]["break_even_fault_ratio"]
    totals = cost_study(**options, nodes=144, fault_ratios=[point - 0.03, point + 0.03], seed=1).rows
    k2_below, k3_below, k2_above, k3_above = (row["total_usd_per_gpu"] for row in totals)
    assert k2_below < k3_below
    assert k2_above > k3_above


def test_a_design_that_is_cheaper_only_without_faults_says_where_that_ends():
    row = rows(samples=100)["tpuv4"]
    assert row["break_even_fault_ratio"] == 0 < row["pays_until_fault_ratio"] < 0.01


def test_a_parts_file_replaces_and_adds_architectures_and_its_totals_are_not_parts(parts):
    text = "KHOP-2,4,800,a,2,100,1\n,,,b,1,200,\n,,,Total,3,300,1\nmesh,2,100,c,1,50,4\nTotal,6,900,,4,350,5"
    found = rows(parts=parts(text))
    assert (found["khop-2"]["usd_per_gpu"], found["khop-2"]["watts_per_gpu"]) == (100, 0.5)
    assert (found["mesh"]["usd_per_gbyte_s"], found["mesh"]["waste_ratio"]) == (0.25, None)
    assert found.keys() == {*rows(), "mesh"}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a,0,800,x,1,1,1", "row 2: gpus is 0"),
        ("a,4,800,x,1,-5,1", "row 2: usd is -5"),
        ("a,4,800,x,1,,1", "row 2: usd is missing"),
        ("a,4,800,x,1,1,1\na,8,800,y,1,1,1", "row 3: earlier rows give a 4 GPUs"),
        ("", "lists no parts"),
    ],
)
def test_a_bad_parts_file_is_refused_with_its_row(parts, text, message):
    with pytest.raises(InputError, match=message):
        rows(parts=parts(text))
