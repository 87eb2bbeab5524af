"""What each engine refuses of a ``data`` section, before anything starts."""

from hbdlab.core.errors import InputError
from hbdlab.emulator.data.spec import DataSpec
from hbdlab.emulator.spec import RunSpec

MAX_FLOWS = 2_000_000
"""Every answer is played out, and so is every step: with a loader at work, no two steps are alike."""
MAX_CONNECTIONS = 4096
"""Each is a thread in a server."""
MAX_PACKET_SAMPLES = 1_000_000


def check_flow_size(spec: RunSpec, data: DataSpec) -> None:
    steps = spec.job.steps
    if data.loader == "download":
        each = data.samples // data.shard_samples + steps
    else:
        files = data.batch if data.small_files else data.width * (1 + data.batch // data.shard_samples)
        each = (steps + data.prefetch) * files
    if (flows := spec.job.demand.groups * each) > MAX_FLOWS:
        raise InputError(
            f"data: with the {data.loader} loader this run is about {flows:,} transfers, above the flow engine's "
            f"limit of {MAX_FLOWS:,}; use fewer job.steps, job.groups or data.samples"
        )


def check_packet_limits(spec: RunSpec, data: DataSpec, slowdown: float, least_bps: float) -> None:
    if data.server_bps < least_bps:
        raise InputError(
            f"data.rate: a slowdown of {slowdown:.12g} leaves a server {data.server_bps:,.0f} bit/s, below the packet "
            f"engine's limit of {least_bps:,}; raise the rate, lower slowdown, or use --engine flow"
        )
    if (connections := spec.job.demand.groups * data.lanes * data.servers) > MAX_CONNECTIONS:
        raise InputError(
            f"data: the readers would open {connections:,} connections, above the packet engine's limit of "
            f"{MAX_CONNECTIONS:,}; use fewer data.servers, a lower data.concurrency, or --engine flow"
        )
    if data.samples > MAX_PACKET_SAMPLES:
        raise InputError(
            f"data.samples: {data.samples:,} are above the packet engine's limit of {MAX_PACKET_SAMPLES:,}; "
            "use fewer, or --engine flow"
        )
