"""Mininet's ``iperf``, made again: the original needs telnet, kills every iperf, and hangs on iperf 2.1's output."""

import re
import shutil
import subprocess
from collections.abc import Sequence
from itertools import count
from typing import Any

from mininet.log import output

from hbdlab.core.errors import ExperimentError, MachineError

_RATE = re.compile(r"[\d.]+ \w+/sec")
_ports = count(5201)  # the ranks listen on iperf's own 5001
_GRACE_S = 10


def iperf(
    net: Any,
    hosts: Sequence[Any] | None = None,
    l4Type: str = "TCP",
    udpBw: str = "10M",
    fmt: str | None = None,
    seconds: float = 5,
    port: int | None = None,
) -> list[str]:
    """The server's rate and the client's, after ``udpBw`` for UDP, as Mininet gives them."""
    if not shutil.which("iperf"):
        raise MachineError("iperf is not installed; run scripts/setup, or: sudo apt install iperf")
    client, server = hosts or (net.hosts[0], net.hosts[-1])
    output(f"*** Iperf: testing {l4Type} bandwidth between {client} and {server}\n")
    udp = l4Type == "UDP"
    shared = ["iperf", "-p", str(port or next(_ports)), *(["-u"] if udp else []), *(["-f", fmt] if fmt else [])]
    # Without a limit on what is unsent, the client would count its socket's buffer, and take long to empty it.
    sending = ["-b", udpBw] if udp else ["-w", "128K"]
    pipes = {"stdin": subprocess.DEVNULL, "stderr": subprocess.STDOUT, "text": True}
    started = [server.popen([*shared, "-s", "-P", "1"], **pipes)]
    try:
        next((line for line in started[0].stdout if "listening" in line), None)
        started.append(client.popen([*shared, "-c", server.IP(), "-t", str(seconds), *sending], **pipes))
        sent = started[1].communicate(timeout=seconds + _GRACE_S)[0]
        if started[1].returncode or not _RATE.search(sent):
            cause = next((line for line in sent.splitlines() if "fail" in line.lower()), " ".join(sent.split()))
            raise ExperimentError(f"iperf from {client} to {server} measured nothing ({cause})")
        started[0].wait(_GRACE_S)
        rates = [_RATE.findall(started[0].stdout.read())[-1], _RATE.findall(sent)[0]]
    except (subprocess.TimeoutExpired, IndexError):
        raise ExperimentError(f"iperf from {client} got no answer from {server}; trace shows how far it got") from None
    finally:
        for process in started:
            process.kill()
            process.wait()
    result = [udpBw, *rates] if udp else rates
    output(f"*** Results: {result}\n")
    return result
