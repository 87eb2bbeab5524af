import pytest

from hbdlab.core.errors import InputError
from hbdlab.experiments.studies.architectures import choose
from hbdlab.experiments.studies.waste import Comparison, waste_against_faults


def study(tmp_path, body, function="mine"):
    path = tmp_path / "rival.py"
    path.write_text(f"def {function}(nodes, gpus_per_node, tp, faulty):\n    {body}\n")
    return waste_against_faults(Comparison(choose(["dgx", f"{path}:{function}"]), 16, tps=[8]), [0.3], 50, 0)


def test_a_plug_in_meets_the_same_faults_as_the_built_in_rule_it_copies(tmp_path):
    ours, theirs = study(tmp_path, "return ([n, n + 1] for n in range(0, nodes, 2) if not faulty & {n, n + 1})").rows
    assert theirs["architecture"] == "mine"
    assert theirs["waste_ratio"] == ours["waste_ratio"] > 0


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("return [[0, 1]]", "node [01] is faulty"),
        ("return [[0, 0]]", "node 0 is used twice"),
        ("return [[0, 1, 2]]", "exactly 2"),
        ("return [[0, 16]]", "no node 16"),
        ("return [[-1, 0]]", "no node -1"),
        ("return [[0.5, 1]]", "list of groups"),
        ("return 8", "list of groups"),
        ("return 1 / 0", "line 2: ZeroDivisionError"),
    ],
)
def test_an_illegal_answer_is_refused(tmp_path, body, message):
    with pytest.raises(InputError, match=message):
        study(tmp_path, body)


def test_a_plug_in_cannot_take_a_built_in_name(tmp_path):
    with pytest.raises(InputError, match="rename the function"):
        study(tmp_path, "return []", "tpuv4")


def test_a_mistyped_name_gets_a_suggestion():
    with pytest.raises(InputError, match="did you mean nvl-72"):
        choose(["nvl72"])
