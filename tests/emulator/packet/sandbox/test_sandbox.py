"""The lab on an ordinary machine, and what is left when it is killed."""

import json
import os
import resource
import shlex
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

import pytest
import yaml

from hbdlab.emulator.packet.sandbox.launch import run_sandboxed

pytestmark = [pytest.mark.packets, pytest.mark.any_pace]
AS_A_USER = ["unshare", "--user", "--map-user=1000", "--map-group=1000"]
HBDLAB = [sys.executable, "-P", "-m", "hbdlab"]


def host_network():
    settings = ["net/ipv4/ip_forward", "net/core/rmem_max", "net/ipv4/neigh/default/gc_thresh3", "fs/file-max"]
    return socket.if_nameindex(), [path.read_text() for name in settings if (path := Path("/proc/sys", name)).exists()]


def alive(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except OSError:
        return False


def assert_all_end(pids):
    deadline = time.monotonic() + 30
    while (left := list(filter(alive, pids))) and time.monotonic() < deadline:
        time.sleep(0.05)
    assert not left


def test_a_sandbox_has_no_route_out_and_sees_no_other_process():
    def look(_):
        routes = subprocess.check_output(["ip", "-json", "route"])
        return json.loads(routes), sum(entry.isdecimal() for entry in os.listdir("/proc"))

    assert run_sandboxed(look) == ([], 2)


@pytest.mark.parametrize("processes", [1, 4, 6, None])
def test_kill_9_of_the_launcher_leaves_nothing(scenario, launch, processes):
    before, lab = host_network(), launch(scenario(job={"steps": 1000}))
    if processes is None:
        lab.wait_for_a_step()
    while len(pids := lab.descendants()) < (processes or 0):
        assert lab.process.poll() is None
    lab.process.kill()
    assert_all_end(pids)
    assert host_network() == before


@pytest.mark.parametrize(
    ("victim", "cause"),
    [
        ("controller", "the controller was killed"),
        ("hbd-agent", "agent ended"),
        ("hbd-ranks-0", "the ranks' process hbd-ranks-0 ended"),
        ("hbd-init", "the lab's process ended"),
    ],
)
def test_the_death_of_a_process_is_named_and_the_results_are_kept(scenario, launch, victim, cause):
    lab = launch(scenario(job={"steps": 1000}))
    lab.wait_for_a_step()
    pids = lab.descendants()
    os.kill(next(pid for pid, name in pids.items() if name == victim), signal.SIGKILL)
    status, result, err = lab.finish()
    assert (status, result["status"]) == (1, "failed")
    assert cause in err
    assert result["steps_done"] > 0
    assert result == json.loads((lab.out / "result.json").read_text())
    assert_all_end(pids)


def test_ctrl_c_keeps_the_results_so_far_and_spares_a_second_lab(scenario, launch):
    first, second = (
        launch(scenario(job={"steps": 1000})),
        launch(scenario([{"at": "1s", "fail": "n1"}], job={"steps": 20})),
    )
    first.wait_for_a_step()
    second.wait_for_a_step()
    first.process.send_signal(signal.SIGINT)
    status, result, _ = first.finish()
    assert (status, result["status"], len(result["groups"])) == (130, "interrupted", 2)
    assert 0 < result["steps_done"] < 1000
    assert (first.out / "report.html").exists()
    status, result, _ = second.finish()
    assert (status, result["steps_done"], result["tp"]["wrong"], len(result["recoveries"])) == (0, 20, 0, 1)


def test_it_runs_without_root_with_few_descriptors_and_port_6653_busy(scenario, tmp_path):
    """The busy port is in a network namespace of the test's own, which stands for the machine's."""
    (tmp_path / "s.yaml").write_text(yaml.safe_dump(scenario([{"at": "100ms", "fail": "n1"}])))
    hold_the_port = (
        "import os, socket, sys; held = socket.create_server(('', 6653)); held.set_inheritable(True); "
        "os.execvp(sys.argv[1], sys.argv[1:])"
    )
    done = subprocess.run(
        [*AS_A_USER, "--net", sys.executable, "-c", hold_the_port, *HBDLAB, "run", "s.yaml", "--json"],
        cwd=tmp_path,
        capture_output=True,
        env=os.environ | {"PATH": "/usr/bin:/bin"},
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (1024, 1024)),
    )
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout)["recoveries"][0]["outage_ms"] > 0


def test_where_user_namespaces_are_forbidden_the_sudo_command_is_given(tmp_path):
    """The limit is that of the test's own user namespace, and the one namespace that it allows is used up."""
    command = [*HBDLAB, "run", "failover", "--set", "slowdown=auto"]
    script = f"echo 1 >/proc/sys/user/max_user_namespaces && exec {shlex.join(AS_A_USER + command)}"
    done = subprocess.run(["unshare", "-Ur", "sh", "-c", script], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 3
    assert f"sudo {shlex.join(command)}" in done.stderr
    assert "Traceback" not in done.stderr
    assert not list(tmp_path.glob("results/*"))


def test_too_few_open_files_or_namespaces_is_a_clear_error(cli, tmp_path):
    def few_files():
        resource.setrlimit(resource.RLIMIT_NOFILE, (1024, 1024))

    large = ["run", "failover", "--set", "cluster.nodes=128"]
    assert "the hard limit is 1,024" in cli(*large, status=3, preexec_fn=few_files).stderr
    script = f"echo 5 >/proc/sys/user/max_net_namespaces && exec {shlex.join([*HBDLAB, 'run', 'failover'])}"
    done = subprocess.run(["unshare", "-Ur", "sh", "-c", script], cwd=tmp_path, capture_output=True, text=True)
    assert (done.returncode, "the lab ran out of" in done.stderr, "Traceback" in done.stderr) == (3, True, False)


def test_doctor_starts_a_lab(cli):
    report = json.loads(cli("doctor", "--json").stdout)
    assert report["ready"]
    assert "bypassed a node" in next(check["detail"] for check in report["checks"] if check["check"] == "a tiny lab")
