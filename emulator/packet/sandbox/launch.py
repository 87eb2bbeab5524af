"""Run a function in a sandbox of its own, from a fresh interpreter.

Nothing in the sandbox has a route out, several run side by side, and when one ends nothing remains of it.
"""

import os
import shlex
import signal
import subprocess
import sys
import time
import traceback
from collections.abc import Callable
from contextlib import suppress
from multiprocessing import Pipe
from multiprocessing.connection import Connection, wait
from pathlib import Path
from pickle import UnpicklingError
from typing import Any, TypeVar, cast

import cloudpickle

from hbdlab.core.errors import ExperimentError, HbdlabError, MachineError
from hbdlab.core.garbage import collect_garbage_rarely
from hbdlab.core.interrupts import Terminated

_Value = TypeVar("_Value")
Send = Callable[[Any], None]
_WINDING_UP_S = 3.0


def tool_path() -> str:
    """The PATH with the folders that hold tc and Open vSwitch, which Debian leaves out for ordinary users."""
    return os.pathsep.join([os.environ.get("PATH", os.defpath), "/usr/sbin", "/sbin"])


def run_sandboxed(
    function: Callable[[Send], _Value],
    receive: Send = lambda _: None,
    *,
    interactive: bool = False,
    as_user: bool = False,
) -> _Value:
    """Call ``function(send)`` inside a new sandbox and return its value. What it sends goes to ``receive`` here.

    Only an ``interactive`` sandbox has the terminal, and takes Ctrl-C itself. In any other, Ctrl-C sends the signal
    ``WIND_UP`` to the function, which may then send what it has. ``as_user`` is ``isolate``'s.
    """
    here, there = Pipe()
    process = subprocess.Popen(
        [sys.executable, "-P", "-m", __name__, str(there.fileno()), *["as-user"] * as_user],
        pass_fds=[there.fileno()],
        # Namespaces can be made only by a process with one thread, and ranks have no use for more.
        env=os.environ | {"PATH": tool_path(), "OPENBLAS_NUM_THREADS": "1", "OMP_NUM_THREADS": "1"},
        stdin=None if interactive else subprocess.DEVNULL,
        stdout=None if interactive else 2,
        start_new_session=not interactive,
    )
    there.close()
    try:
        with suppress(ConnectionError):
            here.send(sys.path)
            here.send_bytes(cloudpickle.dumps(function))
        while True:
            try:
                kind, value = _next_message(here, process)
            except KeyboardInterrupt as interrupt:
                if interactive and not isinstance(interrupt, Terminated):
                    continue
                raise
            if kind == "returned":
                return cast(_Value, value)
            if kind == "raised":
                raise value
            if kind == "forbidden":
                raise MachineError(_use_sudo(value))
            receive(value)
    except KeyboardInterrupt:
        _wind_up(here, process, receive)
        raise
    finally:
        process.terminate()
        process.wait()
        here.close()


def _wind_up(connection: Connection, process: subprocess.Popen[bytes], receive: Send) -> None:
    from hbdlab.emulator.packet.sandbox.namespaces import WIND_UP

    process.send_signal(WIND_UP)
    deadline = time.monotonic() + _WINDING_UP_S
    with suppress(EOFError, OSError, UnpicklingError):  # Ctrl-C may have cut a message in two
        while time.monotonic() < deadline and connection.poll(_WINDING_UP_S):
            kind, value = connection.recv()
            if kind != "sent":
                return
            receive(value)


def _next_message(connection: Connection, process: subprocess.Popen[bytes]) -> tuple[str, Any]:
    with suppress(EOFError, OSError):
        while wait([connection], 0.5) or process.poll() is None:
            if connection.poll():
                return cast(tuple[str, Any], connection.recv())
    status = process.wait()
    cause = f"killed by signal {abs(status) % 128}" if status < 0 or status > 128 else f"exit status {status}"
    raise ExperimentError(f"the lab's process ended unexpectedly ({cause}); check that the machine has memory to spare")


def _use_sudo(cause: str) -> str:
    command = shlex.join([sys.executable, *sys.orig_argv[1:]])
    with suppress(OSError):
        if Path("/proc/sys/kernel/apparmor_restrict_unprivileged_userns").read_text().strip() == "1":
            cause += "; kernel.apparmor_restrict_unprivileged_userns is 1"
    if os.geteuid() == 0:
        return f"even root cannot make namespaces here ({cause}); use a privileged container, the VM or --engine flow"
    return f"this machine does not allow user namespaces ({cause}); use --engine flow, or run: sudo {command}"


def _serve(connection: Connection) -> None:
    import resource

    from hbdlab.emulator.packet.sandbox.namespaces import isolate
    from hbdlab.emulator.packet.sandbox.syscalls import open_files_allowed

    collect_garbage_rarely()
    os.set_inheritable(connection.fileno(), False)
    try:
        isolate(as_user="as-user" in sys.argv)
    except OSError as error:
        connection.send(("forbidden", error.strerror))
        return
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (open_files_allowed(), most))
    signal.signal(signal.SIGINT, signal.default_int_handler)
    sys.path[:] = connection.recv()
    try:
        function = cloudpickle.loads(connection.recv_bytes())
        outcome = cloudpickle.dumps(("returned", function(lambda message: connection.send(("sent", message)))))
    except BaseException as error:
        if not isinstance(error, HbdlabError):
            error.add_note(f"In the sandbox:\n{traceback.format_exc()}")
        outcome = cloudpickle.dumps(("raised", error))
    sys.stdout.flush()
    connection.send_bytes(outcome)


if __name__ == "__main__":
    with suppress(EOFError, ConnectionError):  # the launcher has gone
        _serve(Connection(int(sys.argv[1])))
    os._exit(0)
