"""What ``hbdlab place`` gives: where a job would go on a damaged cluster, without running it.

The algorithms are the controller's own, in ``hbdlab.controllers.placement``. Start with ``placing``, which calls one
and returns a ``Placement``: the groups, their DP layout and their scores. ``rack_map`` draws that as racks, and
``hostfile`` writes it in rank order for Open MPI or Slurm, so that a real job can use it.
"""
