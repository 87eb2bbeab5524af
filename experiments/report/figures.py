"""A run's figures in words: the headline ones, and any other value by the unit in its name."""

import json
import re
from collections.abc import Iterator, Mapping
from statistics import median
from typing import Any, NamedTuple

from hbdlab.experiments.report.saved import SavedRun

ABSENT = "\N{EN DASH}"
_DECIMAL = ("", "k", "M", "G", "T", "P", "E")
_UNITS = {
    "bps": {f"{prefix}bit/s": 1e3**power for power, prefix in enumerate(_DECIMAL)},
    "bytes": {f"{prefix}B": 1e3**power for power, prefix in enumerate(_DECIMAL)},
    "s": {"\N{MICRO SIGN}s": 1e-6, "ms": 1e-3, "s": 1.0, "h": 3600.0, "d": 86400.0},
}
_SPELLINGS = {word.lower(): word for word in ("TP", "DP", "GPU", "GPUs", "NIC", "NICs", "VF", "VFs", "ToR", "DCN")}


class Figure(NamedTuple):
    label: str
    value: float | None
    unit: str = ""
    remark: str = ""

    def __str__(self) -> str:
        return quantity(self.value, self.unit)


def quantity(value: float | None, unit: str = "") -> str:
    if value is None:
        return ABSENT
    if unit == "ms":
        return quantity(value / 1e3, "s")
    if unit == "share":
        return f"{_number(value * 100)}%"
    if unit not in _UNITS:
        return f"{value:,}" if isinstance(value, int) else _number(value)
    scales = _UNITS[unit]
    fitting = [name for name, scale in scales.items() if scale * 0.9995 <= (abs(value) or 1)]
    name = fitting[-1] if fitting else next(iter(scales))
    return f"{_number(value / scales[name])} {name}"


def _number(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 999.5 else f"{value:.3g}"


def unit_of(key: str) -> str:
    """The unit that a key ends in, as ``outage_ms`` does; empty if it has none."""
    last = key.replace(".", "_").rpartition("_")[2]
    return last if last in (*_UNITS, "ms", "share") and not key.endswith(f"_per_{last}") else ""


def title_of(key: str) -> str:
    """A key as a heading. The values under it carry their own units of time and rate."""
    stem = key[: -len(unit) - 1] if (unit := unit_of(key)) in ("s", "ms", "bps") and key != unit else key
    words = " ".join(
        _SPELLINGS.get(word.lower(), word.lower()) for word in re.split(r"[._]|(?<=[a-z])(?=[A-Z][a-z])", stem)
    )
    return words[:1].upper() + words[1:]


def in_words(key: str, value: Any) -> str:
    """Any value of a result; a number in the unit of its key."""
    if isinstance(value, bool):
        return "yes" if value else "no"
    if value is None or isinstance(value, int | float):
        return quantity(value, unit_of(key))
    if isinstance(value, list):
        more = f" and {len(value) - 40:,} more" if len(value) > 40 else ""
        return ", ".join(in_words(key, item) for item in value[:40]) + more or ABSENT
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def short(fault: str) -> str:
    """A fault's name, which may list thousands of nodes, at a length that a heading can hold."""
    targets = fault.split(",")
    return fault if len(targets) <= 8 else f"{','.join(targets[:6])} and {len(targets) - 6:,} more"


def flattened(section: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in section.items():
        if isinstance(value, dict):
            yield from flattened(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value


def headline(run: SavedRun) -> list[Figure]:
    result = dict(flattened(run.result))
    busbw, ideal = result.get("tp.busbw_bps"), result.get("tp.ideal_bps")
    sent, crossed = result.get("dp.bytes"), result.get("dp.cross_tor_bytes")
    recoveries = result.get("recoveries", [])
    outages = [recovery["outage_ms"] for recovery in recoveries if recovery.get("outage_ms") is not None]
    asked = {key: quantity(result.get(f"scenario.job.{key}")) for key in ("steps", "groups")}
    of_ideal = f"{quantity(busbw / ideal, 'share')} of {quantity(ideal, 'bps')}" if busbw and ideal else "not measured"
    healed = f"{len(outages):,} of {len(recoveries):,} recovered" if recoveries else "no fault hit a group"
    healed = f"median; {healed}" if len(outages) > 1 else healed
    dp = f"of {quantity(sent, 'bytes')}" if sent else "no DP traffic"
    goodput = result.get("goodput.share")
    return [
        *([] if goodput is None else [Figure("Goodput", goodput, "share", "of the job's GPU time")]),
        Figure("TP bus bandwidth", busbw or None, "bps", of_ideal),
        Figure("Outage", median(outages) if outages else None, "ms", healed),
        Figure("TP groups at the end", len(result.get("groups", [])), "", f"of {asked['groups']}"),
        Figure("DP bytes across ToRs", (crossed or 0) / sent if sent else None, "share", dp),
        Figure("Steps done", result.get("steps_done"), "", f"of {asked['steps']}"),
        Figure("Duration", result.get("duration_s"), "s", "first step to last"),
    ]
