"""Makes a Python process load the marked code that measure.py compiled, in place of the source's own.

measure.py copies this file beside that code, as sitecustomize.py. It starts no thread and handles no signal.
"""

import builtins
import marshal
import mmap
import os
import sys
from importlib.machinery import SourceFileLoader

MARKS = "__ran__"  # both the file with a byte for each line, and the built-in name that it is mapped to


def marked_name(source) -> str:
    """The same through a link, and different once the source is edited or another version of Python reads it."""
    status = os.stat(source)
    return f"{status.st_dev}-{status.st_ino}-{status.st_mtime_ns}.{sys.implementation.cache_tag}"


def install(folder: str) -> None:
    with open(os.path.join(folder, MARKS), "r+b") as file:
        # Not a global of each module, because cloudpickle would send that along with a function.
        setattr(builtins, MARKS, mmap.mmap(file.fileno(), 0))
    plain_init = SourceFileLoader.__init__

    # Only the loaders of marked files change, so that no frame of ours shows when a user's module fails to import.
    def init(loader, fullname, path):
        plain_init(loader, fullname, path)
        try:
            with open(os.path.join(folder, marked_name(path)), "rb") as file:
                code = file.read()
        except OSError:
            return
        loader.get_code = lambda _: marshal.loads(code)

    SourceFileLoader.__init__ = init


if __name__ == "sitecustomize":
    install(os.path.dirname(__file__))
