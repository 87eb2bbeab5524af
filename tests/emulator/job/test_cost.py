"""What a fault costs, against times derived by hand.

Two groups of two nodes do five steps, each a second of compute and a second of TP. A group that breaks is back after
0.2 s if there is a spare. Times are means over the two groups.
"""

import pytest

import hbdlab

SCENARIO = {
    "cluster": {"nodes": 6, "uplinks": 1, "hbd_rate": "1.75MB/s", "dcn_rate": "1MB/s"},
    "job": {"tp": 8, "groups": 2, "placement": "packed", "steps": 5, "compute": 1, "tp_bytes": "1MB"},
    "timing": {"detection": 0.1, "switching": 0.1},
}
NO_SPARE = "cluster.nodes=4"
RESTARTS = "job.checkpoint_interval=4", "job.restart_time=3"
STATE = "job.dp=2", "job.dp_bytes=1MB", "job.state_bytes=2MB", "job.steps=3"
"""DP takes a second, and fetching the state two."""


def run(*settings, faults=(), **options):
    entries = [{"at": at, kind: target} for at, kind, target in faults]
    try:
        return hbdlab.run(SCENARIO | {"faults": entries}, engine="flow", settings=settings, **options)
    except hbdlab.ExperimentError as error:
        return error.result


def seconds(result):
    goodput = result["goodput"]
    keys = "share", "no_group", "waiting", "lost_work", "restarting", "slowed"
    return {key: goodput[key] * goodput["span_s"] for key in keys if goodput[key]}


@pytest.mark.parametrize(
    ("settings", "faults", "expected"),
    [
        pytest.param([], [], {"share": 10}, id="no fault"),
        pytest.param([], [(5.5, "fail", "n5")], {"share": 10}, id="a spare dies"),
        # Its TP is half done, and runs again from 5.7 s. The other group waits for it from 6 s.
        pytest.param(
            [],
            [(5.5, "fail", "n1")],
            {"share": 10, "no_group": 0.1, "lost_work": 0.25, "waiting": 0.35},
            id="a bypass",
        ),
        # Step 3 ends on one group at 6.5 s, so the other's 1.5 s in it are lost.
        pytest.param(
            [NO_SPARE, "job.patience=1"],
            [(5.5, "fail", "n1")],
            {"share": 7, "no_group": 2.5, "lost_work": 0.75, "waiting": 0.25},
            id="going on without a group",
        ),
        pytest.param(
            [NO_SPARE, "job.patience=forever"],
            [(5.5, "fail", "n1"), (8, "repair", "n1")],
            {"share": 10, "no_group": 1.35, "lost_work": 0.25, "waiting": 1.6},
            id="a synchronous job waits for the repair",
        ),
        pytest.param(
            RESTARTS,
            [(7.5, "fail", "n1")],
            {"share": 10, "no_group": 0.1, "waiting": 0.1, "lost_work": 3.5, "restarting": 3},
            id="back to the checkpoint at 4 s",
        ),
        pytest.param(
            ["job.restart_time=3"],
            [(7.5, "fail", "n1")],
            {"share": 10, "no_group": 0.1, "waiting": 0.1, "lost_work": 1.5, "restarting": 3},
            id="with no interval only the step under way is lost",
        ),
        pytest.param(
            RESTARTS,
            [(7.5, "fail", "n1"), (9, "fail", "n3")],
            {"share": 10, "no_group": 0.2, "waiting": 0.2, "lost_work": 3.5, "restarting": 1.3 + 3},
            id="a break begins the restart again",
        ),
        pytest.param([*RESTARTS, "job.checkpoint_time=1"], [], {"share": 10, "waiting": 2}, id="two checkpoints"),
        pytest.param(
            [*RESTARTS, "job.checkpoint_time=1"],
            [(4.5, "fail", "n1")],
            {"share": 10, "no_group": 0.1, "waiting": 0.5 + 0.1 + 2, "lost_work": 4, "restarting": 3},
            id="half a checkpoint saves nothing",
        ),
        # The spare fetches from 4.7 s to 6.7 s, and its TP ends at 7.7 s. The other group's ended at 5 s.
        pytest.param(
            STATE,
            [(4.5, "fail", "n1")],
            {"share": 9, "no_group": 0.1, "lost_work": 0.25, "restarting": 1, "waiting": 1.35},
            id="a spare fetches its state",
        ),
        pytest.param(
            STATE,
            [(3.5, "fail", "n1")],
            {"share": 8.9, "no_group": 0.1, "restarting": 1, "waiting": 1},
            id="compute waits for the state",
        ),
        # It stops after two steps, and is charged 2 s for each of the other three.
        pytest.param(
            [NO_SPARE, "job.patience=forever"],
            [(5.5, "fail", "n1")],
            {"share": 4, "no_group": 0.25 + 3, "lost_work": 1.75, "waiting": 3},
            id="a job that cannot finish",
        ),
    ],
)
def test_the_time_goes_where_a_derivation_says(settings, faults, expected):
    result = run(*settings, faults=faults)
    assert seconds(result) == pytest.approx(expected)
    assert result["goodput"]["span_s"] == pytest.approx(sum(expected.values()))
    if faults and "job.checkpoint_time=1" not in settings:
        lost_s = sum(expected.values()) - expected["share"]
        assert sum(recovery["lost_s"] for recovery in result["recoveries"]) == pytest.approx(lost_s)


def test_a_slow_fibre_slows_every_step_and_the_healthy_step_is_still_known():
    result = run("faults=[{at: 0, slow: [n0, n1], to: 50%}]")
    assert seconds(result) == pytest.approx({"share": 10, "slowed": 5})
    assert result["goodput"]["healthy_step_s"] == pytest.approx(2)


def test_a_rollback_does_its_steps_again_under_the_same_numbers():
    events = []
    result = run(*RESTARTS, faults=[(7.5, "fail", "n1")], watch=events.append)
    steps = [range(each["step"], each["step"] + each["count"]) for each in events if each["event"] == "steps"]
    assert [number for numbers in steps for number in numbers] == [1, 2, 3, 3, 4, 5]
    assert (result["steps_done"], result["duration_s"], result["step_s"]) == pytest.approx((5, 16.7, 2))
    assert result["recoveries"][0]["resume_ms"] == pytest.approx(200 + 3000 + 1000)


def test_a_trillion_steps_with_checkpoints_are_counted_and_not_run():
    result = run(*RESTARTS, "job.checkpoint_time=1", "job.steps=1e12")
    assert (result["goodput"]["share"], result["goodput"]["waiting"]) == pytest.approx((0.8, 0.2))


@pytest.mark.parametrize(
    ("settings", "faults", "nodes_fetching"),
    [
        pytest.param([], [(4.5, "fail", "n1")], 1, id="a spare"),
        pytest.param([NO_SPARE], [(4.5, "fail", "n1"), (4.6, "repair", "n1")], 1, id="a node that was dead"),
        pytest.param([NO_SPARE], [(4.5, "cut", ["n0", "n1"]), (4.6, "mend", ["n0", "n1"])], 0, id="no node was lost"),
        pytest.param([NO_SPARE, "job.steps=6"], [(4.5, "fail", "n1"), (8.4, "repair", "n1")], 2, id="it missed a step"),
        pytest.param([], [(4.5, "fail", ["n0", "n1", "n2", "n3"])], 2, id="nobody has it"),
    ],
)
def test_only_the_nodes_that_lack_the_state_fetch_it(settings, faults, nodes_fetching):
    def dp_bytes(*more):
        return run(*STATE, *settings, *more, faults=faults)["dp"]["bytes"]

    assert dp_bytes() - dp_bytes("job.state_bytes=0") == nodes_fetching * 4 * 2_000_000


def verdicts(result):
    return [(each["fault"], each["outage_ms"], each["ended_by"]) for each in result["recoveries"]]


@pytest.mark.parametrize(
    ("settings", "faults", "expected"),
    [
        pytest.param([], [(1, "fail", "n1"), (1.15, "repair", "n1")], [("fail n1", 200, "rewiring")], id="too late"),
        pytest.param([NO_SPARE], [(1, "fail", "n1"), (2, "repair", "n1")], [("fail n1", 1200, "repair")], id="repair"),
        pytest.param([NO_SPARE], [(1, "fail", ["n0", "n3"])], [("fail n0,n3", None, None)], id="one of two returns"),
        pytest.param(
            ["timing.switching=5"],
            [(0.5, "fail", "n5"), (1, "fail", "n1"), (2, "repair", "n5")],
            [("fail n1", 5100, "rewiring")],
            id="a repair that it did not need",
        ),
        pytest.param(
            [NO_SPARE, "job.tp=4", "job.groups=4"],
            [(1, "fail", "n1"), (2, "fail", "n2"), (3, "repair", "n1")],
            [("fail n1", None, None), ("fail n2", 1200, "repair")],
            id="one repair for two faults",
        ),
        pytest.param(["cluster.fabric=nvl-36"], [(1, "fail", "n1")], [("fail n1", 100, "rewiring")], id="a switch"),
    ],
)
def test_a_recovery_ends_when_the_job_has_its_groups_back(settings, faults, expected):
    assert verdicts(run(*settings, faults=faults)) == expected


def test_each_of_two_open_recoveries_is_charged_for_its_own_group():
    faults = [(2, "fail", "n1"), (4, "fail", "n2")]
    job = "job={tp: 4, groups: 4, patience: 0, steps: 5, compute: 2, tp_bytes: 4}"
    result = run(NO_SPARE, "cluster.fabric=big-switch", job, faults=faults)
    # Each takes a quarter of the job until it ends at 10 s, and the step that it all but finished.
    assert [each["lost_s"] for each in result["recoveries"]] == pytest.approx([(8 + 2) / 4, (6 + 2) / 4], abs=1e-3)


def test_a_synchronous_job_that_lacks_a_group_says_so():
    result = run(NO_SPARE, "job.patience=Forever", faults=[(1, "fail", "n1")])
    assert "with job.patience: forever it needs all 2 TP groups, it has 1" in result["error"]
    assert result["scenario"]["job"]["patience"] == "forever"


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("job.patience=always", "job.patience: cannot read 'always'.*or use forever"),
        ("job.checkpoint_time=1s", "job.checkpoint_time: the job takes no checkpoints"),
        ("job.state_bytes=1MB", "job.state_bytes: with dp: 1 there is no DP partner"),
        ("job.state_bytes=5", "job.state_bytes: 5 bytes is not a whole number of float32"),
    ],
)
def test_keys_that_make_no_sense_are_refused(setting, message):
    with pytest.raises(hbdlab.InputError, match=message):
        run(setting)
