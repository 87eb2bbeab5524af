"""A packet lab that stays up, for a person or a script. No job runs on it.

A ``session`` runs the lab in a second thread. ``interactive.LiveLab`` is what ``hbdlab.with_lab`` hands to a function:
names go in, plain values come out, and a change returns once the lab is at rest. The ``console`` is Mininet's command
line on top of that, with our ``commands`` and their ``views``. ``optics`` reads the K-Hop Ring's circuits, and
``rival_links`` any other fabric's links. ``interfaces`` notices what a user takes down or up by hand, and
``route_tables`` says how the GPUs then reach one another. Start reading at ``interactive.py``.
"""
