"""Where the TP groups go on a dark cluster: the built-in algorithms, and users' own.

TP traffic stays on the ring wherever a group lies. DP traffic crosses the DCN, and leaves a ToR unless the nodes that
hold the same shards in partner groups sit under the same one. The cabling makes the ring a row of *sub-lines*, each
with one node under every ToR, so partners should lie at the same offsets of different sub-lines. A fault pushes the
groups of one sub-line out of step with the others, and a placement spends idle nodes to bring them back.

``place`` chooses among ``baselines``, which ignore the DCN, ``paper``, which gives up a whole ToR for each fault,
``orchestrated``, which is ours, and a user's ``plugin``. The built-in ones take their lines from ``lines.Lines``. Read
``dp_layout`` first, since it defines the score, and then ``orchestrated`` and ``sweep``. ``dp_sets`` keeps a layout
up to date through faults.

The K-Hop Ring's rivals have the same placements in ``pools``, which takes its groups from ``spares``.
"""

import random
from collections.abc import Set
from pathlib import Path

from hbdlab.controllers.placement.baselines import packed, scattered
from hbdlab.controllers.placement.lines import Lines
from hbdlab.controllers.placement.orchestrated import orchestrated
from hbdlab.controllers.placement.paper import paper
from hbdlab.controllers.placement.plugin import ARGUMENTS, plugged_in
from hbdlab.controllers.placement.pools import place_in_pools
from hbdlab.core.errors import InputError, suggest
from hbdlab.core.plugins import load_function, split_reference
from hbdlab.topologies.cluster import Cluster, Demand
from hbdlab.topologies.damage import Damage
from hbdlab.topologies.hbd.pooled import PooledHbd
from hbdlab.topologies.nodes import Group

PLACEMENTS = ("packed", "random", "paper", "orchestrated")
_NO_DAMAGE = Damage()


def place(cluster: Cluster, demand: Demand, damage: Damage = _NO_DAMAGE, taken: Set[int] = frozenset()) -> list[Group]:
    """The groups that ``demand.placement`` chooses. A built-in one gives as many as fit, up to ``demand.groups``.

    Other jobs have ``taken`` some nodes. A plug-in finds those among the damaged ones.
    """
    if demand.placement not in PLACEMENTS:
        return plugged_in(cluster, demand, damage.with_nodes(taken))
    if isinstance(cluster.hbd, PooledHbd):
        return place_in_pools(cluster.hbd, cluster, demand, damage, taken)
    lines = Lines(cluster.ring, demand.tp // cluster.ring.gpus_per_node, damage.with_nodes(taken))
    count = min(len(lines.fullest), demand.groups)
    if not count:
        return []
    match demand.placement:
        case "packed":
            return packed(lines, count)
        case "random":
            return scattered(lines, count, random.Random(demand.seed))
        case "paper":
            return paper(cluster.tree, lines, count)
    return orchestrated(cluster, lines, count, demand.dp)


def resolve_placement(name: str, folder: Path) -> str:
    """Check a placement's name. A plug-in is loaded, and its path, which starts at ``folder``, is made absolute."""
    if name.strip().lower() in PLACEMENTS:
        return name.strip().lower()
    if ":" not in name and not name.strip().lower().endswith(".py"):
        raise InputError(f"there is no placement {name!r}; {suggest(name, [*PLACEMENTS, 'my.py:function'])}")
    load_function(name, folder, ARGUMENTS)
    path, function = split_reference(name, folder)
    return f"{path}:{function}"
