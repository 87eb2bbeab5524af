"""The key ``slowdown``: a number, ``auto``, or a number ``or more``."""

from typing import Annotated, Any, Literal

from pydantic import PlainSerializer, PlainValidator

from hbdlab.core.errors import InputError
from hbdlab.core.units import parse_number

_OR_MORE = " or more"


class LeastSlowdown(int):
    """``64000 or more``. The packet engine raises it on a host that needs that; to all other code it is the number."""


def _parse(given: object) -> str | float:
    words = " ".join(str(given).lower().split())
    if words == "auto":
        return words
    may_rise = words.endswith(_OR_MORE) or isinstance(given, LeastSlowdown)
    factor = parse_number(words.removesuffix(_OR_MORE) if may_rise else given)
    if factor < 1:
        raise InputError(f"{given} would speed the links up; use 1 or more, or auto")
    if not may_rise:
        return int(factor) if factor.is_integer() else factor
    if not factor.is_integer():
        raise InputError(f"'or more' goes with a whole number; use {round(factor)} or more")
    return LeastSlowdown(factor)


def _written(slowdown: str | float) -> Any:
    return f"{slowdown}{_OR_MORE}" if isinstance(slowdown, LeastSlowdown) else slowdown


Slowdown = Annotated[Literal["auto"] | int | float, PlainValidator(_parse), PlainSerializer(_written)]
