"""The flow engine: a job in simulated time, with max-min fair flows in place of packets.

Time moves from one happening to the next (``clock``). A TP collective in the HBD has its links to itself, so its time
follows from a formula (``tp``). DP's flows share the DCN (``dp``, ``dp_hops``, ``dcn``), as do those of TP groups that
span it (``spanning_tp``, ``tp_paths``), and a fluid network plays them out (``network``, ``tangle``, ``sharing``).
Faults strike (``injector``), a planner chooses the groups again (``planners``), and those exist after the detection and
switching times (``regrouping``). A model's exchanges are in ``stages``.

Three shortcuts make a data centre cheap: identical steps are simulated once, so are identical groups, and DP that has
the DCN to itself needs only counts on the links (``dp_loads``). No data moves, so no sum is checked. Start reading at
``simulation.py``.
"""
