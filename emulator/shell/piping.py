"""A Unix shell's pipes and redirections, after one of our own commands: ``links | grep DOWN``, ``net > net.txt``."""

import os
import re
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from tempfile import TemporaryFile

from hbdlab.core.errors import ExperimentError, InputError

# Quoted text is matched only so that it is passed over.
_QUOTED_OR_PIPE = re.compile(r"""'[^']*'|"[^"]*"|(?P<pipe>\||(?<=\s)[12]>|>)""")
_STDOUT = 1


def split_pipe(line: str) -> tuple[str, str]:
    """The command, and all from its first ``|`` or ``>`` on, if it has one."""
    at = next((found.start() for found in _QUOTED_OR_PIPE.finditer(line) if found["pipe"]), len(line))
    return line[:at].strip(), line[at:]


@contextmanager
def output_into(pipe: str) -> Iterator[None]:
    """Send what is printed inside to ``pipe``, once it is whole.

    So a reader that leaves early, as head does, cannot stop a command halfway through the switches.
    """
    script = f"cat {pipe}"
    if subprocess.run(["sh", "-n", "-c", script], capture_output=True, check=False).returncode:
        raise InputError(f"{pipe!r} is not a whole pipe or redirection; write one such as: | head")
    with TemporaryFile() as output:
        sys.stdout.flush()
        terminal = os.dup(_STDOUT)
        os.dup2(output.fileno(), _STDOUT)  # not only sys.stdout: Mininet's log and other programs write there too
        try:
            yield
        finally:
            sys.stdout.flush()
            os.dup2(terminal, _STDOUT)
            os.close(terminal)
            output.seek(0)
            status = subprocess.run(script, shell=True, stdin=output, check=False).returncode
    if status and not sys.stdin.isatty():
        raise ExperimentError(f"{pipe.lstrip('| ')} ended with status {status}")
