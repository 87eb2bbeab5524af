"""Link rates and latency, as tbf and netem queues that are read back after they are set."""

import json
from collections.abc import Mapping

from hbdlab.core.errors import MachineError
from hbdlab.emulator.packet.network.devices import MTU
from hbdlab.emulator.packet.sandbox.tools import run_tool

_FRAME_BYTES = MTU + 100
_MOST_FRAMES = 7
"""What fits in the kernel's largest packet, of 64 KiB."""


def frames_at_once(phase_bytes: float) -> int:
    """How many frames a port may send as one packet, which costs the host little more than one frame does.

    They arrive early, so they are kept to 1% of what the port sends in a phase.
    """
    return max(1, min(_MOST_FRAMES, int(phase_bytes / 100 / MTU)))


def burst_bytes(rate_bps: float, frames: int = 1) -> int:
    """The token bucket: one packet, and a millisecond's worth so that a late timer costs no throughput."""
    return frames * _FRAME_BYTES + int(rate_bps / 8 * 1e-3)


def shape(network: str, rates_bps: Mapping[str, float], latency_s: float, frames: Mapping[str, int]) -> None:
    """Set the sending rate of devices in one namespace. ``frames`` has those that may send several at once."""
    lines = []
    for device, rate in rates_bps.items():
        burst = burst_bytes(rate, frames.get(device, 1))
        lines.append(f"qdisc replace dev {device} root handle 1: tbf rate {rate:.0f}bit burst {burst} limit 64mb")
        if latency_s:
            delay = f"{latency_s * 1e6:.3f}us"
            lines.append(f"qdisc replace dev {device} parent 1:1 handle 2: netem delay {delay} limit 100000")
        else:  # lets acknowledgements pass the data that goes the other way, as RoCE does
            lines.append(f"qdisc replace dev {device} parent 1:1 handle 2: pfifo_fast")
    try:
        shown = json.loads(run_tool(network, ["tc", "-json"], [*lines, "qdisc show"]))
    except MachineError as error:
        if "netem" not in str(error):
            raise
        cure = "use the VM or --engine flow, or leave the key out"
        raise MachineError(f"cluster.hop_latency: it needs netem, which this kernel lacks; {cure}") from None
    actual = {qdisc["dev"]: qdisc["options"]["rate"] * 8 for qdisc in shown if qdisc["kind"] == "tbf"}
    for device, rate in rates_bps.items():
        if abs(actual.get(device, 0) - rate) > 8 + rate / 1000:
            raise MachineError(f"{network} {device} was set to {rate:.0f} bit/s but reads back {actual.get(device)}")
