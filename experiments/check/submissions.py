"""Find each student's app in a folder, among their modules and whatever else they handed in."""

import ast
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from hbdlab.core.errors import InputError

_USUAL_NAMES = ("app.py", "controller.py", "main.py")
_SOURCE_BYTES = 1 << 20


class Submission(NamedTuple):
    name: str
    app: Path
    problem: str = ""
    """Why it cannot be run."""


class _Source(NamedTuple):
    imports: frozenset[str] = frozenset()
    classes: tuple[tuple[str, str], ...] | None = None
    """Each class with each of its bases. None if the file cannot be parsed."""


def find_submissions(folder: Path) -> list[Submission]:
    """Each Python file that is not just another's module, and each subfolder."""
    try:
        entries = sorted(path for path in folder.iterdir() if _visible(path.name))
    except OSError as error:
        raise InputError(f"cannot read {folder}: {error.strerror}") from None
    files = [path for path in entries if path.suffix.lower() == ".py" and path.is_file()]
    apps, imported = _survey(files)
    found = [Submission(path.name, path) for path in files if path in apps or path.stem not in imported]
    for path in filter(Path.is_dir, entries):
        submission = _in_folder(path)
        holds_results = not any(path.rglob("*.py")) and (path.name == "results" or any(path.rglob("check.json")))
        if not (holds_results or (submission.problem and path.name in imported)):
            found.append(submission)
    if all(submission.problem for submission in found):
        raise InputError(f"{folder} holds no submissions; give each its own Python file there, or its own subfolder")
    return sorted(found)


def _visible(name: str) -> bool:
    return not name.startswith((".", "__")) and name != "site-packages"


def _in_folder(folder: Path) -> Submission:
    files = [path for path in sorted(folder.rglob("*.py")) if all(map(_visible, path.relative_to(folder).parts))]
    apps, _ = _survey([path for path in files if path.is_file()])
    _, imported = _survey(apps)
    for choice in (
        [app for app in apps if app.stem not in imported],
        [app for app in apps if app.name in _USUAL_NAMES],
    ):
        if len(choice) == 1:
            return Submission(folder.name, choice[0])
    if not apps:
        return Submission(folder.name, folder, "no Python file in the folder defines an app class")
    names = ", ".join(str(app.relative_to(folder)) for app in apps)
    return Submission(folder.name, folder, f"the folder holds several apps ({names}); name the right one app.py")


def _survey(files: Sequence[Path]) -> tuple[list[Path], set[str]]:
    """The files that define an app, and all that any of them imports.

    One that cannot be parsed may well be the app, and running it shows its error.
    """
    sources = {path: _read(path) for path in files}
    classes = [pair for source in sources.values() for pair in source.classes or ()]
    kinds = {"RyuApp", "OSKenApp", "Controller"}
    while derived := {name for name, base in classes if base in kinds} - kinds:
        kinds |= derived
    apps = [
        path
        for path, source in sources.items()
        if source.classes is None or any(base in kinds for _, base in source.classes)
    ]
    return apps, {name for path, source in sources.items() for name in source.imports if name != path.stem}


def _read(path: Path) -> _Source:
    """Parsed and never run: this process has no sandbox."""
    try:
        with path.open("rb") as file, warnings.catch_warnings(action="ignore"):
            nodes = list(ast.walk(ast.parse(file.read(_SOURCE_BYTES))))
    except (OSError, SyntaxError, ValueError, RecursionError, MemoryError):
        return _Source()
    aliases = [node for node in nodes if isinstance(node, ast.alias)]
    modules = [alias.name for alias in aliases] + [
        node.module or "" for node in nodes if isinstance(node, ast.ImportFrom)
    ]
    real = {alias.asname: alias.name for alias in aliases}
    bases = [
        (node.name, ast.unparse(base).rpartition(".")[2])
        for node in nodes
        if isinstance(node, ast.ClassDef)
        for base in node.bases
    ]
    imports = frozenset(part for name in modules for part in name.split("."))
    return _Source(imports, tuple((name, real.get(base, base)) for name, base in bases))
