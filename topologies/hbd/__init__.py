"""High-bandwidth domains (HBDs): the networks that carry TP.

``base.Hbd`` is what the engines ask of one: which nodes can form a group, what a fault reaches, and which fibres a
collective takes. ``khop.KHopRing`` is InfiniteHBD's. Its nodes hold optical switches, so a group exists only once a
controller has lit it: ``circuits`` says what to light for a group, ``tracing`` follows the light to find the rings that
really exist, and ``routes`` says which way round such a ring one GPU reaches another.

``pooled`` holds its rivals as hardware that a job runs on, and ``fabrics`` gives them their names. ``rivals`` holds the
same architectures as rules that count their groups, for the studies.
"""
