"""Where the TP groups go on a dark cluster: the built-in algorithms, and users' own."""

import random
from pathlib import Path

from hbdlab.controllers.placement.baselines import packed, scattered
from hbdlab.controllers.placement.lines import Lines
from hbdlab.controllers.placement.orchestrated import orchestrated
from hbdlab.controllers.placement.paper import paper
from hbdlab.controllers.placement.plugin import ARGUMENTS, plugged_in
from hbdlab.core.errors import InputError, suggest
from hbdlab.core.plugins import load_function, split_reference
from hbdlab.topologies.cluster import Cluster, Demand
from hbdlab.topologies.damage import Damage
from hbdlab.topologies.nodes import Group

PLACEMENTS = ("packed", "random", "paper", "orchestrated")
_NO_DAMAGE = Damage()


def place(cluster: Cluster, demand: Demand, damage: Damage = _NO_DAMAGE) -> list[Group]:
    """The groups that ``demand.placement`` chooses. A built-in one gives as many as fit, up to ``demand.groups``."""
    if demand.placement not in PLACEMENTS:
        return plugged_in(cluster, demand, damage)
    lines = Lines(cluster.ring, demand.tp // cluster.ring.gpus_per_node, damage)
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
