"""The K-Hop Ring in the packet lab: optical switches, their controller, and the rings that these light.

A circuit is a ``tc`` redirect in the ``kernel``, or a flow in stock Open vSwitch (``ovs``, behind a ``tap``). One
process speaks OpenFlow for all the switches (``agent_process``). The controller learns of a fault only as they do, by
loss of ``light``.

Nothing asks the controller what it meant. A group exists when the switches' circuits trace a closed ring (``rings``)
and a frame has crossed each new circuit (``probes``), so any controller can drive a lab, and a wrong one shows.
``recovery`` times all this. Start reading at ``optical_ring.py``.
"""
