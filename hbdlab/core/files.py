"""Reading what users saved, and writing results so that none is half-written or silently replaced."""

import codecs
import csv
import io
import json
import os
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from datetime import datetime
from itertools import count
from pathlib import Path
from typing import Any

from hbdlab.core.errors import InputError, MachineError

PLOT_FORMATS = ("png", "svg", "pdf")


def read_text(path: Path, limit_bytes: int) -> str:
    """A user's text file, in whichever encoding and line ending an editor or spreadsheet gave it."""
    with _reading(path) as file:
        raw = file.read(limit_bytes + 1)
    if len(raw) > limit_bytes:
        raise InputError(f"{path} is larger than the limit of {limit_bytes // 1024:,} KiB")
    try:
        text = raw.decode(encoding_of(raw))
    except UnicodeDecodeError:
        text = raw.decode("cp1252", errors="replace")
    _check_is_text(text, path)
    return text.replace("\r\n", "\n").replace("\r", "\n")


def read_lines(path: Path) -> Iterator[str]:
    """A text file of any size, a line at a time."""
    with _reading(path) as file:
        for line in lines_of(file):
            _check_is_text(line, path)
            yield line


def lines_of(stream: io.BufferedReader) -> Iterator[str]:
    """The lines of a file or a pipe, in whichever encoding and line ending an editor or PowerShell gave it."""
    with io.TextIOWrapper(stream, encoding_of(stream.peek(2)), "replace") as text:
        yield from text


def encoding_of(first_bytes: bytes) -> str:
    """UTF-16 is what PowerShell's ``>`` writes."""
    return "utf-16" if first_bytes.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) else "utf-8-sig"


@contextmanager
def _reading(path: Path) -> Iterator[io.BufferedReader]:
    try:
        with path.open("rb") as file:
            yield file
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None


def _check_is_text(text: str, path: Path) -> None:
    if "\0" in text:
        raise InputError(f"{path} is not a text file; save it as UTF-8 text")


def output_folder(asked: Path | None, name: str, *, overwrite: bool = False) -> Path:
    """Make the folder for a command's files: ``asked``, or else a new one under results/."""
    try:
        folder = _new_folder(name) if asked is None else asked
        folder.mkdir(parents=True, exist_ok=True)
        if not overwrite and any(folder.iterdir()):
            raise InputError(f"{folder} already holds files; choose another --out, or add --overwrite")
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        raise InputError(f"cannot write to {asked or 'results'}: {error.strerror}; choose another --out") from None
    return folder


def _new_folder(name: str) -> Path:
    stem = f"{name}-{datetime.now():%Y%m%d-%H%M%S}"
    for attempt in count(1):
        folder = Path("results", stem if attempt == 1 else f"{stem}-{attempt}")
        if not folder.exists():
            with suppress(FileExistsError):  # another run took it in the same second
                folder.mkdir(parents=True)
                return folder
            if not folder.exists():
                raise NotADirectoryError(20, "Not a directory")
    raise AssertionError


@contextmanager
def writing(path: Path) -> Iterator[None]:
    """Turn a full disk or a lost folder into a clear error."""
    try:
        yield
    except OSError as error:
        raise MachineError(f"cannot write {path}: {error.strerror}; free some space or choose another --out") from None


def write_file(path: Path, content: str | bytes) -> None:
    """Write the whole file or nothing."""
    partial = path.with_name(f".{path.name}.{os.getpid()}.partial")
    with writing(path):
        try:
            with partial.open("wb") as file:
                file.write(content.encode() if isinstance(content, str) else content)
                file.flush()
                os.fsync(file.fileno())
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)


def write_json(path: Path, document: Any) -> None:
    write_file(path, json.dumps(document, indent=2, allow_nan=False) + "\n")


def write_csv(path: Path, rows: Iterable[Mapping[str, Any]]) -> None:
    """Write flat records. Text that a spreadsheet would run as a formula gets a leading apostrophe."""
    records = list(rows)
    columns = list(dict.fromkeys(key for row in records for key in row))
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(map(_as_text, columns))
    writer.writerows([_as_text(row.get(column)) for column in columns] for row in records)
    write_file(path, text.getvalue())


def _as_text(cell: Any) -> Any:
    return f"'{cell}" if isinstance(cell, str) and cell.startswith(("=", "+", "-", "@", "\t", "\r")) else cell
