"""Start and stop of 64 nodes with the Fat-Tree, beside stock Mininet and Open vSwitch on the same graph.

The stock side only builds, starts and stops. Ours also shapes and routes, starts the controller and 256 ranks, forms
the groups and runs a step.
"""

import os
import subprocess
import time
from functools import partial

from figures import report

import hbdlab
from hbdlab.emulator.packet.sandbox.launch import run_sandboxed
from hbdlab.emulator.spec import RunSpec
from hbdlab.experiments.scenario import to_spec

SCENARIO = {"cluster": {"nodes": 64, "tors_per_pod": 8}, "job": {"tp": 16, "steps": 1, "tp_bytes": 4}}


def stock(spec: RunSpec, _: object) -> None:
    from mininet.net import Mininet
    from mininet.node import OVSSwitch

    from hbdlab.emulator.packet.circuits.cabling import cable_ring
    from hbdlab.emulator.packet.circuits.ovs import has_kernel_module
    from hbdlab.emulator.packet.network.topo import ClusterTopo

    os.mkdir("/run/openvswitch")
    os.environ.update(dict.fromkeys(("OVS_RUNDIR", "OVS_DBDIR", "OVS_LOGDIR"), "/run/openvswitch"))
    for command in (
        "ovsdb-tool create",
        "ovsdb-server --remote=punix:/run/openvswitch/db.sock --detach --pidfile -vconsole:off -vsyslog:off",
        "ovs-vsctl --no-wait init",
        "ovs-vswitchd --detach --pidfile -vconsole:off -vsyslog:off",
    ):
        subprocess.run(command.split(), check=True)
    Mininet.inited = True  # Mininet.init would write sysctls of the whole machine
    graph = ClusterTopo(spec)
    cable_ring(graph, spec.cluster.ring)
    graph.add_dcn(spec)
    net = Mininet(
        switch=partial(OVSSwitch, datapath="kernel" if has_kernel_module() else "user", batch=True), controller=None
    )
    for name in graph.nodes():
        if graph.isSwitch(name) and name.startswith("n"):
            net.addSwitch(name, dpid=graph.nodeInfo(name)["dpid"])
        else:
            net.addHost(name)
    for one, other in graph.links():
        net.addLink(one, other)
    net.start()
    net.stop()


def timed(work: partial) -> float:
    began = time.monotonic()
    work()
    return time.monotonic() - began


def main() -> None:
    ours = timed(partial(hbdlab.run, SCENARIO))
    time.sleep(5)  # the kernel frees namespaces after their last process has gone
    theirs = timed(partial(run_sandboxed, partial(stock, to_spec(hbdlab.load_scenario(SCENARIO), 64000))))
    measured = f"{ours:.1f} s, {theirs / ours:.1f} times faster"
    report("64 nodes, start and stop", measured, baseline=f"{theirs:.1f} s", target="3 times", met=theirs >= 3 * ours)


if __name__ == "__main__":
    main()
