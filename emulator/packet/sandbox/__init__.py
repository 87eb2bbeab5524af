"""The walls round a lab: network, mount and PID namespaces, and a user namespace when not root.

Nothing inside has a route out. When the sandbox's first process dies, by any signal, the kernel takes the rest, so labs
run side by side and leave nothing to clean up. ``launch`` calls a function in a new sandbox, and ``namespaces`` builds
it. Inside, ``children`` forks the lab's other processes, and ``tools`` runs ``ip`` and ``tc`` on a host.
"""
