"""Kubernetes manifests as people keep them, and the two kinds that hbdlab reads from them."""

import os
import re
from collections.abc import Iterator
from difflib import get_close_matches
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, field_validator, model_validator

from hbdlab.core.errors import InputError
from hbdlab.emulator.nics.hardware import SUPPORTED
from hbdlab.emulator.nics.policy import NicSelector, PfName, Policy, Pool, Requirement
from hbdlab.experiments.scenario.nics.words import Labels, LinkType, PciAddress, PciId, Text, check_model, parse_limit
from hbdlab.experiments.scenario.section import KeyedError, Section, Whole, at_key, validated
from hbdlab.experiments.scenario.text import read_documents

API_VERSION = "sriovnetwork.openshift.io/v1"
POLICY, POOL = "SriovNetworkNodePolicy", "SriovNetworkPoolConfig"
Manifest = dict[str, Any]


def _pf_name(given: str) -> PfName:
    name, mark, vfs = given.strip().partition("#")
    if not mark:
        return PfName(name)
    if not (match := re.fullmatch(r"([0-9]{1,9})-([0-9]{1,9})", vfs)) or int(match[1]) > int(match[2]):
        raise InputError(f"{given} has no VF range; write the first and the last VF, such as {name}#2-5")
    return PfName(name, range(int(match[1]), int(match[2]) + 1))


class _NicSelector(Section):
    vendor: PciId = ""
    device_id: PciId = Field("", alias="deviceID")
    root_devices: tuple[PciAddress, ...] = Field((), alias="rootDevices")
    pf_names: tuple[Text, ...] = Field((), alias="pfNames")
    net_filter: str = Field("", alias="netFilter")

    @model_validator(mode="after")
    def _selects_something(self) -> Self:
        by_hardware = bool(self.vendor or self.device_id or self.root_devices or self.pf_names)
        if by_hardware == bool(self.net_filter):
            raise InputError("give netFilter alone, or else any of vendor, deviceID, pfNames and rootDevices")
        if self.vendor:
            check_model(self.vendor, self.device_id)
        elif self.device_id and not any(self.device_id in ids.split() for ids in SUPPORTED.values()):
            raise KeyedError("deviceID", f"the operator supports no card {self.device_id}; check it with lspci -nn")
        self.selector()
        return self

    def selector(self) -> NicSelector:
        with at_key("pfNames"):
            names = tuple(map(_pf_name, self.pf_names))
        return NicSelector(self.vendor, self.device_id, self.root_devices, names, self.net_filter)


class _PolicySpec(Section):
    resource: Text = Field(alias="resourceName")
    node_labels: Labels = Field(alias="nodeSelector")
    nics: _NicSelector = Field(alias="nicSelector")
    num_vfs: Whole = Field(alias="numVfs", ge=1)
    priority: Whole = Field(99, ge=0, le=99)
    mtu: Whole = Field(0, ge=1)
    device_type: Literal["netdevice", "vfio-pci"] = Field("netdevice", alias="deviceType")
    is_rdma: bool = Field(False, alias="isRdma")
    link_type: LinkType | None = Field(None, alias="linkType")
    eswitch_mode: Literal["legacy", "switchdev"] | None = Field(None, alias="eSwitchMode")
    vdpa_type: Literal["virtio", "vhost"] | None = Field(None, alias="vdpaType")
    exclude_topology: bool = Field(False, alias="excludeTopology")
    externally_managed: bool = Field(False, alias="externallyManaged")
    need_vhost_net: bool = Field(False, alias="needVhostNet")
    bridge: dict[str, Any] = Field(default_factory=dict)

    @field_validator("resource")
    @classmethod
    def _fit_for_a_resource(cls, name: str) -> str:
        if not re.fullmatch(r"[a-zA-Z0-9]([a-zA-Z0-9_-]{0,61}[a-zA-Z0-9])?", name):
            raise InputError(f"{name[:70]!r} is not allowed; use up to 63 letters and digits, with _ or - between them")
        return name

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        for pf in self.nics.selector().pf_names:
            if pf.vfs and pf.vfs[-1] >= self.num_vfs:
                cure = f"end the range at {self.num_vfs - 1}, or raise numVfs"
                raise KeyedError("nicSelector.pfNames", f"{pf} goes past the {self.num_vfs} VFs of numVfs; {cure}")
        vfio, switchdev, bridge = (
            self.device_type == "vfio-pci",
            self.eswitch_mode == "switchdev",
            self.bridge.get("ovs"),
        )
        for broken, key, problem in (
            (self.is_rdma and vfio, "isRdma", "RDMA does not work with vfio-pci; use deviceType: netdevice"),
            (switchdev and self.link_type == "ib", "eSwitchMode", "switchdev needs Ethernet; use linkType: eth"),
            (self.vdpa_type and vfio, "vdpaType", "vDPA does not work with vfio-pci; use deviceType: netdevice"),
            (self.vdpa_type and not switchdev, "vdpaType", "vDPA needs switchdev; add eSwitchMode: switchdev"),
            (bridge is not None and not switchdev, "bridge", "a bridge needs switchdev; add eSwitchMode: switchdev"),
            (bridge is not None and self.externally_managed, "bridge", "an externallyManaged card has none; remove it"),
            (self.nics.net_filter and self.eswitch_mode, "eSwitchMode", "netFilter excludes it; remove it"),
            (self.nics.net_filter and self.link_type == "ib", "linkType", "netFilter needs Ethernet; use eth"),
        ):
            if broken:
                raise KeyedError(key, problem)
        return self

    def policy(self, name: str) -> Policy:
        return Policy(
            name,
            self.resource,
            self.num_vfs,
            self.nics.selector(),
            self.node_labels,
            self.priority,
            self.mtu,
            self.device_type,
            self.is_rdma or (self.link_type == "ib" and self.device_type == "netdevice"),
            self.link_type or "",
            self.eswitch_mode or "legacy",
            self.vdpa_type or "",
            self.exclude_topology,
            self.externally_managed,
        )


class _Expression(Section):
    key: str
    operator: Literal["In", "NotIn", "Exists", "DoesNotExist"]
    values: tuple[Text, ...] = ()

    @model_validator(mode="after")
    def _values_suit_the_operator(self) -> Self:
        if bool(self.values) != (self.operator in ("In", "NotIn")):
            raise KeyedError("values", "In and NotIn need values, and Exists and DoesNotExist take none")
        return self


class _LabelSelector(Section):
    labels: Labels = Field(default_factory=dict, alias="matchLabels")
    expressions: tuple[_Expression, ...] = Field((), alias="matchExpressions")


class _PoolSpec(Section):
    nodes: _LabelSelector | None = Field(None, alias="nodeSelector")
    max_unavailable: Annotated[Any, BeforeValidator(parse_limit)] = Field(None, alias="maxUnavailable")
    rdma_mode: Literal["shared", "exclusive"] | None = Field(None, alias="rdmaMode")
    offload: dict[str, Any] = Field(default_factory=dict, alias="ovsHardwareOffloadConfig")

    def pool(self, name: str) -> Pool | None:
        """None for a config that only turns on hardware offload."""
        if self.offload.get("name"):
            if self.nodes or self.max_unavailable:
                raise InputError("ovsHardwareOffloadConfig excludes nodeSelector and maxUnavailable; use two configs")
            return None
        selector = self.nodes or _LabelSelector.model_validate({})
        terms = [Requirement(key, "In", (value,)) for key, value in selector.labels.items()]
        terms += [Requirement(term.key, term.operator, term.values) for term in selector.expressions]
        return Pool(name, tuple(terms), self.max_unavailable, self.rdma_mode or "")


def meaning(manifest: Manifest) -> Policy | Pool | None:
    """None for one that changes nothing here. The operator ignores a policy named ``default``."""
    kind, name, spec = manifest["kind"], manifest["metadata"]["name"], manifest.get("spec") or {}
    try:
        if kind == POLICY and name != "default":
            return validated(_PolicySpec, spec).policy(name)
        return validated(_PoolSpec, spec).pool(name) if kind == POOL else None
    except InputError as error:
        raise InputError(f"{kind} {name}, spec: {error}") from None


def gather(given: Any, folder: Path) -> Iterator[Manifest]:
    """From a file, a folder, a manifest or a list of those. Other kinds may be secret, so only their names stay."""
    if isinstance(given, list | tuple):
        for item in given:
            yield from gather(item, folder)
    elif not isinstance(given, str | Path):
        yield from _unpack(given)
    else:
        path = folder / Path(given).expanduser()
        files = (
            sorted(p for p in path.iterdir() if p.suffix in (".yaml", ".yml", ".json"))
            if os.path.isdir(path)
            else [path]
        )
        documents = [(file, document) for file in files for document in read_documents(file)]
        if not documents:
            raise InputError(f"{path} holds no manifest; put a {POLICY} in it")
        for file, document in documents:
            try:
                yield from _unpack(document)
            except InputError as error:
                raise InputError(f"{file}: {error}") from None


def _unpack(document: Any, implied: Manifest | None = None) -> Iterator[Manifest]:
    if isinstance(document, list):
        for item in document:
            yield from _unpack(item, implied)
        return
    if not isinstance(document, dict) or not isinstance(
        kind := (document := (implied or {}) | document).get("kind"), str
    ):
        raise InputError(f"{str(document)[:40]!r} is not a manifest; it needs apiVersion, kind, metadata and spec")
    if kind.endswith("List") and "items" in document:
        of_items = {"kind": kind.removesuffix("List"), "apiVersion": document.get("apiVersion")}
        yield from _unpack(document["items"] or [], of_items if kind != "List" else None)
        return
    metadata = document.get("metadata")
    name = metadata.get("name") if isinstance(metadata, dict) else None
    manifest: Manifest = {"kind": kind, "metadata": {"name": "" if name is None else str(name)}}
    if kind in (POLICY, POOL):
        if name in (None, ""):
            raise InputError(f"a {kind} has no metadata.name; give it one")
        if not re.fullmatch(r"[a-z0-9]([a-z0-9.-]{0,251}[a-z0-9])?", str(name)):
            cure = "use lower-case letters and digits, with - or . between them"
            raise InputError(f"{kind} {str(name)[:60]!r}: Kubernetes allows no such metadata.name; {cure}")
        if document.get("apiVersion") != API_VERSION:
            raise InputError(f"{kind} {name}: apiVersion is {document.get('apiVersion')}; use {API_VERSION}")
        if strays := sorted(map(str, document.keys() - {"apiVersion", "kind", "metadata", "spec", "status"})):
            raise InputError(f"{kind} {name}: {strays[0]} is an unknown key here; indent it under spec, or remove it")
        manifest = {"apiVersion": API_VERSION, **manifest, "spec": document.get("spec") or {}}
        meaning(manifest)
    elif near := get_close_matches(kind.lower(), [POLICY.lower(), POOL.lower()], 1, 0.88):
        raise InputError(f"there is no kind {kind}; did you mean {POLICY if near[0] == POLICY.lower() else POOL}?")
    yield manifest
