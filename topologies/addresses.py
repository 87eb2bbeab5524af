"""The address plan. ECMP hashes addresses, so both engines must give every host the same one.

In the DCN a host is 10.ToR.place.port, where ``place`` counts the nodes under that ToR. Past ToR 255 it runs on into
11.0.0.0, which is harmless since a lab has no route out. The functions that give numbers take arrays too.
"""

from hbdlab.topologies.dcn.base import Dcn, Numbers

DCN_PREFIX = "10.0.0.0/7"
HBD_PREFIX = "172.16.0.0/12"
_FIRST_SERVER = 128
"""Servers share the first place under their ToR with a node, above its GPUs."""


def tor_prefix(tor: int) -> str:
    return f"{dotted((10 << 24) + (tor << 16))}/16"


def gpu_number(dcn: Dcn, node: Numbers, gpu: Numbers) -> Numbers:
    """A GPU's address in the DCN, as a number."""
    tor, place = dcn.attachment(node, gpu)
    number: Numbers = (10 << 24) + (tor << 16) + (place << 8) + gpu + 1
    return number


def server_number(tor: int, server: int) -> int:
    return (10 << 24) + (tor << 16) + _FIRST_SERVER + server


def dcn_address(dcn: Dcn, node: int, gpu: int) -> str:
    return dotted(gpu_number(dcn, node, gpu))


def server_address(tor: int, server: int) -> str:
    return dotted(server_number(tor, server))


def hbd_address(node: int, gpu: int) -> str:
    return dotted((172 << 24) + (16 << 16) + (node << 8) + gpu + 1)


def dotted(number: int) -> str:
    return ".".join(map(str, number.to_bytes(4, "big")))
