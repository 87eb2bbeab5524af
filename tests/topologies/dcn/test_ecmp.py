import json
import subprocess
from ipaddress import IPv4Address
from pathlib import Path

import numpy as np
import pytest

from hbdlab.topologies.dcn.ecmp import Hashers, Headers
from hbdlab.topologies.dcn.routes import HASH_FIELDS

ROUTER = """
cd /proc/sys/net/ipv4
echo 3 > fib_multipath_hash_policy; echo $1 > fib_multipath_hash_fields; echo $2 > fib_multipath_hash_seed
echo 1 > ip_forward; echo 0 > conf/all/rp_filter; echo 0 > conf/default/rp_filter
exec ip -json -batch -
"""


def kernel_choices(seed, width, headers):
    """The next hop that a Linux router, in a namespace of its own, picks for each flow."""
    unshare = ["unshare", "--net", "--map-root-user"]
    if not Path("/proc/sys/net/ipv4/fib_multipath_hash_seed").exists() or subprocess.call([*unshare, "true"]):
        pytest.skip("this needs Linux 6.11 or later, and a network namespace")
    lines = []
    for hop in range(width + 1):
        lines += [f"link add a{hop} up type veth peer name b{hop}", f"link set b{hop} up"]
    lines += ["link set lo up", "route add 10.0.0.0/8 " + " ".join(f"nexthop dev a{hop}" for hop in range(width))]
    lines += [
        f"route get {IPv4Address(target)} from {IPv4Address(source)} iif a{width} "
        f"ipproto tcp sport {1024 + flow} dport {headers.port}"
        for flow, (source, target) in enumerate(zip(headers.sources.tolist(), headers.targets.tolist(), strict=True))
    ]
    command = [*unshare, "sh", "-ec", ROUTER, "router", str(HASH_FIELDS), str(seed)]
    shown = subprocess.run(command, input="\n".join(lines), text=True, capture_output=True, check=True).stdout
    return [int(json.loads(line)[0]["dev"][1:]) for line in shown.splitlines()]


@pytest.mark.parametrize(("seed", "width", "port"), [(1, 2, 5002), (2**31 - 1, 3, 80), (20260101, 7, 5002)])
def test_flows_take_the_next_hops_that_linux_gives_them(seed, width, port):
    headers = Headers(*np.random.default_rng(seed).integers(10 << 24, 11 << 24, (2, 200)), port)
    chosen = Hashers(np.array([5, seed])).choose(np.ones(200, int), headers, width)
    assert chosen.tolist() == kernel_choices(seed, width, headers)


def test_a_switch_spreads_flows_over_the_next_hops_that_are_left_as_if_it_had_no_others():
    headers = Headers(*np.random.default_rng(0).integers(10 << 24, 11 << 24, (2, 200)), 5002)
    chosen = Hashers(np.array([9])).choose(np.zeros(200, int), headers, np.tile([True, False, True, True], (200, 1)))
    assert chosen.tolist() == [(0, 2, 3)[hop] for hop in kernel_choices(9, 3, headers)]
