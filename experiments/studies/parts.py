"""Bills of materials: the parts that connect some number of GPUs, read from CSV."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

from hbdlab.core.errors import InputError
from hbdlab.core.files import read_text
from hbdlab.core.saved_tables import Record, column_name, read_csv, read_numbers
from hbdlab.experiments.studies.study import Row

BUNDLED = Path(__file__).with_name("parts.csv")
_REQUIRED = ("architecture", "gpus", "gbyte_s", "part", "count", "usd")
_NUMBERS = ("gpus", "gbyte_s", "count", "usd", "watts")
_TOTALS = ("total", "totals", "subtotal", "grandtotal", "sum")


class PricedPart(NamedTuple):
    name: str
    units: float
    usd: float
    watts: float


@dataclass(frozen=True)
class Bill:
    gpus: float
    gbyte_s: float
    """The HBD rate of one GPU."""
    parts: tuple[PricedPart, ...] = ()

    @property
    def usd_per_gpu(self) -> float:
        return sum(part.units * part.usd for part in self.parts) / self.gpus

    @property
    def watts_per_gpu(self) -> float:
        return sum(part.units * part.watts for part in self.parts) / self.gpus


def read_parts(path: Path) -> dict[str, Bill]:
    """Each architecture's bill. An empty architecture, gpus or gbyte_s repeats the one above, as merged cells do."""
    table = read_csv(read_text(path, 2**20), path, _REQUIRED, ("watts",))
    table = replace(table, records=[record for record in table.records if not _is_total(record)])
    if not table.records:
        raise InputError(f"{path} lists no parts; add a row for each part of an architecture")
    bills: dict[str, Bill] = {}
    name = ""
    for record, numbers in zip(table.records, read_numbers(table, _NUMBERS), strict=True):
        name = record.cells["architecture"].lower() or name
        if not name:
            raise InputError(f"{record.where}: architecture is missing; fill it in")
        if name in bills:
            numbers = {"gpus": bills[name].gpus, "gbyte_s": bills[name].gbyte_s} | numbers
        numbers.setdefault("watts", 0.0)
        _check(record, numbers)
        bill = bills.get(name, Bill(numbers["gpus"], numbers["gbyte_s"]))
        if (bill.gpus, bill.gbyte_s) != (numbers["gpus"], numbers["gbyte_s"]):
            raise InputError(
                f"{record.where}: earlier rows give {name} {bill.gpus:g} GPUs of {bill.gbyte_s:g} GB/s; "
                "use the same gpus and gbyte_s in all its rows"
            )
        part = PricedPart(record.cells["part"], numbers["count"], numbers["usd"], numbers["watts"])
        bills[name] = replace(bill, parts=(*bill.parts, part))
    return bills


def _is_total(record: Record) -> bool:
    """A spreadsheet's sum of the rows above, which would count them twice."""
    return any(column_name(record.cells[key]) in _TOTALS for key in ("architecture", "part"))


def _check(record: Record, numbers: Mapping[str, float]) -> None:
    for key in _NUMBERS:
        least = 0.001 if key in ("gpus", "gbyte_s") else 0
        if key not in numbers:
            raise InputError(f"{record.where}: {key} is missing; fill it in, or delete the row")
        if not least <= numbers[key] <= 1e12:
            raise InputError(f"{record.where}: {key} is {record.cells[key]}; use a number from {least} to 1e12")


def parts_rows(bills: Mapping[str, Bill]) -> list[Row]:
    """Rows that ``read_parts`` reads back."""
    return [
        dict(zip((*_REQUIRED, "watts"), (name, *map(_short, (bill.gpus, bill.gbyte_s, *part))), strict=True))
        for name, bill in bills.items()
        for part in bill.parts
    ]


def _short(cell: object) -> object:
    return int(cell) if isinstance(cell, float) and cell.is_integer() else cell
