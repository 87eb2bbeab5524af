"""Load and call a researcher's own function, named as ``my.py:function``."""

import inspect
import sys
import traceback
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, redirect_stdout
from functools import lru_cache
from itertools import count
from pathlib import Path
from types import ModuleType
from typing import Any

from hbdlab.core.errors import InputError, suggest
from hbdlab.core.files import encoding_of

_serial = count()


def split_reference(reference: str, folder: Path) -> tuple[Path, str]:
    """The file, as an absolute path, and the function's name. A relative path starts at ``folder``."""
    file, _, name = reference.strip().rpartition(":")  # the last colon, because a Windows path has one too
    file, name = file.rstrip(": ").strip("'\""), name.strip().removesuffix("()")
    if not file.lower().endswith(".py") or not name.isidentifier():
        raise InputError(f"{reference!r} does not name a function in a Python file; write it as my.py:function")
    try:
        path = folder / Path(file).expanduser()
        if not path.exists():  # a scenario written on Windows
            path = folder / Path(file.replace("\\", "/")).expanduser()
        return path.resolve(), name
    except (OSError, RuntimeError, ValueError) as error:
        raise InputError(f"cannot find {file!r}: {error}") from None


def load_function(reference: str, folder: Path, takes: Sequence[str] = ()) -> Callable[..., Any]:
    """The function that ``reference`` names, which must accept the arguments in ``takes`` if any are listed.

    Whatever it raises, on loading or when called, becomes an InputError that gives the line in the user's file.
    What it prints goes to standard error, which keeps ``--json`` clean.
    """
    path, name = split_reference(reference, folder)
    try:
        module = _module(path, path.read_bytes())
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}; check the path in {reference}") from None
    function = getattr(module, name, None)
    if not callable(function):
        own = [key for key, value in vars(module).items() if getattr(value, "__module__", "") == module.__name__]
        raise InputError(f"{path} has no function {name}; {suggest(name, own) if own else 'define it there'}")
    if takes and not _accepts(function, takes):
        raise InputError(f"{path.name}:{name} has the wrong arguments; write def {name}({', '.join(takes)})")

    def guarded(*arguments: Any, **options: Any) -> Any:
        with _blamed_on(path, f"{path.name}:{name} failed"):
            result = _read(function(*arguments, **options))
            return list(map(_read, result)) if isinstance(result, list) else result

    return guarded


def _read(value: Any) -> Any:
    """A generator fails only when it is read, so read it while its errors are still blamed on the user's file."""
    return list(value) if isinstance(value, Iterator) else value


def _accepts(function: Callable[..., Any], arguments: Sequence[str]) -> bool:
    try:
        inspect.signature(function).bind(*arguments)
    except TypeError:
        return False
    except ValueError:  # compiled code may not say what it takes
        pass
    return True


@lru_cache(maxsize=32)
def _module(path: Path, source: bytes) -> ModuleType:
    """Keyed by the source too, so that a file edited between two calls in a notebook is run again."""
    module = ModuleType(f"hbdlab_plugin_{next(_serial)}")
    module.__file__ = str(path)
    sys.modules[module.__name__] = module  # dataclasses look their module up there
    if str(path.parent) not in sys.path:
        sys.path.append(str(path.parent))  # last, so that the files beside it can be imported but hide no library
    with _blamed_on(path, f"{path} failed to load"):
        wide = encoding_of(source) == "utf-16"  # the one encoding that Python does not work out itself
        exec(compile(source.decode("utf-16") if wide else source, path, "exec", dont_inherit=True), vars(module))
    return module


@contextmanager
def _blamed_on(path: Path, what: str) -> Iterator[None]:
    try:
        with redirect_stdout(sys.stderr):
            yield
    except (Exception, SystemExit) as error:
        lines = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == str(path)]
        where = f" at line {lines[-1]}" if lines else ""
        raise InputError(f"{what}{where}: {type(error).__name__}: {error}") from error
