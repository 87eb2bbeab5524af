"""A command in the shell of one of Mininet's nodes, with its output shown as it comes and its status kept."""

import os
import select
import shlex
import signal
import sys
import termios
import tty
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from hbdlab.core.errors import InputError

_LOOK_MS = 200
_LONGEST_LINE = 4000
"""A terminal in canonical mode drops what comes after 4,095 bytes."""


def run_on(node: Any, command: str, *, keyboard: bool) -> int:
    """Returns the exit status. With ``keyboard`` it gets what is typed, else nothing: the pipe holds our commands.

    Ctrl-C is passed on to the command, and raised here once that has ended.
    """
    # With eval, an open quote is an error. Bare, it would leave the node's shell waiting for the rest.
    line = f"eval {shlex.quote(command)}" + ("" if keyboard else " </dev/null")
    if len(line.encode(errors="replace")) > _LONGEST_LINE:
        raise InputError(f"a node takes lines of up to {_LONGEST_LINE:,} bytes; put the command in a script")
    node.sendCmd(line)
    with _key_by_key(keyboard):
        interrupted = _relay(node, keyboard)
    if node.waiting:  # the shell itself has ended, as by exit
        status = int(node.shell.wait())
        node.cleanup()
        node.startShell()
    else:
        answer = node.cmd("echo status=$?=")  # background jobs may print around it
        status = int(answer.rpartition("status=")[2].partition("=")[0])
    if interrupted:
        raise KeyboardInterrupt
    return status


def interrupt(node: Any) -> None:
    """End whatever a node was left waiting for, as by Ctrl-C in pingall."""
    if not node.waiting:
        return
    answer = select.poll()  # Mininet's own also asks whether it could write, and so never waits
    answer.register(node.stdout, select.POLLIN)
    while node.waiting and node.shell.poll() is None:
        node.sendInt()
        while answer.poll(_LOOK_MS):  # past the first prompt: an idle shell answers Ctrl-C with another
            node.monitor()


def _relay(node: Any, keyboard: bool) -> bool:
    both, interrupts = select.poll(), 0
    both.register(node.stdout, select.POLLIN)
    if keyboard:
        both.register(sys.stdin, select.POLLIN)
    while node.waiting and node.shell.poll() is None:
        try:
            for descriptor, _ in both.poll(_LOOK_MS):
                if descriptor == node.stdout.fileno():
                    print(node.monitor(findPid=False).replace("\r\n", "\n"), end="", flush=True)
                elif typed := os.read(descriptor, 1024):
                    os.write(node.stdin.fileno(), typed)
                else:
                    both.unregister(descriptor)
        except KeyboardInterrupt:
            interrupts += 1
            if interrupts < 3:
                node.sendInt()
            else:  # it will not listen
                with suppress(OSError):
                    os.killpg(os.tcgetpgrp(node.master), signal.SIGKILL)
    return bool(interrupts)


@contextmanager
def _key_by_key(wanted: bool) -> Iterator[None]:
    if not wanted:
        yield
        return
    before = termios.tcgetattr(sys.stdin)
    try:
        tty.setcbreak(sys.stdin, termios.TCSANOW)
        mode = termios.tcgetattr(sys.stdin)
        mode[3] |= termios.ECHO  # the node's own terminal has no echo
        termios.tcsetattr(sys.stdin, termios.TCSANOW, mode)
        yield
    finally:
        termios.tcsetattr(sys.stdin, termios.TCSANOW, before)
