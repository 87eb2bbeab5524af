"""The ``data`` section of a scenario."""

import re
from typing import Annotated, Any, Self

from pydantic import (
    BeforeValidator,
    Field,
    SerializationInfo,
    SerializerFunctionWrapHandler,
    model_serializer,
    model_validator,
)

from hbdlab.core.errors import InputError
from hbdlab.core.units import format_size
from hbdlab.emulator.data.spec import DataSpec, Loader, ServerFault, server_name
from hbdlab.emulator.spec import ExtensionSpec, RunSpec
from hbdlab.experiments.scenario.faults import Names
from hbdlab.experiments.scenario.section import (
    KeyedError,
    Number,
    Rate,
    Section,
    Size,
    Time,
    Whole,
    Word,
    at_key,
    listed,
)

MAX_SERVERS = 100
_STRIPED_SERVERS = 4
_LARGEST_SAMPLE = 64 << 20
_Count = Annotated[Whole, Field(ge=1)]


def _numbered(pattern: str) -> BeforeValidator:
    """A thing by its number, or by the name that messages give it."""

    def number(given: Any) -> Any:
        match = re.fullmatch(pattern, str(given).strip(), re.I)
        return int(match[1]) if match else given

    return BeforeValidator(number)


_Shard = Annotated[Whole, _numbered(r"shard-?([0-9]+)(?:\.tar)?")]
_Tor = Annotated[Whole, _numbered(r"tor([0-9]+)")]
_Price = Annotated[Number, BeforeValidator(lambda given: given.strip(" $€£") if isinstance(given, str) else given)]


class ServerFaultEntry(Section):
    at: Time
    fail: Names | None = None
    repair: Names | None = None

    @model_validator(mode="after")
    def _one_action(self) -> Self:
        if (self.fail is None) == (self.repair is None):
            raise InputError("an entry has either fail or repair; write it like {at: 2s, fail: s0}")
        return self

    def resolve(self, servers: int) -> list[ServerFault]:
        given = self.fail or self.repair or ""
        known = list(map(server_name, range(servers)))
        faults = []
        for name in [given] if isinstance(given, str) else given:
            if name not in known:
                cure = f"use s0 to {known[-1]}" if servers > 1 else "use s0"
                problem = (
                    f"there is no storage server {name!r}; {cure}. Nodes and switches fail in the top-level faults"
                )
                raise KeyedError("fail" if self.repair is None else "repair", problem)
            faults.append(ServerFault(self.at, known.index(name), up=self.fail is None))
        return faults


class DataSection(Section):
    loader: Annotated[Loader, Word] = "shards"
    samples: Annotated[_Count, Field(le=20_000_000)] = 1024
    sample_bytes: Size = 4 << 10
    shard_samples: _Count = 64
    batch: Annotated[_Count, Field(le=1 << 16)] = 8
    prefetch: Annotated[_Count, Field(le=64)] = 2
    concurrency: Annotated[_Count, Field(le=256)] = 8
    stripe_bytes: Size = 8 << 10
    servers: Annotated[_Count, Field(le=MAX_SERVERS)] | None = None
    tors: Annotated[tuple[_Tor, ...], BeforeValidator(listed)] = ()
    rate: Rate = 100e9
    latency: Time = 0.05
    slots: _Count = 256
    timeout: Annotated[Time, Field(ge=1, le=3600)] = 5.0
    gpu_hour_cost: _Price = 2.0
    corrupt: Annotated[tuple[_Shard, ...], BeforeValidator(listed)] = ()
    faults: tuple[ServerFaultEntry, ...] = ()

    @property
    def _servers(self) -> int:
        return self.servers or len(self.tors) or (_STRIPED_SERVERS if self.loader == "striped" else 1)

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if not 0 < self.sample_bytes <= _LARGEST_SAMPLE:
            raise KeyedError("sample_bytes", f"{format_size(self.sample_bytes)} is not allowed; use 1B to 64MiB")
        if self.stripe_bytes < 512:
            raise KeyedError("stripe_bytes", f"{self.stripe_bytes}B is less than a block of tar; use 512B or more")
        if len(self.tors) > self._servers or self._servers > MAX_SERVERS:
            most = min(self._servers, MAX_SERVERS)
            raise KeyedError("tors", f"{len(self.tors)} ToRs are listed for {most} server(s); list at most {most}")
        shards = -(-self.samples // self.shard_samples)
        if (shard := max(self.corrupt, default=0)) >= shards:
            raise KeyedError("corrupt", f"there is no shard {shard}; use 0 to {shards - 1}")
        self._server_faults()
        return self

    @model_serializer(mode="wrap")
    def _with_its_servers(self, serialize: SerializerFunctionWrapHandler, info: SerializationInfo) -> dict[str, Any]:
        """The default depends on the loader, so it is filled in only along with all the other defaults."""
        document: dict[str, Any] = serialize(self)
        return document if info.exclude_unset else document | {"servers": self._servers}

    def _server_faults(self) -> tuple[ServerFault, ...]:
        faults = []
        for index, entry in enumerate(self.faults):
            with at_key(f"faults[{index}]"):
                faults += entry.resolve(self._servers)
        return tuple(sorted(faults, key=lambda fault: fault.at_s))

    def resolve(self, spec: RunSpec, slowdown: float) -> ExtensionSpec:
        from hbdlab.emulator.data.section import DataExtension

        return DataExtension(self.on_cluster(spec, slowdown))

    def on_cluster(self, spec: RunSpec, slowdown: float) -> DataSpec:
        tors = self.tors or range(spec.cluster.dcn.tors)
        if (tor := max(tors)) >= spec.cluster.dcn.tors:
            raise KeyedError("tors", f"there is no tor{tor}; use tor0 to tor{spec.cluster.dcn.tors - 1}")
        return DataSpec(
            loader=self.loader,
            samples=self.samples,
            sample_bytes=self.sample_bytes,
            shard_samples=self.shard_samples,
            batch=self.batch,
            prefetch=self.prefetch,
            concurrency=self.concurrency,
            stripe_bytes=self.stripe_bytes,
            tors=tuple(tors[server % len(tors)] for server in range(self._servers)),
            server_bps=self.rate / slowdown,
            latency_s=self.latency,
            slots=self.slots,
            timeout_s=self.timeout,
            gpu_hour_cost=self.gpu_hour_cost,
            seed=spec.job.demand.seed,
            corrupt=tuple(sorted(set(self.corrupt))),
            faults=self._server_faults(),
        )
