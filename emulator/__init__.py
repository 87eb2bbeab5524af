"""What runs a job: one job runner, on either of two engines.

    workload -> job runner -> events
                  |     ^
       operations v     | groups come and go
                engine (packet | flow) <- faults

``workloads`` says what a step is made of. ``job`` runs the steps on whichever groups exist. An engine gives it a clock
and carries out its collectives: ``packet`` with real processes on a Mininet network, and ``flow`` in simulated time.
Both take a ``spec.RunSpec`` and emit ``events``. ``switch`` and ``control`` let a real controller drive either one.

``nics`` and ``data`` are optional sections of a scenario, and join both engines as an ``extension``. ``shell`` keeps a
packet lab up for a person. Start reading at ``job``.
"""
