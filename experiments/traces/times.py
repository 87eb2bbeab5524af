"""A trace's ``event_time`` column as days from its start, whether it holds numbers or dates."""

import re
import warnings
from collections.abc import Sequence
from datetime import datetime, timedelta

from hbdlab.core.errors import InputError
from hbdlab.core.saved_tables import Record, Table, is_number, read_numbers

_COLUMN = "event_time"
_LATEST_FIRST_DAY = 10_000
_YEAR_LAST = re.compile(r"(\d{1,2})([./-]) ?(\d{1,2})\2 ?(\d{4}|\d{2})(?!\d)")


def event_days(table: Table, start: str | None) -> tuple[list[float], list[str]]:
    """The day of each record, and notes on what was assumed."""
    numeric = [_is_days(record.cells[_COLUMN]) for record in table.records]
    mostly_numbers = 2 * sum(numeric) >= len(numeric)
    days, notes = (_from_numbers(table, start), []) if mostly_numbers else _from_dates(table.records, start)
    for day, record in zip(days, table.records, strict=True):
        if day < 0:
            raise InputError(
                f"{record.where}: {_COLUMN} {record.cells[_COLUMN]!r} is before day 0 of the trace; "
                "correct it, or give an earlier --trace-start"
            )
    return days, notes


def _is_days(cell: str) -> bool:
    return is_number(cell) and not re.fullmatch(r"\d{1,4}\.\d{1,2}\.\d{1,4}\.?", cell)


def _from_numbers(table: Table, start: str | None) -> list[float]:
    days = [numbers[_COLUMN] for numbers in read_numbers(table, [_COLUMN])]
    if start is not None:
        origin = read_numbers(Table([Record("--trace-start", {"the day": start})]), ["the day"])[0].get("the day", 0)
        return [day - origin for day in days]
    if min(days) > _LATEST_FIRST_DAY:
        record = table.records[days.index(min(days))]
        raise InputError(
            f"{record.where}: the first {_COLUMN}, {record.cells[_COLUMN]}, is ambiguous: it may be a spreadsheet's "
            "date number or a Unix time; write days from the start or dates, or give day 0 with --trace-start"
        )
    return days


def _from_dates(records: Sequence[Record], start: str | None) -> tuple[list[float], list[str]]:
    day_first = _day_first([*records, *([Record("--trace-start", {_COLUMN: start})] if start else [])])
    moments = [_moment(record.cells[_COLUMN], record.where, day_first) for record in records]
    for moment, record in zip(moments, records, strict=True):
        if (moment.tzinfo is None) != (moments[0].tzinfo is None):
            raise InputError(
                f"{record.where}: {_COLUMN} {record.cells[_COLUMN]!r} is ambiguous: some times have a time zone "
                "and some have none; give all of them one"
            )
    first, notes = min(moments), []
    if start is None:
        origin = first.replace(hour=0, minute=0, second=0, microsecond=0)
        notes.append(
            f"Dates leave the start of the trace ambiguous. Day 0 is taken as {origin:%Y-%m-%d}, the day of the first "
            "event; an earlier --trace-start lowers every mean."
        )
    else:
        origin = _moment(start, "--trace-start", day_first)
        origin = origin.replace(tzinfo=first.tzinfo and (origin.tzinfo or first.tzinfo))
    return [(moment - origin) / timedelta(days=1) for moment in moments], notes


def _day_first(records: Sequence[Record]) -> bool:
    """Whether 03/04/2024 is in April. Only a number above 12 somewhere in the column tells, or the dots of 3.4.2024."""
    dates = [(record, match) for record in records if (match := _YEAR_LAST.match(record.cells[_COLUMN]))]
    day_first = next((record for record, match in dates if int(match[1]) > 12), None)
    month_first = next((record for record, match in dates if int(match[3]) > 12), None)
    if day_first and month_first:
        raise InputError(
            f"{month_first.where}: {month_first.cells[_COLUMN]!r} puts the month first, and "
            f"{day_first.cells[_COLUMN]!r} the day, so the dates are ambiguous; write them as 2024-03-31"
        )
    if not day_first and not month_first:
        for record, match in dates:
            if match[2] != "." and int(match[1]) != int(match[3]):
                raise InputError(
                    f"{record.where}: {_COLUMN} {record.cells[_COLUMN]!r} is ambiguous: the day or the month may "
                    "come first; write dates as 2024-03-31"
                )
    return month_first is None


def _moment(text: str, where: str, day_first: bool) -> datetime:
    try:
        return datetime.fromisoformat(text)
    except ValueError:
        from dateutil import parser

    try:
        with warnings.catch_warnings(action="error"):  # an unknown time zone is otherwise dropped
            # The parser fills what is missing from a default, so two defaults show whether anything was.
            one, other = (
                parser.parse(text, default=default, dayfirst=day_first and bool(_YEAR_LAST.match(text)))
                for default in (datetime(2000, 1, 1), datetime(2004, 3, 2))
            )
        if isinstance(one, datetime) and one == other:
            return one
    except (ValueError, OverflowError, Warning):
        pass
    raise InputError(f"{where}: {text!r} is not a whole date, as the other times are; write it as 2024-03-31 14:30")
