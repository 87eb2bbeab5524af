"""The K-Hop Ring's rivals as the lab's HBD. None has circuits, and so none has a controller.

- ``sip-ring``: each ring of GPUs is cabled once, port to port.
- Switched domains: a Linux router for each domain, with one shaped link to each of its GPUs.
- ``fat-tree``: no HBD link at all. TP leaves by the GPU's DCN port, as it does between two domains.

``cabling`` makes those links, and takes them down or slows them. ``pooled_fabric`` regroups the job after a fault.
Start reading there.
"""
