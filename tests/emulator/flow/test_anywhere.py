"""The whole program on the flow engine, in a Python that has lost what Windows and macOS lack."""

import json
import os
import subprocess
import sys

NOT_LINUX = """
import asyncio, os, select, signal, socket, subprocess, sys

for module in ("fcntl", "resource", "pwd", "grp", "termios", "mininet", "scapy", "os_ken", "hbdlab.emulator.packet"):
    sys.modules[module] = None
for module, names in {
    os: "fork getuid geteuid killpg setsid sched_getaffinity unshare wait4",
    signal: "SIGKILL SIGCHLD SIGHUP SIGUSR1 SIGALRM",
    socket: "AF_NETLINK AF_PACKET AF_UNIX",
}.items():
    for name in names.split():
        vars(module).pop(name, None)

# Windows locks a folder with a file that it deletes on closing. Only modules that ask are told where they run.
from types import SimpleNamespace
from hbdlab.core import folders, forks
folders.sys = forks.sys = SimpleNamespace(platform="win32")
os.O_TEMPORARY = 0

from hbdlab.cli import main
main()
"""


def test_it_needs_nothing_of_linux_and_the_same_seed_gives_the_same_events(tmp_path):
    faults = "random_faults={count: 8, over: 4s, repair_after: 1s, parts: [node, fibre, switch, uplink]}"
    settings = [f"--set={each}" for each in (faults, "cluster.nodes=16", "job.groups=4", "job.restart_time=1s")]
    for name in "12":
        command = [sys.executable, "-P", "-c", NOT_LINUX, "run", "failover", "--engine=flow", "--out", name, *settings]
        done = subprocess.run(
            command, cwd=tmp_path, env=os.environ | {"PYTHONHASHSEED": name}, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stderr
    one, other = (json.loads((tmp_path / name / "result.json").read_text()) | {"startup_s": 0} for name in "12")
    assert (one["steps_done"], one) == (10, other)
    assert (tmp_path / "1/events.jsonl").read_bytes() == (tmp_path / "2/events.jsonl").read_bytes()
    assert (tmp_path / "1/throughput.png").exists()
