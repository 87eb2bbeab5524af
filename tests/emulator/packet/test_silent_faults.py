"""Silent faults and heartbeats on real packets. Nothing here depends on how fast the machine is."""

import re

import pytest

import hbdlab

pytestmark = pytest.mark.packets
DETECTOR = {"detector": {"heartbeat": "50ms", "timeout": "400ms"}}
NO_DP = {"dp": 1, "steps": 6}


def test_a_hang_is_found_by_its_missing_heartbeats_which_are_not_counted_as_dp(scenario):
    faults = [{"at": 0.2, "hang": "n1"}, {"at": 1.5, "repair": "n1"}]
    result = hbdlab.run(scenario(faults, job=NO_DP) | DETECTOR)
    [recovery], [verdict] = result["recoveries"], result["detector"]["verdicts"]
    assert (recovery["fault"], verdict["node"], verdict["cause"]) == ("hang n1", "n1", "hung")
    assert 300 < verdict["detection_ms"] < recovery["detect_ms"] < recovery["outage_ms"] < recovery["resume_ms"]
    assert verdict["cleared_s"] > 1.5
    assert result["goodput"]["no_group"] * result["goodput"]["span_s"] > 0.3 / 2
    assert (result["steps_done"], result["tp"]["wrong"], result["dp"]["bytes"]) == (6, 0, 0)


def test_with_no_detector_the_job_goes_on_after_a_repair_and_ends_without_one(scenario):
    faults = [{"at": 0.1, "hang": "n1"}, {"at": 0.6, "repair": "n1"}, {"at": 1.5, "hang": "n2"}]
    with pytest.raises(hbdlab.ExperimentError, match="n2 is hung") as failure:
        hbdlab.run(scenario(faults, job={"steps": 1000}, fabric="nvl-36"))
    first, second = failure.value.result["recoveries"]
    assert (first["ended_by"], first["detect_ms"], second["outage_ms"]) == ("repair", None, None)
    assert failure.value.result["tp"]["wrong"] == 0


def test_an_uplink_that_loses_everything_silences_the_nodes_that_ecmp_puts_on_it_on_both_engines(scenario):
    """On flows, a dead switch whose routes never converge is the same black hole."""
    faults = [{"at": 0.1, "lose": ["tor0", "agg0"], "share": 1}, {"at": 1.2, "mend": ["tor0", "agg0"]}]
    job = NO_DP | {"compute": "2s", "steps": 1}
    packets = hbdlab.run(scenario(faults, job=job) | DETECTOR)
    twin = scenario([{"at": 0.1, "fail": "agg0"}], job=job) | DETECTOR | {"timing": {"convergence": "1s"}}
    silenced = [
        sorted(each["node"] for each in result["detector"]["verdicts"])
        for result in (packets, hbdlab.run(twin, engine="flow"))
    ]
    assert silenced[0] == silenced[1] != []
    assert packets["detector"]["false_alarms"] == len(silenced[0])
    [link] = packets["loss"]["links"]
    assert link["link"] == "tor0-agg0"
    assert link["dropped"] >= 8 * len(silenced[0])  # a timeout's worth


def test_a_stopped_controller_rewires_once_it_is_started_and_a_slow_node_slows_the_step(scenario):
    faults = [
        {"at": 0, "slow": "n2", "to": "10%"},
        {"at": 0.1, "stop": "controller"},
        {"at": 0.2, "fail": "n1"},
        {"at": 0.7, "start": "controller"},
    ]
    result = hbdlab.run(scenario(faults, job={"patience": "forever", "compute": "50ms", "steps": 2}))
    [recovery] = result["recoveries"]
    assert recovery["outage_ms"] > recovery["detect_ms"] > 450
    assert result["goodput"]["slowed"] * result["goodput"]["span_s"] > 0.45


def test_a_lossy_fibre_of_a_fixed_ring_slows_its_group_and_the_host_is_not_blamed(scenario):
    faults = [{"at": 0, "lose": ["n0", "n1"], "share": "10%"}]
    result = hbdlab.run(scenario(faults, job={"groups": 1, "dp": 1, "steps": 2, "compute": "300ms"}, fabric="sip-ring"))
    assert result["loss"]["dropped"] > 0
    assert result["goodput"]["slowed"] > 0
    assert (result["valid"], result["recoveries"], result["tp"]["wrong"]) == (True, [], 0)


def test_in_the_shell_a_detector_drains_a_hung_node_and_undrains_it_after_its_repair(scenario):
    def hang_and_repair(lab):
        recovery, groups = lab.inject(hang="n1"), lab.groups()
        lab.repair("n1")
        return recovery, groups, lab.inject(drain="n1")  # which is refused if it is drained already

    recovery, groups, _ = hbdlab.with_lab(scenario(fabric="sip-ring") | DETECTOR, hang_and_repair)
    assert (recovery["fault"], recovery["outage_ms"] > 300) == ("hang n1", True)
    assert groups == [["n2", "n3"], ["n4", "n5"]]


def lose_and_hang(lab):
    lab.inject(lose=["n0", "n1"], share="20%")
    lab.net["n0g0"].cmd("ping -q -c 600 -i 0.002 -W 0.2 n1g0-hbd")
    ports = "".join(lab.net[node].dpctl("dump-ports") for node in ("n0", "n1"))
    drops = lab.drops()
    lab.repair("n0", "n1")
    mended = lab.net["n0g0"].cmd("ping -q -c 50 -i 0.002 -W 1 n1g0-hbd")
    lab.inject(hang="n1")
    with pytest.raises(hbdlab.ExperimentError, match="wait for ever for the hung n1"):
        lab.allreduce()
    lab.repair("n1")
    return drops, ports, mended, [row["wrong"] for row in lab.allreduce("4KiB")]


def test_a_lossy_fibre_drops_its_share_and_the_ports_count_it_and_hung_ranks_work_again_after_a_repair(scenario):
    drops, ports, mended, wrong = hbdlab.with_lab(scenario(), lose_and_hang)
    packets, dropped = drops["n0-n1"]["packets"], drops["n0-n1"]["dropped"]
    assert packets > 1000  # 600 requests, and an answer to 480 of them
    assert dropped / packets == pytest.approx(0.2, abs=0.06)  # five standard deviations
    assert sum(map(int, re.findall(r"rx .* drop=(\d+)", ports))) == dropped
    assert " 0% packet loss" in mended
    assert wrong == [0, 0]


@pytest.mark.parametrize("fault", [{"fail": "agg0"}, {"cut": ["tor0", "agg0"]}])
def test_a_dead_part_swallows_heartbeats_until_the_routes_converge_on_both_engines(scenario, fault):
    job = NO_DP | {"compute": "2s", "steps": 1}
    slow = scenario([{"at": 0.1} | fault], job=job) | DETECTOR | {"timing": {"convergence": "1.2s"}}
    packets, flows = (hbdlab.run(slow, engine=engine)["detector"]["verdicts"] for engine in ("packet", "flow"))
    assert sorted(each["node"] for each in packets) == sorted(each["node"] for each in flows) != []
    assert all(each["cleared_s"] >= 1.3 for each in packets)
