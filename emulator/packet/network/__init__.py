"""The lab's hosts, routers and links.

``topo`` describes them as a Mininet topology, and ``fast_mininet`` builds a thousand hosts in seconds. ``links`` gives
them their addresses, rates and routes, and keeps those in step with the faults. ``counters`` and ``capture`` read what
really crossed. Collectives talk only to their neighbours; for other programs, such as ping and MPI, ``host_names``
names every GPU and ``ring_routes`` relays their packets round a ring. Start reading at ``links.py``.
"""
