"""The ranks: a process for each GPU, which runs ring collectives over TCP on real float32 data.

The lab holds a ``pool`` of them, and gives each its ``lanes``: its place in a ring, and its two neighbours. Each
process is a ``rank``. It makes its ``connections``, and then ``transfer`` fills, passes on, adds and checks every
element. A rank knows nothing of steps or faults: it runs what it is told to, until it is told to stop.
"""
