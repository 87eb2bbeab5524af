"""The ranks: one for each GPU, which runs ring collectives over TCP on real float32 data.

A socket stays in the network namespace where it was made, so a rank needs no process of its own. The lab holds a
``pool`` of a few processes, each a ``worker`` that serves many ranks, and gives each ``rank`` its ``lanes``: its place
in a ring, and its two neighbours. A rank makes its ``connections``. Then ``transfer`` adds to, checks and passes on
every element as it arrives, by its ``schedules``. A rank knows nothing of steps or faults: it runs what it is told to,
until it is told to stop.
"""
