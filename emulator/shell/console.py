"""Mininet's command line, made safe to mistype in and to pipe commands into.

No error ends the lab. Each is one line on standard error, and the worst of them is the exit status of a piped script.
"""

import io
import logging
import re
import shlex
import subprocess
import sys
from collections.abc import Iterable
from contextlib import suppress
from difflib import get_close_matches
from pathlib import Path
from typing import Any, cast

from mininet.cli import CLI
from mininet.log import lg

from hbdlab.core.errors import INTERRUPTED, ExperimentError, HbdlabError, InputError
from hbdlab.core.files import lines_of
from hbdlab.emulator.shell.hosts import interrupt, run_on
from hbdlab.emulator.shell.interactive import LiveLab
from hbdlab.emulator.shell.piping import output_into, split_pipe
from hbdlab.emulator.shell.session import LabSession
from hbdlab.topologies.cluster import part_name

_HOST_NAME = re.compile(r"n\d+g\d+(-hbd)?", re.IGNORECASE)
_COMMENT = re.compile(r"(^|\s)#.*")
_OWN_SYNTAX = ("sh", "py", "px", "time", "noecho", "mpirun")
"""Commands whose arguments are another language's, with its own comments and pipes."""
_IP_ROUTE = re.compile(r"ip( +-\S+)* +r(o|oute)? [^|;&]*")


class _Errors(logging.Handler):
    """Mininet's own commands only log what goes wrong."""

    def emit(self, record: logging.LogRecord) -> None:
        raise InputError(record.getMessage().strip("* \n"))


class Console(CLI):
    """Like Mininet's, it runs as soon as it is made. Afterwards ``status`` is its exit status."""

    prompt = "hbdlab> "

    def __init__(self, lab: LiveLab, session: LabSession) -> None:
        self.lab, self.session, self.status = lab, session, 0
        self._interactive = sys.stdin.isatty()
        lg.handlers[0].setStream(sys.stdout)
        lg.handlers[0].addFilter(lambda record: record.levelno < logging.ERROR)
        lg.addHandler(_Errors(logging.ERROR))
        super().__init__(lab.net, sys.stdin)

    @classmethod
    def initReadline(cls) -> None:
        """``_converse`` does it, because the sandbox ends without calling Mininet's exit handler."""

    def run(self) -> None:
        self.locals["lab"] = self.lab
        if self._interactive:
            self._converse()
            self.status = 0
        else:
            try:
                self._follow(lines_of(cast(io.BufferedReader, sys.stdin.buffer)))
            except KeyboardInterrupt:
                self.status = INTERRUPTED
        self.session.read(lambda: None)  # raises what ended the lab, if anything did

    def _converse(self) -> None:
        import readline

        history = Path.home() / ".mininet_history"
        with suppress(OSError):
            readline.read_history_file(history)
        readline.set_history_length(1000)
        readline.set_completer_delims(" \t,")
        while True:
            try:
                for node in self.mn.values():
                    interrupt(node)
                self.cmdloop()
                break
            except KeyboardInterrupt:
                print("\nInterrupted. The lab is still up; exit or Ctrl-D ends it.")
        with suppress(OSError):
            readline.write_history_file(history)

    def _follow(self, lines: Iterable[str]) -> bool:
        """Each command is shown before its output, as if it had been typed. Returns True after ``exit``."""
        for line in filter(None, map(self.precmd, lines)):
            print(self.prompt + line, flush=True)
            if self.onecmd(line):
                return True
        return False

    def precmd(self, line: str) -> str:
        line = line.strip().removeprefix(self.prompt.strip()).removeprefix("mininet>").strip()
        if line == "EOF" or not (words := line.split(maxsplit=1)):
            return line
        first = words[0].lower()
        line = " ".join([first, *words[1:]])
        return line if first in self.mn or first in _OWN_SYNTAX else _COMMENT.sub("", line).strip()

    def onecmd(self, line: str) -> bool:
        try:
            return self._obey(line)
        except HbdlabError as error:
            if not self.session.ended:
                self._complain(str(error), error.exit_status)
        except BrokenPipeError:
            raise
        except Exception as error:
            self._complain(f"{type(error).__name__}: {error}".removesuffix(": "), 1)
        return self.session.ended

    def _obey(self, line: str) -> bool:
        first = self.parseline(line)[0]
        command, pipe = split_pipe(line)
        if not pipe or first in _OWN_SYNTAX or first not in self.commands():
            return bool(super().onecmd(line))
        with output_into(pipe):
            return bool(super().onecmd(command))

    def _complain(self, message: str, status: int) -> None:
        sys.stdout.flush()
        print(f"error: {message}", file=sys.stderr, flush=True)
        self.status = max(self.status, status)

    def commands(self) -> list[str]:
        return sorted(name[3:] for name in self.get_names() if name.startswith("do_") and name != "do_EOF")

    def default(self, line: str) -> None:
        first, _, command = line.partition(" ")
        if first not in self.mn:
            raise InputError(self._hint(first, command))
        if not command:
            raise InputError(f"give {first} a command to run, such as: {first} ip route")
        for word in filter(_HOST_NAME.fullmatch, command.split()):
            self.lab.host(word)
        status = run_on(self.mn[first], self._with_addresses(command), keyboard=self._interactive)
        self._ended_with(status, command)

    def _with_addresses(self, command: str) -> str:
        """Mininet puts addresses in place of names. Here programs look them up, but for ``ip route``, which cannot."""
        if not (route := _IP_ROUTE.match(command)):
            return command
        words = [self.lab.addresses.get(word, word) for word in route[0].split(" ")]
        return " ".join(words) + command[route.end() :]

    def _hint(self, word: str, rest: str) -> str:
        if word == "c0" and self.session.has_circuits:
            return "the controller is not a node here; see help controller, or run a program beside it with sh"
        # These raise an error that lists the names that there are.
        if re.fullmatch(r"(n|hbd|tor|agg|core)\d+", word):
            part_name(self.session.spec.cluster, word)
        if re.fullmatch(r"[a-z]\d+(\D+\d*)?", word):
            self.lab.host(word)
        if word in ("ping", "tcpdump", "ip", "tc", "ss", "ifconfig", "route", "arp"):
            return f"{word} runs on a host; put one first: n0g0 {word} {rest}".rstrip()
        if word.startswith("ovs-"):
            return f"{word} runs beside the switches; put sh first: sh {word} {rest}".rstrip()
        near = get_close_matches(word, [*self.commands(), *self.mn], n=1)
        return f"there is no command or host {word[:40]!r}; " + (f"did you mean {near[0]}?" if near else "try help")

    def _ended_with(self, status: int, command: str) -> None:
        self.session.call(self.session.notice_interfaces())
        self.session.call(self.session.catch_up())
        if status and not self._interactive:
            raise ExperimentError(f"{command.split()[0]} ended with status {status}")

    def words(self, line: str, least: int, most: int | None = None) -> list[str]:
        """The arguments of the running command, or its usage as an error."""
        words = line.lower().replace(",", " ").split()
        if not least <= len(words) <= (len(words) if most is None else most):
            raise self.usage()
        return words

    def quoted_words(self, line: str) -> list[str]:
        """Arguments that keep their case, with quotes as in a Unix shell."""
        try:
            return shlex.split(line)
        except ValueError:
            raise InputError("a quote is left open; close it") from None

    def usage(self) -> InputError:
        command = getattr(self, f"do_{self.parseline(self.lastcmd)[0]}")
        return InputError(f"usage: {command.__doc__.partition(':')[0]}")

    def completenames(self, text: str, *_: Any) -> list[str]:
        return [f"{name} " for name in (*self.commands(), *self.mn) if name.startswith(text)]

    def completedefault(self, text: str, *_: Any) -> list[str]:
        return [f"{name} " for name in self.lab.addresses if name.startswith(text) and (name in self.mn or "-" in text)]

    def do_sh(self, line: str) -> None:
        """sh COMMAND: Run a command beside the optical switches, as in: sh ovs-ofctl dump-flows n0"""
        self.words(line, 1)
        sys.stdout.flush()
        done = subprocess.run(line, shell=True, stdin=None if self._interactive else subprocess.DEVNULL, check=False)
        self._ended_with(done.returncode, line)

    def do_py(self, line: str) -> None:
        """py EXPRESSION: Evaluate Python. It sees lab, net and every node, as in: py n0g0.IP()"""
        self.words(line, 1)
        names = self.getLocals()
        names.pop("__builtins__", None)  # which exec adds, and which would drown the nodes in py locals()
        if (value := eval(line, dict(names), names)) is not None:
            print(value)

    def do_px(self, line: str) -> None:
        """px STATEMENT: Execute Python, as in: px assert len(lab.groups()) == 2"""
        exec(line, self.getLocals())

    def do_source(self, line: str) -> bool:
        """source FILE: Run the commands in a file."""
        self.words(line, 1)
        path = Path(" ".join(self.quoted_words(line))).expanduser()
        try:
            script = path.open("rb")
        except OSError as error:
            raise InputError(f"cannot read {path}: {error.strerror}") from None
        with script:
            return self._follow(lines_of(script))

    def do_xterm(self, line: str, term: str = "") -> None:
        """xterm: Not here: the lab has no X11."""
        raise InputError("the lab has no X11; run a program in the background instead: n0g0 tcpdump -w a.pcap &")

    do_x = do_gterm = do_xterm
