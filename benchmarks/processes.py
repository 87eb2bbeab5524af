"""The processes of a lab, seen from outside it."""

import json
import mmap
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path


def start(scenario: dict | str, folder: Path, *options: str, python: str = sys.executable) -> subprocess.Popen[str]:
    """``hbdlab run``, with its results in ``folder``/out."""
    if isinstance(scenario, dict):
        (folder / "scenario.json").write_text(json.dumps(scenario))
        scenario = "scenario.json"
    command = [python, "-P", "-m", "hbdlab", "run", scenario, "--out", "out", "--json", *options]
    return subprocess.Popen(command, cwd=folder, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True)


def family(pid: int) -> dict[int, str]:
    """A process and all that it started: the name of each, by its id."""
    names, waiting = {}, [pid]
    for member in waiting:
        with suppress(OSError):
            controller = b"controllers.frameworks.launcher" in Path(f"/proc/{member}/cmdline").read_bytes()
            names[member] = "controller" if controller else Path(f"/proc/{member}/comm").read_text().strip()
            for task in Path(f"/proc/{member}/task").iterdir():
                waiting += map(int, (task / "children").read_text().split())
    return names


def kib(path: str, key: str) -> int:
    """One line of a file like /proc/meminfo; 0 if its process has gone."""
    with suppress(OSError):
        return next((int(line.split()[1]) for line in Path(path).read_text().splitlines() if line.startswith(key)), 0)
    return 0


def _used_kib() -> int:
    kinds = ("AnonPages", "Shmem", "SUnreclaim", "PageTables", "Percpu", "VmallocUsed")
    [tcp] = [line for line in Path("/proc/net/sockstat").read_text().splitlines() if line.startswith("TCP:")]
    return sum(kib("/proc/meminfo", f"{kind}:") for kind in kinds) + int(tcp.split()[-1]) * mmap.PAGESIZE // 1024


def run_measured(
    scenario: dict | str, folder: Path, *options: str, python: str = sys.executable
) -> tuple[dict, float, float]:
    """The result, the seconds from launch to exit, and the peak growth in GiB of the whole machine's memory.

    The machine's figure counts what the kernel holds for the lab: namespaces, interfaces, page tables and
    the data in sockets.
    """
    before = peak = _used_kib()
    began, process = time.monotonic(), start(scenario, folder, *options, python=python)
    while process.poll() is None:
        peak = max(peak, _used_kib())
        time.sleep(0.05)
    seconds = time.monotonic() - began
    if process.returncode:
        sys.exit(process.communicate()[1])
    return json.loads((folder / "out/result.json").read_text()), seconds, (peak - before) / 2**20
