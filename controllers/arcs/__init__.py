"""Where on a damaged ring a group can still go.

A group's *arc* is the stretch of the ring from its first node to its last, with the nodes that it hops over. New groups
run in ring order on arcs that do not overlap. Fitting the most of them is then interval scheduling: always take the
line that ends soonest. Finding that line is the hard part, since a hop needs a whole fibre, and a line cannot enter and
leave a node by one bundle.

Start with ``free_arcs.FreeArcs``, on which both placement and repair are built. ``capacity`` only counts,
which is a division between the ``obstacles``.
"""
