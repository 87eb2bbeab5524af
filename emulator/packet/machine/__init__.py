"""What this machine can run, found before a lab starts.

``preflight`` refuses what cannot work, and ``pace`` chooses a slowdown from the estimate in ``load``. An estimate never
makes a run valid: that is judged afterwards, from the run's own clocks and counters. ``features`` tries the kernel's.
"""
