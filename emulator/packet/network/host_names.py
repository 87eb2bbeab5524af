"""Host names, and the settings with which an unmodified Open MPI finds its way round the lab."""

import os
import shlex
from contextlib import suppress
from pathlib import Path

from hbdlab.core.errors import MachineError
from hbdlab.emulator.packet.network import devices
from hbdlab.emulator.packet.network.fast_mininet import enter_command
from hbdlab.emulator.packet.network.tp_ports import tp_crosses_the_dcn
from hbdlab.emulator.packet.sandbox import syscalls
from hbdlab.emulator.spec import RunSpec
from hbdlab.topologies.addresses import dcn_address, hbd_address
from hbdlab.topologies.cluster import Cluster
from hbdlab.topologies.nodes import gpu_name

RING_ONLY = "-hbd"
"""Added to a host's name, it gives the address that only the HBD carries."""

_FOLDER = Path("/run/hbdlab")
_HOSTS = Path("/etc/hosts")
_OPEN_MPI = {
    "plm_rsh_agent": str(_FOLDER / "rsh"),
    "orte_tmpdir_base": str(_FOLDER),  # labs side by side have the same host names
    "oob_tcp_if_include": devices.DCN_DEVICE,
    "pml": "ob1",
    "btl": "tcp,self",
    # Every host believes that it has the machine's processors to itself.
    "mpi_yield_when_idle": "1",
    "hwloc_base_binding_policy": "none",
    # The default, netlink, calls a peer unreachable if its route leaves by another port than the one named here.
    "reachable": "weighted",
}
_PRRTE = {
    "plm_ssh_agent": _OPEN_MPI["plm_rsh_agent"],
    "prte_tmpdir_base": _OPEN_MPI["orte_tmpdir_base"],
    "prte_if_include": _OPEN_MPI["oob_tcp_if_include"],
    "hwloc_default_binding_policy": _OPEN_MPI["hwloc_base_binding_policy"],
    "prtereachable": _OPEN_MPI["reachable"],
}
"""Open MPI 5 leaves the starting of ranks to PRRTE, which has its own names for the same settings."""


def host_addresses(cluster: Cluster) -> dict[str, str]:
    """The address behind each name."""
    known = {}
    for node, gpu in cluster.hbd.gpus():
        known[gpu_name(node, gpu)] = dcn_address(cluster.dcn, node, gpu)
        if devices.hbd_devices(cluster.hbd, node):
            known[gpu_name(node, gpu) + RING_ONLY] = hbd_address(node, gpu)
    return known


def publish_names(spec: RunSpec) -> None:
    """Only the sandbox sees the new /etc/hosts: it is a mount in the sandbox's own namespace."""
    _FOLDER.mkdir()
    text = "".join(f"{address} {name}\n" for name, address in host_addresses(spec.cluster).items())
    with suppress(OSError):
        text += _HOSTS.read_text(errors="replace")
    (_FOLDER / "hosts").write_text(text)
    try:
        syscalls.mount(str(_FOLDER / "hosts"), str(_HOSTS), flags=syscalls.MS_BIND)
    except OSError as error:
        raise MachineError(f"cannot lay the hosts' names over {_HOSTS} ({error.strerror}); use the VM") from None

    enter = shlex.join(enter_command("HOST")).replace("HOST", '"$host"')
    (_FOLDER / "rsh").write_text(f'#!/bin/sh\nhost=${{1%{RING_ONLY}}}\nshift\nexec {enter} sh -c "$*"\n')
    (_FOLDER / "rsh").chmod(0o755)
    os.environ.update(OMPI_ALLOW_RUN_AS_ROOT="1", OMPI_ALLOW_RUN_AS_ROOT_CONFIRM="1")
    # This only chooses the address that a rank listens on. The routes choose the port.
    device = devices.DCN_DEVICE if tp_crosses_the_dcn(spec) else devices.HBD_DEVICES[0]
    for key, value in (_OPEN_MPI | {"btl_tcp_if_include": device}).items():
        os.environ.setdefault(f"OMPI_MCA_{key}", value)
    for key, value in _PRRTE.items():
        os.environ.setdefault(f"PRTE_MCA_{key}", value)
