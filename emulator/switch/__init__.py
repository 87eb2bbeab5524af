"""The optical switch as an OpenFlow 1.3 datapath.

A node's optical transceivers can join ports to ports, and cannot see packets. To a controller they look like an
ordinary switch with one table, in which a *circuit* is a flow that matches ``in_port`` and outputs to one port.
Whatever light could not do, such as matching a header, is refused with OpenFlow's own error and a reason.

Bytes from the controller pass through ``agent``, which has the sockets and the timers, to a ``session``, which speaks
the protocol, and on to a ``switch``. That keeps a ``table`` of flows, and sets a ``crossbar`` to match: the kernel's in
a packet lab, or one in memory. Only ``agent`` does any I/O. ``wire``, ``match``, ``flowmod`` and ``multipart`` read and
write messages, and ``decode`` describes them for a log. Start with ``table``, which says what the hardware can do, and
then ``session``.
"""
