"""The paper's cluster studies. Each is a function that returns a ``Study``: rows, notes and a plot.

A study runs no engine. It counts or calculates, so it can cover thousands of nodes and of fault states in seconds.
``waste`` counts the healthy GPUs that each architecture leaves out of every group, and ``cost`` prices them beside the
interconnect's parts. ``cross_tor`` scores the placements, ``mfu`` searches for a model's best parallel plan, and
``trace_summary`` describes a fault trace. Whatever is compared meets the same seeded faults, and a sampled figure comes
with its 95% interval. ``paper`` runs them all, and sets each of the paper's ``claims`` beside our figure.

Start with ``study``, for what they all return, and then ``waste``.
"""
