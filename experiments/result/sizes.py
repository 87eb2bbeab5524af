"""The table of message sizes, as nccl-tests prints it."""

from collections.abc import Mapping
from typing import Any

from hbdlab.core.errors import InputError
from hbdlab.core.units import parse_size
from hbdlab.emulator.events import Steps
from hbdlab.emulator.spec import RunSpec
from hbdlab.experiments.result.summary import bandwidth, doubts, median_of


def parse_sizes(text: str) -> list[int]:
    """``1KiB:64MiB`` doubles from the first to the last; ``1KiB:64MiB:4`` steps by 4; ``4KiB,1MiB`` is a list."""
    sizes = []
    try:
        for item in text.split(","):
            first, *rest = map(parse_size, item.split(":"))
            last, factor = [*rest, 2][:2] if rest else (first, 2)
            if len(rest) > 2 or factor < 2 or last < first:
                raise InputError("write FIRST:LAST with the smaller first, such as 1KiB:64MiB")
            if first == 0 or first % 4:
                raise InputError(f"{first} bytes is not a whole number of float32 elements; use {first // 4 * 4 + 4}")
            while first <= last:
                sizes.append(first)
                first *= factor
    except InputError as error:
        raise InputError(f"--sizes {text}: {error}") from None
    return sorted(set(sizes))


def size_rows(spec: RunSpec, measured: Mapping[int, list[Steps]]) -> list[dict[str, Any]]:
    rows = []
    for size, steps in measured.items():
        records = [step.record() for step in steps]
        figures = bandwidth(spec.job.collective, spec.demand.tp, size, median_of(records, "tp_s"))
        verdict = {"wrong": sum(step.tp_wrong for step in steps), "valid": not doubts(records)}
        rows.append({"size_bytes": size, "count": size // 4} | figures | verdict)
    return rows
