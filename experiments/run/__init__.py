"""From a scenario to a result: choose an engine, run it, and keep what happened however it ends.

A run has two stages. Making a ``Run`` checks all that can be refused, and starts nothing. ``Run.execute`` then lets
the engine run, and hands each event that it emits to the result's builder, to events.jsonl and to whoever watches.
None of them keeps a list of events. When the engine returns, fails or is interrupted, the result is taken from the
builder and the output folder is filled.

Start at ``runner.py``. ``engines.py`` makes a scenario ready for one engine, and ``folder.py`` knows a run's files.
``standing_lab.py`` keeps a lab up for a script to drive, and ``doctor.py`` tries whether this machine can run one.
"""
