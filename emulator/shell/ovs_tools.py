"""Open vSwitch's command-line tools, as the live lab and its user run them."""

import os
import shlex
import shutil
import subprocess
from pathlib import Path

from hbdlab.core.errors import ExperimentError, InputError, MachineError
from hbdlab.emulator.packet.network.devices import SWITCH_SOCKETS, switch_socket
from hbdlab.emulator.spec import Datapath
from hbdlab.topologies.nodes import node_name

_FOLDER = Path("/run/ovs-tools")
"""In the sandbox's own /run."""
_TAKE_A_VALUE = ("-O", "--protocols", "-F", "--flow-format", "-P", "--packet-in-format", "-t", "--timeout")
_NO_DAEMON = "these switches are not Open vSwitch; use ovs-ofctl show n0, or start the lab with --datapath ovs"


def publish_ovs_tools(datapath: Datapath) -> None:
    """Put scripts ahead of the tools on the PATH of every program that the lab starts from now on."""
    scripts = {}
    if real := shutil.which("ovs-ofctl"):
        # By itself it offers only OpenFlow 1.0, and no variable changes that. A user's own -O comes later, and wins.
        scripts["ovs-ofctl"] = f'exec {shlex.quote(real)} -O OpenFlow13 "$@"'
    if datapath != "ovs":
        scripts |= {tool: f"echo '{tool}: {_NO_DAEMON}' >&2; exit 1" for tool in ("ovs-vsctl", "ovs-appctl")}
    _FOLDER.mkdir()
    for tool, text in scripts.items():
        (_FOLDER / tool).write_text(f"#!/bin/sh\n{text}\n")
        (_FOLDER / tool).chmod(0o755)
    os.environ["PATH"] = os.pathsep.join([str(_FOLDER), *os.get_exec_path()])
    os.environ["OVS_RUNDIR"] = str(SWITCH_SOCKETS)


def ofctl(node: int, words: list[str], text: str = "") -> str:
    """Run ``ovs-ofctl`` on a node's switch. ``words`` are all its arguments but the switch."""
    if not shutil.which("ovs-ofctl"):
        raise MachineError("ovs-ofctl is not installed; run scripts/setup, or: sudo apt install openvswitch-common")
    after = _command_at(words) + 1
    command = ["ovs-ofctl", "--no-names", *words[:after], f"unix:{switch_socket(node)}", *words[after:]]
    done = subprocess.run(command, input=text, capture_output=True, text=True, check=False)
    if done.returncode:
        raise ExperimentError(f"{node_name(node)}: {' '.join(done.stderr.split())}")
    return done.stdout


def _command_at(words: list[str]) -> int:
    """Options may come before the command."""
    for place, (before, word) in enumerate(zip(["", *words], words, strict=False)):
        if not word.startswith("-") and before not in _TAKE_A_VALUE:
            return place
    raise InputError("give ovs-ofctl a command, such as dump-flows; sh ovs-ofctl --help lists them")
