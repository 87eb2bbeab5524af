"""A scenario's ``job``: its groups, its step, and what it does when a group breaks."""

from typing import Annotated

from pydantic import Field, ValidationInfo, field_validator

from hbdlab.controllers.placement import resolve_placement
from hbdlab.core.errors import InputError
from hbdlab.emulator.workloads.collectives import CollectiveKind
from hbdlab.experiments.scenario.section import Count, Section, Size, Time, Word, folder_of
from hbdlab.topologies.cluster import Demand


class JobSection(Section):
    tp: Count
    groups: Count | None = None
    dp: Count = 1
    placement: str = Demand.placement
    steps: Annotated[Count, Field(le=10**12)] = 10
    collective: Annotated[CollectiveKind, Word] = "all-reduce"
    tp_bytes: Size = 2 << 20
    dp_bytes: Size = 128 << 10
    compute: Time = 0.0
    patience: Time = 0.5
    checkpoint_interval: Annotated[Time, Field(gt=0)] | None = None
    restart_time: Time | None = None

    @field_validator("placement")
    @classmethod
    def _known_placement(cls, name: str, info: ValidationInfo) -> str:
        return resolve_placement(name, folder_of(info))

    @field_validator("tp_bytes", "dp_bytes")
    @classmethod
    def _whole_floats(cls, size: int) -> int:
        if size == 0 or size % 4:
            raise InputError(f"{size} bytes is not a whole number of float32 elements; use {size // 4 * 4 + 4}")
        return size
