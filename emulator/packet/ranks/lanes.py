"""Each rank's place and neighbours in the rings that a collective runs on."""

from collections.abc import Callable, Iterable, Sequence

from hbdlab.controllers.placement.dp_layout import dp_layout
from hbdlab.emulator.packet.network.devices import HBD_DEVICES, Endpoint
from hbdlab.emulator.packet.ranks.orders import Lane
from hbdlab.topologies.addresses import hbd_address
from hbdlab.topologies.cluster import Cluster
from hbdlab.topologies.nodes import Gpu, Group, Link

RingLanes = dict[Gpu, tuple[Lane, ...]]
"""One ring of GPUs."""


def tp_lanes(links: Sequence[Link]) -> RingLanes:
    """Half of the data goes each way round."""
    lanes: RingLanes = {}
    for place, (front, following) in enumerate(links):
        previous, back = links[place - 1]
        ahead = Endpoint(HBD_DEVICES[front.side], hbd_address(following.node, following.gpu))
        behind = Endpoint(HBD_DEVICES[back.side], hbd_address(previous.node, previous.gpu))
        lanes[front.node, front.gpu] = Lane(place, *ahead, *behind), Lane(-place % len(links), *behind, *ahead)
    return lanes


def dp_lanes(
    cluster: Cluster, groups: Iterable[Group], dp: int, endpoint: Callable[[int, int], Endpoint]
) -> list[RingLanes]:
    """A ring of nodes is as many rings of GPUs as a node has: each joins the GPUs of one number."""
    return [
        _dp_ring([(node, gpu) for node in nodes], endpoint)
        for nodes in dp_layout(cluster, sorted(groups), dp).rings()
        for gpu in range(cluster.hbd.gpus_per_node)
    ]


def _dp_ring(gpus: Sequence[Gpu], endpoint: Callable[[int, int], Endpoint]) -> RingLanes:
    ends = [endpoint(*gpu) for gpu in gpus]
    lanes: RingLanes = {}
    for place, (gpu, own) in enumerate(zip(gpus, ends, strict=True)):
        following, previous = ends[(place + 1) % len(ends)], ends[place - 1]
        lanes[gpu] = (Lane(place, own.device, following.address, own.device, previous.address),)
    return lanes
