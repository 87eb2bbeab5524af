from statistics import mean

import pytest

from hbdlab.core.errors import InputError
from hbdlab.experiments.scenario import load_scenario


def faults(nodes=8, seed=0, **sections):
    return load_scenario({"cluster": {"nodes": nodes}, "job": {"tp": 8}, "seed": seed} | sections).all_faults()


@pytest.fixture
def trace(tmp_path):
    rows = ["n1,1,fault_start", "n1,3,fault_end", "n2,2,fault_start", "n2,2,fault_end", "n3,4,fault_start"]
    (tmp_path / "trace.csv").write_text("\n".join(["node_id,event_time,event_type", *rows, "n3,6,fault_end"]))
    return str(tmp_path / "trace.csv")


def test_random_faults_follow_the_seed_and_keep_to_their_time():
    section = {"count": 5, "over": "2s", "start": "1s"}
    first = faults(random_faults=section)
    assert first == faults(random_faults=section) != faults(seed=1, random_faults=section)
    assert len({fault.nodes for fault in first}) == 5
    assert all(1 <= fault.at_s <= 3 and fault.kind == "fail" for fault in first)


def test_only_working_parts_break_and_repairs_take_their_mean_time():
    section = {"count": 2000, "over": 1000, "repair_after": 2, "parts": "node, fibre, switch, uplink"}
    since, downtimes, kinds = {}, [], set()
    for fault in faults(random_faults=section):
        part = tuple(fault.targets)
        if fault.kind in ("fail", "cut"):
            assert part not in since
            since[part] = fault.at_s
            kinds.add((fault.kind, part[0].startswith("n")))
        else:
            downtimes.append(fault.at_s - since.pop(part))
    assert (len(downtimes), len(kinds)) == (2000, 4)
    assert mean(downtimes) == pytest.approx(2, rel=0.1)


def test_more_faults_than_parts_are_refused():
    with pytest.raises(InputError, match=r"random_faults\.count: nothing is left to break .* add repair_after"):
        faults(random_faults={"count": 9, "over": 1})


def test_a_trace_is_replayed_with_its_time_compressed(trace):
    replayed = [(fault.at_s, str(fault)) for fault in faults(trace={"file": trace, "compress": 43_200})]
    assert replayed == [
        (2, "fail n1"),
        (4, "fail n2"),
        (4, "repair n2"),
        (6, "repair n1"),
        (8, "fail n3"),
        (12, "repair n3"),
    ]


def test_a_part_of_a_trace_begins_with_the_nodes_that_were_down_by_then(trace):
    section = {"file": trace, "compress": 86_400, "from_day": 2.5, "days": 2}
    replayed = [(fault.at_s, str(fault)) for fault in faults(trace=section)]
    assert replayed == [(0, "fail n1"), (0.5, "repair n1"), (1.5, "fail n3")]


@pytest.mark.parametrize(
    ("section", "nodes", "message"),
    [
        ({"from_day": 6}, 8, r"trace\.from_day: .* ends on day 6"),
        ({}, 3, "trace: .* names n3, and the ring ends at n2"),
    ],
)
def test_a_replay_that_does_not_fit_names_its_key(trace, section, nodes, message):
    with pytest.raises(InputError, match=message):
        faults(nodes, trace={"file": trace} | section)


def test_the_public_trace_keeps_its_measured_share_of_faulty_servers(public_trace):
    replayed = faults(400, trace={"file": str(public_trace), "trace_nodes": 400})
    downtime = sum((1 if fault.kind == "repair" else -1) * len(fault.nodes) * fault.at_s for fault in replayed)
    assert downtime / (400 * replayed[-1].at_s) == pytest.approx(0.02315, abs=1e-5)
