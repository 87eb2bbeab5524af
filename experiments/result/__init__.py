"""What a run came to: one typed ``RunResult``, which the terminal, the report, the plots and sweeps all read.

A ``ResultBuilder`` knows the scenario and is given the run's events one at a time, from an engine or from a stored
log. It can be asked for the result at any point, so a run that failed or was interrupted goes through the same code
as one that finished, on either engine. It keeps no list of events. Steps become running sums and medians, and only
what the result itself lists, such as recoveries and warnings, is kept whole.

Start at ``model.py`` for what a result holds, and then ``builder.py``. ``log.py`` writes and reads events.jsonl, and
``stored.py`` reads result.json. ``validity.py`` judges whether the host kept pace, and ``goodput.py`` turns the
job's account of time into shares.
"""
