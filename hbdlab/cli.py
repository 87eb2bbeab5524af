"""The command line: one table of commands, and the exit status of each kind of error."""

import errno
import gc
import io
import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress

from hbdlab.commands.terminal import terminal
from hbdlab.core.errors import INTERRUPTED, PIPE_CLOSED, HbdlabError, InputError
from hbdlab.core.garbage import collect_garbage_rarely
from hbdlab.core.interrupts import came_of_a_stop, stop_on_signals

COMMANDS = ("run", "live", "place", "check", "study", "sweep", "shell", "report", "nics", "examples", "doctor")
"""Each is a module of ``commands`` whose ``command`` is a function, or a Typer group of subcommands."""


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):  # a console that lacks a character must not end the command
        sys.stdout.reconfigure(errors="backslashreplace")
    for name in ("stdout", "stderr"):
        if getattr(sys, name) is None:  # closed from the start, as by >&-
            setattr(sys, name, io.StringIO())
    stop_on_signals()
    collect_garbage_rarely()
    # Nothing here multiplies large matrices, and OpenBLAS's other threads would spin for 0.1 s when numpy is imported.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    try:
        _run_the_command()
    except KeyboardInterrupt:
        sys.exit(INTERRUPTED)
    except SystemExit as ending:
        sys.exit(PIPE_CLOSED if ending.code == INTERRUPTED and terminal.reader_has_gone else ending.code)
    except Exception as error:
        if not came_of_a_stop(error):
            raise
        sys.exit(INTERRUPTED)
    finally:
        gc.freeze()  # Python's last collection would visit all that a large run made, only for the process to end


def _run_the_command() -> None:
    # These are slow to import, and Ctrl-C meanwhile must show no traceback.
    from hbdlab.commands.application import application
    from hbdlab.commands.common import console

    try:
        with terminal.watched(), _paths_checked():
            application(_commands_needed(sys.argv[1:]))(prog_name="hbdlab")
    except HbdlabError as error:
        with suppress(KeyboardInterrupt, HbdlabError):  # it cannot be shown, and the status still tells
            console(stderr=True).print(f"error: {error}", style="red")
        sys.exit(error.exit_status)


def _commands_needed(arguments: Sequence[str]) -> Sequence[str]:
    """Each takes time to import and to build. Help, completion and a mistyped name need them all."""
    return arguments[:1] if arguments and arguments[0] in COMMANDS else COMMANDS


@contextmanager
def _paths_checked() -> Iterator[None]:
    """Even to ask whether a file exists fails, in a folder that the user may not enter."""
    try:
        yield
    except OSError as error:
        if error.filename is None or error.errno not in (errno.EACCES, errno.ENAMETOOLONG):
            raise
        raise InputError(f"cannot read {error.filename}: {error.strerror}") from None
