"""The K-Hop Ring and the k-ary Fat-Tree, for stock Mininet.

    sudo mn --custom topologies/mininet_topos.py --topo khop,8,2
    sudo mn --custom topologies/mininet_topos.py --topo fattree,4

``mn`` runs this file as text, in the system's Python, where hbdlab is seldom installed. So the file finds the package
that it lies in, and takes the wiring from modules that need only the standard library. ``mn`` then copies every global
name here over its own: define none that it uses, such as ``hosts``, ``switches``, ``error`` or ``time``.
"""

from __future__ import annotations

import importlib.util
import inspect
import sys
from collections.abc import Callable
from pathlib import Path
from typing import NoReturn

from mininet.topo import Topo


def _refuse(problem: str) -> NoReturn:
    """After an exception ``mn`` would kill the machine's controllers, delete its bridges, and exit with 0."""
    print(f"error: {problem}", file=sys.stderr)
    sys.exit(2)


def _load_package(name: str, folder: Path) -> None:
    spec = importlib.util.spec_from_file_location(name, folder / "__init__.py")
    assert spec is not None
    assert spec.loader is not None
    sys.modules[name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(sys.modules[name])


def _find_hbdlab() -> None:
    """By folder, because a checkout that is shared from Windows has no link from hbdlab/ to topologies/."""
    if sys.version_info < (3, 10):  # noqa: UP036
        _refuse(f"these topologies need Python 3.10 or later, and mn runs on {sys.version.split()[0]}; use a newer one")
    sys.dont_write_bytecode = True  # mn runs as root, and the checkout is the user's.
    here = Path(_find_hbdlab.__code__.co_filename).resolve().parent  # mn sets no __file__
    in_a_checkout, when_installed = here.parent / "hbdlab", here.parent
    for package in (in_a_checkout, when_installed):
        if (package / "core/errors.py").is_file() and (here / "hbd/khop.py").is_file():
            _load_package("hbdlab", package)
            _load_package("hbdlab.topologies", here)
            return
    if importlib.util.find_spec("hbdlab") is None:
        _refuse(f"mininet_topos.py needs the files beside it, and {here} lacks them; give --custom the checkout's own")


if "hbdlab" not in sys.modules:
    _find_hbdlab()

from hbdlab.core.errors import InputError, suggest  # noqa: E402
from hbdlab.topologies.dcn.base import tor_name  # noqa: E402
from hbdlab.topologies.dcn.fattree import FatTree  # noqa: E402
from hbdlab.topologies.hbd.khop import STANDARD_HOPS, KHopRing  # noqa: E402
from hbdlab.topologies.nodes import gpu_name, node_name  # noqa: E402

# Mininet starts a shell for each host and switch. These keep a slip of the finger from starting a million.
MAX_NODES = 1024
MAX_GPUS_PER_NODE = 8
MAX_PORTS = 32


def _check_range(name: str, given: object, least: int, most: int) -> None:
    if not isinstance(given, int) or not least <= given <= most:
        raise InputError(f"{name} is {given!r}; use a whole number from {least} to {most}")


class _LoopedTopo(Topo):
    def add_switches(self, names: list[str], stp: int) -> None:
        """Mininet would take a dpid from the digits of a name, and so give tor0, agg0 and core0 the same one.

        A switch that bridges by itself needs ``stp``, or one broadcast circles for ever. One under a controller
        passes over it.
        """
        _check_range("stp", stp, 0, 1)
        for dpid, name in enumerate(names, 1):
            self.addSwitch(name, **{"dpid": f"{dpid:016x}", "stp": bool(stp), **self.sopts})


class KHopTopo(_LoopedTopo):
    """A switch for each node, joined to the ``k`` nearest on either side, with a host for each of its GPUs."""

    def build(self, nodes: int = 8, k: int = 2, gpus_per_node: int = KHopRing.gpus_per_node, stp: int = 1) -> None:
        _check_range("nodes", nodes, 1, MAX_NODES)
        _check_range("k", k, min(STANDARD_HOPS), max(STANDARD_HOPS))
        _check_range("gpus_per_node", gpus_per_node, 1, MAX_GPUS_PER_NODE)
        self.add_switches([node_name(node) for node in range(nodes)], stp)
        for node in range(nodes):
            for gpu in range(gpus_per_node):
                self.addLink(self.addHost(gpu_name(node, gpu)), node_name(node))
        for one, other in KHopRing.standard(nodes, k).fibres():
            self.addLink(node_name(one), node_name(other))


class FatTreeTopo(_LoopedTopo):
    """The textbook Fat-Tree of switches with ``k`` ports: k pods, (k/2)^2 cores and k^3/4 hosts."""

    def build(self, k: int = 4, stp: int = 1) -> None:
        if not isinstance(k, int) or k not in range(2, MAX_PORTS + 1, 2):
            raise InputError(f"k is {k!r}; use an even number from 2 to {MAX_PORTS}")
        half = k // 2
        tree = FatTree(nodes=k * half * half, nodes_per_tor=half, tors_per_pod=half, uplinks=half)
        self.add_switches(list(tree.switches), stp)
        # The lab deals its nodes out across the ToRs, for the ring's sake. The textbook fills one ToR after another.
        for host in range(tree.nodes):
            self.addLink(self.addHost(f"h{host + 1}"), tor_name(host // half))
        for lower, upper in tree.links():
            self.addLink(lower, upper)


def _check_arguments(topo: type[Topo], values: tuple[object, ...], keywords: dict[str, object]) -> None:
    _, *known = inspect.signature(topo.build).parameters
    if len(values) > len(known):
        raise InputError(f"{len(values)} values are too many; give at most {', '.join(known)}")
    for keyword in keywords:
        if keyword not in known:
            raise InputError(f"there is no argument {keyword!r}; {suggest(keyword, known)}")
        if keyword in known[: len(values)]:
            raise InputError(f"{keyword} is given by place and by name; the places are {', '.join(known)}")


def _for_mn(name: str, topo: type[Topo]) -> Callable[..., Topo]:
    def build(*values: object, **keywords: object) -> Topo:
        try:
            _check_arguments(topo, values, keywords)
            return topo(*values, **keywords)
        except InputError as problem:
            _refuse(f"--topo {name}: {problem}")

    return build


topos = {"khop": _for_mn("khop", KHopTopo), "fattree": _for_mn("fattree", FatTreeTopo)}
