"""How often a process of ours looks for garbage."""

import gc

_OBJECTS_UNTIL_THE_FIRST = 200_000
_OBJECTS_BETWEEN = 20_000


def collect_garbage_rarely() -> None:
    """For a program's start. A library leaves its caller's collector alone.

    Imports make some hundred thousand objects and no garbage. Python would look after every 700, which is a tenth of
    the time of a short command. Later garbage may hold large arrays, so it is not left for as long.
    """
    gc.set_threshold(_OBJECTS_UNTIL_THE_FIRST)
    gc.callbacks.append(_after_the_start)


def _after_the_start(*_: object) -> None:
    gc.callbacks.remove(_after_the_start)
    gc.set_threshold(_OBJECTS_BETWEEN)
