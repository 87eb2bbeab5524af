"""What is wired to what, and what is broken. All of it is pure: no sockets, no clock and no job.

A ``Cluster`` is nodes of GPUs on two networks. The high-bandwidth domain (``hbd``) carries tensor parallelism (TP)
inside a group of nodes. The data-centre network (``dcn``) joins every GPU to every other, and carries data parallelism
(DP) between groups. Each is an interface, so the engines need not know which design they run.

A ``Fault`` is one thing that happens to the hardware. ``Health`` is the state that the faults so far have left, and
``Damage`` is the part of it that placement must avoid. Start reading at ``cluster.py``.
"""
