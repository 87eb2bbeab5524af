"""Loading training data: storage servers on the DCN, and a reader in every TP group.

The ``feed`` decides what each reader asks for and when a step may begin, and does no I/O. ``loading`` joins it to the
job's steps and to the faults, on either engine, and the ``account`` says what the waiting cost. Only the carrying
differs: ``packet`` sends the requests over HTTP, from a ``client`` to a ``server``, and ``flow`` as fluid flows. The
``ledger`` proves that every sample was trained on once an epoch. Start reading at ``loading.py``.
"""
