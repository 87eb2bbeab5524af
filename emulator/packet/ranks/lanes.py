"""Each rank's place and neighbours in the rings that a collective runs on."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from hbdlab.controllers.placement.dp_layout import dp_layout
from hbdlab.emulator.packet.network.devices import HBD_DEVICES, SWITCHED_DEVICE, DcnEndpoints, Endpoint
from hbdlab.emulator.packet.ranks.orders import Lane
from hbdlab.emulator.workloads.collectives import CollectiveKind
from hbdlab.topologies.addresses import hbd_address
from hbdlab.topologies.cluster import Cluster
from hbdlab.topologies.hbd.base import Hbd
from hbdlab.topologies.nodes import Gpu, Group, Link

RingLanes = dict[Gpu, tuple[Lane, ...]]
"""One ring of GPUs."""


def two_way_lanes(links: Sequence[Link]) -> RingLanes:
    """Half of the data goes each way round."""
    lanes: RingLanes = {}
    for place, (front, following) in enumerate(links):
        previous, back = links[place - 1]
        ahead = Endpoint(HBD_DEVICES[front.side], hbd_address(following.node, following.gpu))
        behind = Endpoint(HBD_DEVICES[back.side], hbd_address(previous.node, previous.gpu))
        lanes[front.node, front.gpu] = Lane(place, *ahead, *behind), Lane(-place % len(links), *behind, *ahead)
    return lanes


def routed_lanes(hbd: Hbd, group: Group, kind: CollectiveKind, dcn_endpoint: DcnEndpoints) -> RingLanes:
    """A TP group's, in node order."""
    return routed_ring(hbd, hbd.gpus(group), dcn_endpoint, direct=kind == "all-to-all")


def routed_ring(hbd: Hbd, gpus: Sequence[Gpu], dcn_endpoint: DcnEndpoints, *, direct: bool) -> RingLanes:
    """Through switches: one way round, or if ``direct`` from each GPU straight to each other."""
    domain_of = {node: hbd.domains_of([node]) for node, _ in gpus}

    def way(own: Gpu, other: Gpu) -> Endpoint:
        """Our device, and their address."""
        if domain_of[own[0]] & domain_of[other[0]]:
            return Endpoint(SWITCHED_DEVICE, hbd_address(*other))
        return Endpoint(dcn_endpoint(*own).device, dcn_endpoint(*other).address)

    def lane(place: int, shift: int) -> Lane:
        own, following, previous = gpus[place], gpus[(place + shift) % len(gpus)], gpus[place - shift]
        return Lane(place, *way(own, following), *way(own, previous), shift if direct else 0)

    shifts = _staggered_shifts([frozenset(domain_of[node]) for node, _ in gpus]) if direct else [[1]] * len(gpus)
    return {gpu: tuple(lane(place, shift) for shift in shifts[place]) for place, gpu in enumerate(gpus)}


def _staggered_shifts(domains: Sequence[frozenset[int]]) -> list[list[int]]:
    """For each rank of an all-to-all, how far ahead the others are, in the order in which it sends to them.

    Blocks leave a port in that order. By distance alone, all of a domain's ranks would send their first block across
    the DCN to the same GPU, whose port would be full while its neighbours' were idle.
    """
    ranks = len(domains)
    members: dict[object, list[int]] = defaultdict(list)
    for place, domain in enumerate(domains):
        members[domain or place].append(place)  # with no HBD, each GPU stands alone
    blocks = list(members.values())
    shifts: list[list[int]] = [[] for _ in domains]
    for number, own in enumerate(blocks):
        for seat, place in enumerate(own):
            in_turn = blocks[number:] + blocks[:number]
            targets = [block[(seat + turn) % len(block)] for block in in_turn for turn in range(len(block))]
            shifts[place] = [(target - place) % ranks for target in targets if target != place]
    return shifts


def dp_lanes(cluster: Cluster, groups: Iterable[Group], dp: int, endpoint: DcnEndpoints) -> list[RingLanes]:
    """A ring of nodes is as many rings of GPUs as a node has: each joins the GPUs of one number."""
    return [
        _dp_ring([(node, gpu) for node in nodes], endpoint)
        for nodes in dp_layout(cluster, sorted(groups), dp).rings()
        for gpu in range(cluster.hbd.gpus_per_node)
    ]


def one_way_lanes(hbd: Hbd, pairs: Iterable[tuple[int, int]], endpoint: DcnEndpoints) -> list[RingLanes]:
    """From each GPU of a pair's first node to the same GPU of its second."""
    rings = [_dp_ring([(node, gpu) for node in pair], endpoint) for pair in pairs for gpu in range(hbd.gpus_per_node)]
    return list(map(one_way, rings))


def one_way(pair: RingLanes) -> RingLanes:
    """A ring of two in which only the first sends."""
    return {gpu: (lane._replace(one_way=True),) for gpu, (lane,) in pair.items()}


def _dp_ring(gpus: Sequence[Gpu], endpoint: DcnEndpoints) -> RingLanes:
    ends = [endpoint(*gpu) for gpu in gpus]
    lanes: RingLanes = {}
    for place, (gpu, own) in enumerate(zip(gpus, ends, strict=True)):
        following, previous = ends[(place + 1) % len(ends)], ends[place - 1]
        lanes[gpu] = (Lane(place, own.device, following.address, own.device, previous.address),)
    return lanes
