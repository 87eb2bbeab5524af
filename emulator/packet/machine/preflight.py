"""All that the packet engine refuses before it starts, but for a slowdown, which ``pace`` judges."""

import importlib.util
import shutil
import sys
from pathlib import Path
from typing import get_args

from hbdlab.core.errors import InputError, MachineError, suggest
from hbdlab.emulator.packet.machine import load, room
from hbdlab.emulator.packet.options import LabOptions
from hbdlab.emulator.packet.sandbox.syscalls import open_files_allowed
from hbdlab.emulator.scheduling.fixed_rings import demand_on
from hbdlab.emulator.spec import Datapath, RunSpec
from hbdlab.topologies.dcn.base import tor_name
from hbdlab.topologies.hbd.base import Hbd
from hbdlab.topologies.hbd.khop import KHopRing
from hbdlab.topologies.hbd.pooled import FixedRings, NoHbd, SwitchedDomains

MAX_NODES = 1024
MAX_TORS = 512
MAX_NODES_PER_TOR = 256
MAX_UPLINKS = 8
MAX_CONNECTIONS = 1 << 15
"""Only an all-to-all that is sent directly comes near it."""
_TOOLS = {"ip": "iproute2", "tc": "iproute2"}
_OVS_TOOLS = {"ovs-vswitchd": "openvswitch-switch", "ovsdb-server": "openvswitch-switch", "ethtool": "ethtool"}


def check_machine(datapath: str) -> None:
    if datapath not in get_args(Datapath):
        raise InputError(f"there is no datapath {datapath!r}; {suggest(datapath, get_args(Datapath))}")
    if sys.platform != "linux":
        raise MachineError("the packet engine needs Linux; use the Vagrant VM, or --engine flow")
    from hbdlab.emulator.packet.sandbox.launch import tool_path

    if importlib.util.find_spec("mininet") is None:
        raise MachineError("the Python package mininet is not installed; run scripts/setup")
    for tool, package in (_TOOLS | (_OVS_TOOLS if datapath == "ovs" else {})).items():
        if shutil.which(tool, path=tool_path()) is None:
            raise MachineError(f"{tool} is not installed; run scripts/setup, or: sudo apt install {package}")


def check_fabric_runs(hbd: Hbd, datapath: str) -> None:
    if not isinstance(hbd, KHopRing | FixedRings | SwitchedDomains | NoHbd):
        raise InputError(f"cluster.fabric: the packet engine does not build {hbd.label}; use --engine flow")
    if datapath == "ovs" and not isinstance(hbd, KHopRing):
        cure = "leave it out, or use fabric: khop"
        raise InputError(f"--datapath: {hbd.label} has no circuits for Open vSwitch to make; {cure}")


def check_size(spec: RunSpec) -> None:
    dcn = spec.cluster.dcn
    for key, what, count, most in (
        ("cluster.nodes", "nodes", dcn.nodes, MAX_NODES),
        ("cluster.nodes_per_tor", "ToRs", dcn.tors, MAX_TORS),
        ("cluster.nodes_per_tor", "nodes under a ToR", len(dcn.nodes_under(0)), MAX_NODES_PER_TOR),
        ("cluster.uplinks", "uplinks", sum(lower == tor_name(0) for lower, _ in dcn.links()), MAX_UPLINKS),
        ("job.tp", "TP connections", room.tp_connections(spec), MAX_CONNECTIONS),
    ):
        if count > most:
            raise InputError(
                f"{key}: {count:,} {what} are above the packet engine's limit of {most:,}; use --engine flow"
            )
    _check_jobs(spec)
    if not isinstance(spec.cluster.hbd, KHopRing):  # with no controller, there is nothing to measure
        return
    for key, value in (("detection", spec.detection_s), ("switching", spec.switching_s)):
        if value != getattr(RunSpec, f"{key}_s"):
            cure = "leave it out, or use --engine flow"
            raise InputError(f"timing.{key}: the packet engine measures this time and cannot set it; {cure}")


def _check_jobs(spec: RunSpec) -> None:
    hbd = spec.cluster.hbd
    if spec.contended_steps != RunSpec.contended_steps:
        raise InputError("timing.contended_steps: on packets no step is estimated; leave it out, or use --engine flow")
    for key, alone in spec.each_job().items() if isinstance(hbd, FixedRings) else ():
        if (cabled := demand_on(hbd, alone.job.demand).tp) != alone.job.demand.tp:
            raise InputError(
                f"{key}.tp: {hbd.label} is cabled for TP-{cabled}, and on packets no idle GPU passes a smaller "
                "group's traffic on; give every job that size, or use --engine flow"
            )


def check_room(spec: RunSpec) -> None:
    hbd, dcn = spec.cluster.hbd, spec.cluster.dcn
    workers = len(room.gpus_by_worker(spec))
    # For each GPU the lab holds its probe's socket and its counters.
    files = 2 * hbd.nodes * hbd.gpus_per_node + len(dcn.switches) + len(hbd.domains) + workers + 64
    if files > (most := open_files_allowed()):
        cure = "raise it (ulimit -Hn), or use fewer nodes or --engine flow"
        raise MachineError(f"this lab needs {files:,} open files and the hard limit is {most:,}; {cure}")
    if (needed := room.memory_needed(spec)) > (available := room.memory_available()):
        raise MachineError(
            f"this lab needs about {needed / 2**30:,.1f} GiB and {available / 2**30:,.1f} GiB are free; "
            "use fewer nodes, a smaller job.tp_bytes, or --engine flow"
        )


def lab_options(spec: RunSpec, datapath: Datapath, logs: Path) -> LabOptions:
    """On a slow machine, such as an emulated VM, a controller is given longer."""
    slowness = max(1.0, load.frame_s() / 4e-6)
    return LabOptions(logs.absolute(), datapath, patience_s=(8 + spec.cluster.hbd.nodes / 8) * slowness)
