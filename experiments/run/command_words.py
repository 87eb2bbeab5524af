"""A controller's command, split into the words that its program is started with. No shell reads it."""

import re
import shlex

from hbdlab.core.errors import InputError

# An apostrophe opens a quote only at the start of a word or a value, or after another quote. O'Neil has a folder too.
_OPENING_APOSTROPHE = r"""(?<![^\s="])'"""
_QUOTED = re.compile(rf""""[^"]*"|{_OPENING_APOSTROPHE}[^']*'""")
_WINDOWS_WORD = re.compile(rf"""(?:{_QUOTED.pattern}|(?!{_OPENING_APOSTROPHE})[^\s"])+""")


def split_command(command: str, *, windows: bool) -> list[str]:
    """Quotes hold a word together, and are not part of it. On Windows a backslash is an ordinary character."""
    try:
        return _windows_words(command) if windows else shlex.split(command)
    except ValueError as error:
        raise InputError(f"controller command: {str(error).lower()}; close the quote") from None


def _windows_words(command: str) -> list[str]:
    """shlex has no mode for this: one drops a path's backslashes, and the other keeps its quotes."""
    if _WINDOWS_WORD.sub("", command).strip():
        raise ValueError("No closing quotation")
    return [_QUOTED.sub(lambda quoted: quoted[0][1:-1], word) for word in _WINDOWS_WORD.findall(command)]
