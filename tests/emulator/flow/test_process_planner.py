"""A real controller process on the switches in memory."""

import pytest

from hbdlab.core.errors import ExperimentError, InputError
from hbdlab.emulator.spec import ControllerSpec

BUILTIN = """
from hbdlab.controllers.openflow.app import RingController

class Same(RingController):
    pass
"""
FROM_THE_TOP = """
from hbdlab import Controller

class FromTheTop(Controller):
    def decide(self, damage):
        alive = [node for node in range(self.ring.nodes) if node not in damage.nodes]
        assert 0 in alive, "I cannot do without n0"
        return [alive[-4:-2], alive[-2:]]
"""


@pytest.fixture
def app(tmp_path):
    def write(source):
        (tmp_path / "app.py").write_text(source)
        return ControllerSpec(tmp_path / "app.py")

    return write


def test_a_users_controller_decides_the_groups_and_its_thinking_takes_no_simulated_time(flow, app):
    log = flow(faults=[{"at": 1, "fail": "n6"}], controller=app(FROM_THE_TOP))
    assert log["rings"][0].formed == [["n4", "n5"], ["n6", "n7"]]
    assert log.groups == {"n3 n4", "n5 n7"}
    assert (log["recovery"][0].groups_touched, log.ends) == (2, pytest.approx(1.015 + 2 * 0.875))


def test_a_controller_that_crashes_fails_the_run_with_its_own_words(flow, app):
    with pytest.raises(ExperimentError, match="I cannot do without n0"):
        flow(faults=[{"at": 1, "fail": "n0"}], controller=app(FROM_THE_TOP))


@pytest.mark.parametrize(
    "settings",
    [
        ("seed=1", "cluster.k=3", "job.tp=12", "job.groups=4"),
        ("seed=2", "cluster.k=1", "job.tp=4", "job.groups=14"),  # a node is left between two dead ones
        ("seed=3", "cluster.bundles=[[-1, -4], [1, 4]]", "job.groups=6"),
    ],
)
def test_the_groups_change_as_they_do_under_the_real_built_in_controller(flow, app, settings):
    faults = "random_faults={count: 6, over: 600, repair_after: 200, parts: [node, fibre, switch]}"
    settings = "cluster.nodes=14", "cluster.tors_per_pod=2", "job.dp=2", "job.placement=orchestrated", faults, *settings
    called_directly = flow(*settings)["rings"]
    assert len(called_directly) > 3
    assert flow(*settings, controller=app(BUILTIN))["rings"] == called_directly


def test_a_switch_without_its_channel_keeps_its_group_running(flow):
    log = flow(faults=[{"at": 1, "disconnect": "n1"}, {"at": 1.5, "fail": "n3"}])
    assert log.groups == {"n0 n1", "n2 n4"}
    assert [recovery.groups_touched for recovery in log["recovery"]] == [1]


def test_a_cluster_too_large_for_a_real_controller_is_refused_with_the_limit(flow, app):
    with pytest.raises(InputError, match="a controller process the flow engine's limit is 256 nodes"):
        flow("cluster.nodes=257", controller=app(BUILTIN))
