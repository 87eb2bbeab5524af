"""IP routes over the HBD: a GPU reaches every GPU of its ring, relayed by those between, or of its domain.

A collective talks only to its neighbours and needs none of this. Programs such as ping and MPI do.
"""

from collections.abc import Collection, Mapping

from hbdlab.core.errors import MachineError
from hbdlab.emulator.packet.network import devices
from hbdlab.emulator.packet.network.routing import tcp_options, via
from hbdlab.emulator.packet.sandbox.namespaces import inside, set_sysctls
from hbdlab.emulator.packet.sandbox.tools import in_parallel, run_tool
from hbdlab.emulator.spec import RunSpec
from hbdlab.topologies.addresses import HBD_PREFIX, dcn_address, hbd_address
from hbdlab.topologies.hbd.routes import RingTable
from hbdlab.topologies.nodes import Gpu, GpuPort, gpu_name


class RingRoutes:
    def __init__(self, spec: RunSpec, *, for_a_while: bool = False) -> None:
        """Those that are only ``for_a_while`` stand in the way of no collective, which may have the hosts next."""
        self._spec, self._for_a_while = spec, for_a_while
        self._installed: Mapping[Gpu, RingTable] = {}

    def follow(self, tables: Mapping[Gpu, RingTable], raised: Collection[GpuPort]) -> None:
        """``raised`` are the ports that have been down since the last call, and so have lost their routes."""
        emptied = {(port.node, port.gpu) for port in raised}
        changed = [gpu for gpu, table in tables.items() if gpu in emptied or table != self._installed.get(gpu)]
        in_parallel(lambda gpu: self._install(gpu, tables[gpu], gpu in emptied), changed)
        self._installed = tables

    def withdraw(self) -> None:
        """Take away those that were ``for_a_while``."""

        def clear(gpu: Gpu) -> None:
            addresses = [address for other in self._installed[gpu] for address in self._addresses(other)]
            run_tool(gpu_name(*gpu), ["ip"], [f"route flush exact {address}" for address in addresses])

        in_parallel(clear, self._installed)
        self._installed = {}

    def _addresses(self, gpu: Gpu) -> tuple[str, str]:
        return hbd_address(*gpu), dcn_address(self._spec.cluster.dcn, *gpu)

    def _install(self, gpu: Gpu, table: RingTable, afresh: bool) -> None:
        name, before, lines = gpu_name(*gpu), self._installed.get(gpu), []
        if before is None:
            with inside(name):
                set_sysctls({"ipv4/ip_forward": 1, "ipv4/ip_default_ttl": 255})
            if not self._for_a_while:  # or a packet for a stranger would be relayed to and fro until its time ran out
                lines.append(f"route add unreachable {HBD_PREFIX}")
            before = {}
        options = tcp_options(self._spec.hbd_bps / 2)
        for other, side in table.items() if afresh else table.items() - before.items():
            for address, own in zip(self._addresses(other), self._addresses(gpu), strict=True):
                lines.append(f"route replace {address} {via(devices.HBD_DEVICES[side])} src {own} {options}")
        for other in before.keys() - table.keys():
            lines += [f"route flush exact {address}" for address in self._addresses(other)]
        try:
            run_tool(name, ["ip", "-force"], lines)
        except MachineError:
            if gpu not in self._installed:  # later, it is a port that the user has taken down by hand
                raise
