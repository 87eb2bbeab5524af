"""What an aborted collective leaves in the links' queues.

TCP hands a shaper a whole window at once, which at a slowed rate is much of a collective. Closing the socket does not
take that back: it would go on crossing the links, be counted, and hold up whatever runs next. A queue can only be
emptied whole, so those that may hold somebody else's packets are left to drain.
"""

from collections.abc import Collection, Iterable

from hbdlab.emulator.packet.network import devices
from hbdlab.emulator.packet.network.links import LabNetwork
from hbdlab.emulator.packet.network.topo import End
from hbdlab.emulator.packet.ranks.ring_run import RingRun
from hbdlab.topologies.nodes import gpu_name

Port = tuple[str, str]
"""A GPU's name, and one of its devices."""


class Leftovers:
    def __init__(self, network: LabNetwork) -> None:
        self._network = network
        self.also_in_use: set[Port] = set()
        """The DCN ports that something besides the ranks sends on."""
        links = [(link.intf1.end, link.intf2.end) for link in network.net.links]
        self._links: dict[Port, tuple[End, End]] = {(end.node, end.device): link for link in links for end in link}
        self._dcn = [end for link in links for end in link if end.rate_bps and not end.hbd]

    def discard(self, aborted: Collection[RingRun], under_way: Collection[RingRun]) -> None:
        """Call it once the aborted collectives' ranks have closed their sockets, and before they make new ones."""
        stopped, in_use = _ports(aborted), _ports(under_way) | self.also_in_use
        ends = {end for port in stopped - in_use for end in self._links.get(port, ()) if end.rate_bps}
        if _any_in_the_dcn(stopped) and not _any_in_the_dcn(in_use):
            ends.update(self._dcn)
        self._network.empty_queues(ends)


def _ports(runs: Iterable[RingRun]) -> set[Port]:
    return {
        (gpu_name(*gpu), device)
        for run in runs
        for gpu, lanes in run.lanes.items()
        for lane in lanes
        for device in (lane.send_device, lane.receive_device)
    }


def _any_in_the_dcn(ports: Iterable[Port]) -> bool:
    return any(device not in devices.HBD_DEVICES for _, device in ports)
