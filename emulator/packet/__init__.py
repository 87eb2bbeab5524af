"""The packet engine: Mininet in a sandbox, with real ranks on real TCP.

A lab lives in namespaces of its own (``sandbox``), and ``outside`` is the only module that its launcher needs. Inside,
``lab`` joins the parts:

- ``network``: a Mininet host for each GPU and a Linux router for each DCN switch, shaped to the scenario's rates;
- ``hbd``: how the HBD is cabled, struck and regrouped. The K-Hop Ring's is ``circuits``, with its controller,
  and every other is ``rivals``;
- ``ranks``: one for each GPU, served by a few workers, which reduces real data and checks every element;
- ``injector``: faults, done to the interfaces and processes;
- ``scheduler`` and ``journal``: the lab's tasks and its outgoing events.

``collectives`` offers all this to the job runner as an engine, with ``stages`` for a model's exchanges, and
``training`` runs a job on it. ``machine`` says beforehand what this host can carry, and ``rehearsal`` tries it.
Start reading at ``training.py``.
"""
