"""Link rates and latency, as tbf and netem queues that are read back after they are set."""

from collections.abc import Iterable, Mapping
from socket import if_nametoindex

from hbdlab.core.errors import MachineError
from hbdlab.emulator.packet.network.devices import MTU
from hbdlab.emulator.packet.network.netlink import request
from hbdlab.emulator.packet.network.queues import acknowledgements_first, shaped_rates_bps, token_bucket
from hbdlab.emulator.packet.sandbox.namespaces import inside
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
    with inside(network):
        indexes, messages = {device: if_nametoindex(device) for device in rates_bps}, []
        for device, rate in rates_bps.items():
            messages.append(token_bucket(indexes[device], rate, burst_bytes(rate, frames.get(device, 1))))
            if not latency_s:  # acknowledgements pass the data that goes the other way, as in RoCE
                messages.append(acknowledgements_first(indexes[device]))
        try:
            request(messages)
        except OSError as error:
            raise MachineError(f"cannot shape a link of {network} ({error.strerror}); run hbdlab doctor") from None
        actual = shaped_rates_bps()
    for device, rate in rates_bps.items():
        if abs((read := actual.get(indexes[device], 0)) - rate) > 8 + rate / 1000:
            raise MachineError(f"{network} {device} was set to {rate:.0f} bit/s but reads back {read}")
    if latency_s:
        _delay(network, rates_bps, latency_s)


def _delay(network: str, its_devices: Iterable[str], latency_s: float) -> None:
    netem = f"netem delay {latency_s * 1e6:.3f}us limit 100000"
    try:
        run_tool(
            network, ["tc"], [f"qdisc replace dev {device} parent 1:1 handle 2: {netem}" for device in its_devices]
        )
    except MachineError:
        cure = "use the VM or --engine flow, or leave the key out"
        raise MachineError(f"cluster.hop_latency: it needs netem, which this kernel lacks; {cure}") from None
