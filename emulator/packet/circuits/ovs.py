"""Stock Open vSwitch, with a database and a daemon of the lab's own and a bridge for each node."""

import os
import subprocess
import time
from pathlib import Path

from hbdlab.core.errors import MachineError
from hbdlab.emulator.packet.network import devices
from hbdlab.emulator.packet.sandbox.syscalls import set_policy
from hbdlab.emulator.packet.sandbox.tools import in_parallel, run_tool
from hbdlab.topologies.hbd.khop import KHopRing
from hbdlab.topologies.nodes import gpu_name, node_name

_RUN = devices.SWITCH_SOCKETS


def start_open_vswitch(ring: KHopRing, logs: Path) -> tuple[str, list[subprocess.Popen[bytes]]]:
    """Returns which datapath it uses, and its daemons."""
    os.environ.update(dict.fromkeys(("OVS_RUNDIR", "OVS_DBDIR", "OVS_LOGDIR", "OVS_SYSCONFDIR"), str(_RUN)))
    kind = "system" if has_kernel_module() else "netdev"
    if kind == "netdev":
        if not os.access("/dev/net/tun", os.R_OK | os.W_OK):
            raise MachineError(
                "with no kernel module Open vSwitch needs /dev/net/tun, which is absent or closed to you; "
                "run with sudo, or use --datapath kernel"
            )
        in_parallel(
            _checksum_in_software, [gpu_name(n, g) for n in range(ring.nodes) for g in range(ring.gpus_per_node)]
        )
    run_tool(None, ["ovsdb-tool", "create", f"{_RUN}/conf.db"])
    database = _daemon(logs, "ovsdb-server", f"{_RUN}/conf.db", f"--remote=punix:{_RUN}/db.sock")
    while not (_RUN / "db.sock").exists():
        if database.poll() is not None:
            raise MachineError(f"ovsdb-server did not start; see {logs / 'ovsdb-server.log'}")
        time.sleep(0.005)
    switch = _daemon(logs, "ovs-vswitchd", f"unix:{_RUN}/db.sock")
    commands = [word for node in range(ring.nodes) for word in _bridge(ring, node, kind)]
    run_tool(None, ["ovs-vsctl", "--retry", f"--timeout={60 + 2 * ring.nodes}", "init", *commands])
    if missing := [node for node in range(ring.nodes) if not devices.switch_socket(node).exists()]:
        raise MachineError(f"Open vSwitch could not make the bridge n{missing[0]}; see {logs / 'ovs-vswitchd.log'}")
    return "ovs kernel module" if kind == "system" else "ovs userspace", [database, switch]


def has_kernel_module() -> bool:
    try:
        run_tool(None, ["ovs-dpctl", "add-dp", "trial"])
        run_tool(None, ["ovs-dpctl", "del-dp", "trial"])
    except MachineError:
        return False
    return True


def _checksum_in_software(host: str) -> None:
    """The userspace datapath forwards a frame as it finds it, so its checksum must be there already."""
    for device in devices.HBD_DEVICES:
        run_tool(host, ["ethtool", "--offload", device, "tx", "off"])


def _daemon(logs: Path, *command: str) -> subprocess.Popen[bytes]:
    with (logs / f"{command[0]}.log").open("wb") as log:
        options = ["--pidfile", "-vsyslog:off"]
        run = subprocess.Popen([*command, *options], stdin=subprocess.DEVNULL, stdout=log, stderr=log, process_group=0)
    set_policy(os.SCHED_OTHER, run.pid)  # as stock, not as the lab
    return run


def _bridge(ring: KHopRing, node: int, kind: str) -> list[str]:
    name = node_name(node)
    words = ["--", "add-br", name, "--", "set", "bridge", name, f"datapath_type={kind}", "fail_mode=secure"]
    words += ["protocols=OpenFlow13", f"other-config:datapath-id={node + 1:016x}"]
    for port in ring.ports(node):
        device = devices.port_device(node, port)
        words += ["--", "add-port", name, device, "--", "set", "interface", device, f"ofport_request={port}"]
    return words
