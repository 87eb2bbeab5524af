"""The bundled scenarios. Each is a YAML file whose first line is a comment that says what it shows.

A file that an example needs lies beside it, named like ``rolling-nics.policies.yaml``. A module's name can hold
no dot, so a Python program is named like ``pytorch_train.py``.
"""

from pathlib import Path

from hbdlab.core.errors import InputError, suggest

_FOLDER = Path(__file__).parent


def examples() -> dict[str, str]:
    """Each example's name and summary."""
    return {
        path.stem: path.read_text(encoding="utf-8").partition("\n")[0].lstrip("# ")
        for path in sorted(_FOLDER.glob("*.yaml"))
        if "." not in path.stem
    }


def example_files(name: str) -> list[Path]:
    return sorted(_FOLDER.glob(f"{name}[._]*"))


def find_scenario(source: str | Path) -> Path:
    """The file of that name, or else the bundled example."""
    path = Path(source)
    try:
        if path.exists() and not path.is_dir():
            return path
    except OSError as error:
        raise InputError(f"cannot read {source}: {error.strerror}") from None
    if str(source) in examples():
        return _FOLDER / f"{source}.yaml"
    if (path / "result.json").is_file():
        return path / "result.json"
    raise InputError(f"{source} is neither a scenario file nor a bundled example; {suggest(path.stem, examples())}")
