"""Whether a change needs a drain or a reboot, as the operator's daemon decides it, and why."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from hbdlab.emulator.nics.hardware import MELLANOX, Card, Node
from hbdlab.emulator.nics.state import Interface, Vf, Wanted


@dataclass(frozen=True)
class Booted:
    """What only a reboot can change: the kernel's arguments and the cards' firmware."""

    iommu: bool
    rdma_mode: str
    total_vfs: Mapping[Card, int]
    link_types: Mapping[Card, str]

    @classmethod
    def as_delivered(cls, node: Node) -> "Booted":
        cards = node.cards
        return cls(node.iommu, "", {card: card.total_vfs for card in cards}, {card: card.link_type for card in cards})

    def for_state(self, wanted: Wanted) -> "Booted":
        """As it has to be for ``wanted``."""
        flashed = [i for i in wanted.interfaces if i.card.vendor == MELLANOX and not i.winner.externally_managed]
        total_vfs = {
            card: max((i.num_vfs for i in flashed if i.card.slot == card.slot), default=total)
            for card, total in self.total_vfs.items()
        }
        link_types = dict(self.link_types) | {i.card: i.winner.link_type for i in flashed if i.winner.link_type}
        vfio = any(group.policy.device_type == "vfio-pci" for i in wanted.interfaces for group in i.groups)
        return Booted(self.iommu or vfio, wanted.pool.rdma_mode, total_vfs, link_types)


def reasons_to_reboot(booted: Booted, wanted: Wanted) -> list[str]:
    needed = booted.for_state(wanted)
    reasons = ["vfio-pci needs the IOMMU"] if needed.iommu != booted.iommu else []
    reasons += _changed("rdmaMode", booted.rdma_mode or "unset", needed.rdma_mode or "unset")
    for card in booted.total_vfs:
        reasons += _changed(f"{card.name} firmware VFs", booted.total_vfs[card], needed.total_vfs[card])
        reasons += _changed(f"{card.name} linkType", booted.link_types[card], needed.link_types[card])
    return reasons


def reasons_to_drain(configured: Sequence[Interface], wanted: Wanted) -> list[str]:
    """A card with no VFs is set up without a drain, and so is a mere change of resource names."""
    after = {interface.card: interface for interface in wanted.interfaces}
    reasons = []
    for old in configured:
        name = old.card.name
        if (new := after.get(old.card)) is None:
            reasons.append(f"{name} loses its VFs")
            continue
        reasons += _changed(f"{name} numVfs", old.num_vfs, new.num_vfs)
        reasons += _changed(f"{name} eSwitchMode", old.winner.eswitch_mode, new.winner.eswitch_mode)
        for before, now in zip(map(_settings, old.vfs()), map(_settings, new.vfs()), strict=False):
            for key in before:
                reasons += _changed(f"{name} {key}", before[key], now[key])
    return list(dict.fromkeys(reasons))


def _settings(vf: Vf) -> dict[str, object]:
    return {
        "mtu": vf.mtu,
        "deviceType": "netdevice" if vf.is_netdevice else "vfio-pci",
        "isRdma": "true" if vf.policy and vf.policy.is_rdma else "false",
        "vdpaType": (vf.policy and vf.policy.vdpa_type) or "unset",
    }


def _changed(what: str, before: object, after: object) -> list[str]:
    return [] if before == after else [f"{what} {before} to {after}"]
