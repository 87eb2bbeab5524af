"""A real `vagrant up` of the built box under software emulation. Run as root: pytest -m slow tests/vm

Debian's kernel has the Open vSwitch module and netem, so this is where those paths are tested.
"""

import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

pytestmark = [pytest.mark.slow, pytest.mark.timeout(3600)]

HERE = Path(__file__).parent
ROOT = HERE.parents[1]
HOST_PACKAGES = (
    "vagrant",
    "vagrant-libvirt",
    "qemu-system-x86",
    "qemu-utils",
    "libvirt-clients",
    "libvirt-daemon",
    "libvirt-daemon-driver-qemu",
    "dnsmasq-base",
    "iptables",
)
OWNER = 1234
"""Of the checkout: not the id that the vagrant user has in the box."""
SMALL_FAILOVER = {
    "cluster": {"nodes": 5, "nodes_per_tor": 3},
    "slowdown": 3_200_000,
    "job": {"tp": 8, "dp": 2, "placement": "packed", "steps": 8, "tp_bytes": "64KiB", "dp_bytes": "1KiB"},
    "faults": [{"at": "1s", "fail": "n3"}],
}


class Guest:
    def __init__(self, folder, box, sandbox):
        self.checkout, home, namespaces = folder / "my checkout", folder / "home", f"/proc/{sandbox}/ns"
        home.mkdir()
        shutil.copy(HERE / "Vagrantfile.emulated", home / "Vagrantfile")
        self._enter = [
            *("nsenter", f"--net={namespaces}/net", f"--mount={namespaces}/mnt"),
            *(f"--pid={namespaces}/pid_for_children", "env", f"--chdir={self.checkout}"),
            *(f"VAGRANT_HOME={home}", "VAGRANT_CHECKPOINT_DISABLE=1", f"HBDLAB_BOX_URL={box}", "HBDLAB_CPUS=1"),
        ]

    def vagrant(self, *arguments):
        command = [*self._enter, "vagrant", *arguments]
        done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=1800)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    def ssh(self, command):
        return self.vagrant("ssh", "--no-tty", "--command", command)

    def run(self, name, scenario=None, options=""):
        """Run a scenario, or the example of that name, as the vagrant user, and read its result on the host."""
        if scenario:
            (self.checkout / f"{name}.json").write_text(json.dumps(scenario))
        self.ssh(f"hbdlab run {name}{'.json' if scenario else ''} {options}")
        (folder,) = self.checkout.glob(f"results/{name}-*")
        assert (folder / "report.html").exists()
        return json.loads((folder / "result.json").read_text())


@pytest.fixture(scope="module")
def guest(tmp_path_factory, copy_as_windows_would):
    assert os.geteuid() == 0, "building the box and starting libvirtd need root"
    subprocess.run([ROOT / "scripts/apt-install", *HOST_PACKAGES], check=True)
    folder = tmp_path_factory.mktemp("vm")
    box = Path(os.environ.get("HBDLAB_TEST_BOX", folder / "hbdlab.box")).resolve()
    if not box.exists():
        subprocess.run([ROOT / "scripts/build-box", box], check=True)
    unshare = ["unshare", "--net", "--mount", "--pid", "--kill-child", "--mount-proc"]
    command = [*unshare, HERE / "private-libvirtd", folder]
    try:
        with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as sandbox:
            assert sandbox.stdout.readline() == "ready\n"
            guest = Guest(folder, box, sandbox.pid)
            copy_as_windows_would(guest.checkout, OWNER)
            guest.vagrant("up", "--provider", "libvirt")
            yield guest
    finally:
        for gigabytes in ("home", "var/lib"):
            shutil.rmtree(folder / gigabytes, ignore_errors=True)


def test_the_user_lands_in_the_checkout_and_can_write_to_the_host(guest):
    assert guest.ssh("pwd; hbdlab --version; echo hello >greeting").split()[:2] == ["/vagrant", "hbdlab"]
    assert (guest.checkout / "greeting").stat().st_uid == OWNER


def test_provisioning_again_installs_nothing(guest):
    output = guest.vagrant("provision")
    assert "Running provisioner" in output
    assert "Installing" not in output


@pytest.mark.parametrize(("datapath", "used"), [("kernel", "kernel"), ("ovs", "ovs kernel module")])
def test_a_group_bypasses_a_dead_node(guest, datapath, used):
    result = guest.run(datapath, SMALL_FAILOVER, f"--datapath {datapath}")
    assert result["lab"]["datapath"] == used
    assert sorted(map(sorted, result["groups"])) == [["n0", "n1"], ["n2", "n4"]]
    assert (result["steps_done"], result["tp"]["wrong"], result["dp"]["wrong"]) == (8, 0, 0)
    assert result["recoveries"][0]["outage_ms"] > 0


@pytest.mark.parametrize("datapath", ["kernel", "ovs"])
def test_hop_latency_delays_each_stage_of_the_all_reduce_once(guest, datapath):
    job = {"tp": 8, "steps": 3, "tp_bytes": 1024}
    scenario = {"cluster": {"nodes": 2, "hop_latency": "1s"}, "slowdown": 640_000, "job": job}
    stages = 2 * (8 - 1)
    assert stages <= guest.run(f"latency_{datapath}", scenario, f"--datapath {datapath}")["tp"]["time_s"] < 1.5 * stages


def test_the_first_example_slows_its_links_for_an_emulated_processor_and_is_valid(guest):
    result = guest.run("failover")
    assert (result["steps_done"], result["groups"]) == (10, [["n0", "n2", "n3"], ["n4", "n5", "n6"]])
    assert result["valid"], result["warnings"]
    assert any("this machine cannot carry 64000" in warning for warning in result["warnings"])


def test_open_mpi_runs_over_the_bypass_in_the_shell(guest):
    (guest.checkout / "shell.json").write_text(json.dumps(SMALL_FAILOVER | {"slowdown": 640_000, "faults": []}))
    (guest.checkout / "commands").write_text("fail n3\ncounters reset\nmpirun n2 ./allreduce\ncounters\n")
    shown = guest.ssh("mpicc -o allreduce experiments/lessons/lesson1/allreduce.c && hbdlab shell shell.json <commands")
    assert re.search(r"^8 ranks, 1048576 bytes, .* 0 wrong$", shown, re.MULTILINE), shown
    [sent] = re.findall(r"^n2-n4 +([\d,]+)", shown.rpartition("hbdlab> counters")[2], re.MULTILINE)
    assert int(sent.replace(",", "")) > 2**20 / 2


def test_the_lab_is_there_again_after_a_reboot(guest):
    guest.vagrant("reload")
    assert json.loads(guest.ssh("hbdlab run failover --engine flow --json --out rebooted"))["steps_done"] == 10
    assert (guest.checkout / "rebooted/report.html").exists()
