"""Mininet's classes, changed so that a thousand hosts start in seconds.

A node starts its shell only when it is first given a command, links are made over netlink, and nothing is taken
apart at the end, because the sandbox dies whole.
"""

from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import count
from typing import Any

from mininet.link import Intf, Link
from mininet.net import Mininet
from mininet.node import Host, Node, Switch

from hbdlab.core.errors import MachineError
from hbdlab.emulator.packet.network import devices as addresses
from hbdlab.emulator.packet.network import netlink
from hbdlab.emulator.packet.network.topo import End
from hbdlab.emulator.packet.sandbox.namespaces import create_network, inside, network_descriptor, set_sysctls
from hbdlab.topologies.dcn.routes import HASH_FIELDS

# IPv6 makes every change of a link many times slower, and would add its own chatter to the counters.
_NO_IPV6 = {"ipv6/conf/default/disable_ipv6?": 1}
_ANY_PATH = {"ipv4/conf/all/rp_filter": 0, "ipv4/conf/default/rp_filter": 0}
_HOST = {
    **_NO_IPV6,
    **_ANY_PATH,
    "ipv4/ip_forward": 0,
    # A collective is bursts with pauses between, on a fabric that loses nothing.
    "ipv4/tcp_slow_start_after_idle": 0,
    "ipv4/tcp_early_retrans": 0,
    "ipv4/tcp_no_metrics_save": 1,
}
_ROUTER = {
    **_NO_IPV6,
    **_ANY_PATH,
    "ipv4/ip_forward": 1,
    # Hash the headers themselves. Policy 1 reuses the sender's random socket hash, so no run would repeat.
    "ipv4/fib_multipath_hash_policy": 3,
    "ipv4/fib_multipath_hash_fields": HASH_FIELDS,
}

# Other threads make the namespaces while the first links are made. Mininet adds routers last, and cables them first.
_host_maker, _router_maker = ThreadPoolExecutor(1), ThreadPoolExecutor(1)


def enter_command(name: str) -> list[str]:
    """The words that run the command after them on a node, with the node's network, host name and /sys."""
    become = 'hostname "$0"; mount -t sysfs sysfs /sys 2>/dev/null; exec "$@"'  # some containers forbid the mount
    return ["nsenter", f"--net=/run/netns/{name}", "unshare", "--uts", "--mount", "sh", "-c", become, name]


class _ShellOnDemand(Node):
    inNamespace: bool
    shell: Any
    _wanted = False
    _created: Future[None] | None = None
    after_command: Callable[[], None] | None = None
    """Called before ``cmd`` and ``pexec`` return, so that the lab can follow what the command did."""

    @property
    def network(self) -> str | None:
        """The name of its network namespace, which then exists; None for the sandbox's own."""
        if self._created:
            self._created.result()
        return self.name if self.inNamespace else None

    def startShell(self, mnopts: str | None = None) -> None:
        if self._wanted:
            own, self.inNamespace = self.network, False  # or mnexec would make a second namespace
            self._enter = enter_command(own) if own else []
            try:
                super().startShell(mnopts)
            except KeyboardInterrupt:  # a half-started shell would answer out of step; the next command starts another
                if self.shell:
                    self.shell.kill()
                self.shell, self.waiting, self._wanted = None, False, False
                raise
            finally:
                self.inNamespace = bool(own)

    def _popen(self, cmd: list[str], **params: Any) -> Any:
        return super()._popen(cmd if self.shell else self._enter + cmd, **params)

    def _wake(self) -> None:
        if not self._wanted:
            self._wanted = True
            self.startShell()

    def cmd(self, *args: Any, **kwargs: Any) -> Any:
        self._wake()
        output = super().cmd(*args, **kwargs)
        if self.after_command:
            self.after_command()
        return output

    def pexec(self, *args: Any, **kwargs: Any) -> Any:
        outcome = super().pexec(*args, **kwargs)
        if self.after_command:
            self.after_command()
        return outcome

    def sendCmd(self, *args: Any, **kwargs: Any) -> Any:
        self._wake()
        return super().sendCmd(*args, **kwargs)

    def popen(self, *args: Any, **kwargs: Any) -> Any:
        self._wake()
        return super().popen(*args, **{"mncmd": ["setsid", *self._enter], **kwargs})


class LabHost(_ShellOnDemand, Host):
    def __init__(self, name: str, **params: Any) -> None:
        self._created = _host_maker.submit(create_network, name, _HOST)
        super().__init__(name, **params)

    def defaultIntf(self) -> Any:
        """The port that reaches every other host."""
        return self.nameToIntf.get(addresses.DCN_DEVICE) or super().defaultIntf()


class LabSwitch(_ShellOnDemand, Switch):
    """A node's optical switch, whose ports lie in the sandbox's own namespace, or a router of the Fat-Tree."""

    def __init__(self, name: str, dpid: str = "0", router: bool = False, **params: Any) -> None:
        if router:
            self._created = _router_maker.submit(create_network, name, _ROUTER)
        # Switch.__init__ would start the shell, only to bring up a loopback that is up.
        Node.__init__(self, name, **params | {"inNamespace": router})
        self.dpid, self.opts, self.listenPort, self.controlIntf = dpid, "", None, None

    def start(self, controllers: object) -> None:
        """The datapath is started for all switches at once, by the lab."""

    def dpctl(self, command: str, *arguments: str) -> Any:
        """Run ``ovs-ofctl`` on this switch, as Mininet's ``OVSSwitch`` does."""
        return self.cmd("ovs-ofctl", command, self.name, *arguments)


class LabIntf(Intf):
    end: End

    def config(self, **params: Any) -> dict[str, Any]:
        """Interfaces are configured in one batch for each namespace, after all are made."""
        return {}

    @property
    def label(self) -> str:
        """Its name with its node's, since every GPU has a dcn0. An optical port's name has that already."""
        return self.end.device if self.end.port else f"{self.end.node}:{self.end.device}"

    @property
    def peer(self) -> "LabIntf":
        other: LabIntf = self.link.intf2 if self.link.intf1 is self else self.link.intf1
        return other

    def status(self) -> str:
        """Mininet's own says OK of any interface that exists."""
        try:
            with inside(self.node.network):
                return "OK" if netlink.has_carrier(self.name) else "DOWN"
        except OSError:
            return "MISSING"


class LabLink(Link):
    # Both ends need different ifindexes, or the kernel delays the carrier event by up to a second.
    _indexes = count(addresses.FIRST_FREE_INDEX)

    def __init__(self, node1: Any, node2: Any, ends: tuple[End, End], **params: Any) -> None:
        self._ends = one, other = ends
        ports = [node.newPort() if end.port is None else end.port for node, end in ((node1, one), (node2, other))]
        super().__init__(node1, node2, *ports, one.device, other.device, addresses.MAC, addresses.MAC, LabIntf)
        self.intf1.end, self.intf2.end = ends

    def __str__(self) -> str:
        return f"{self.intf1.label}<->{self.intf2.label}"

    def makeIntfPair(self, name1: str, name2: str, mac1: str, mac2: str, node1: Any, node2: Any, **_: Any) -> None:
        with network_descriptor(node1.network) as first, network_descriptor(node2.network) as second:
            one, other = (
                netlink.veth_end(end.device, end.index or next(self._indexes), network, mac1, addresses.MTU)
                for end, network in zip(self._ends, (first, second), strict=True)
            )
            try:
                netlink.request([netlink.add_veth(one, other)])
            except OSError as error:
                raise MachineError(f"cannot make a veth pair ({error.strerror}); run hbdlab doctor") from None


class LabNet(Mininet):
    def __init__(self, topo: Any) -> None:
        # Mininet.init would write sysctls of the whole machine, and setup would look for ifconfig.
        Mininet.inited = Node.isSetup = LabHost.isSetup = LabSwitch.isSetup = True
        set_sysctls(_NO_IPV6 | {"ipv4/ip_forward": 0})
        super().__init__(topo, switch=LabSwitch, host=LabHost, controller=None, link=LabLink)

    def configHosts(self) -> None:
        for host in self.hosts:
            host.defaultIntf().ip, host.defaultIntf().prefixLen = host.params["ip"], 32

    def stop(self) -> None:
        """Nothing to do: the sandbox takes everything with it."""
