"""Labels, PCI ids and limits as people type them, in manifests and in the ``nics`` section alike."""

import re
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator

from hbdlab.core.errors import InputError
from hbdlab.emulator.nics.hardware import INTEL, MELLANOX, SUPPORTED
from hbdlab.emulator.nics.policy import Limit
from hbdlab.experiments.scenario.section import KeyedError, Word

_VENDORS = {"mellanox": MELLANOX, "nvidia": MELLANOX, "intel": INTEL}


def _text(given: Any) -> Any:
    """YAML reads an unquoted ``true`` or ``100`` as something other than text."""
    if isinstance(given, float):
        raise InputError(f"{given} was read as a number, which may have changed it; put it in quotes")
    return "" if given is None else str(given).lower() if isinstance(given, int) else given


def _pci_id(given: Any) -> str:
    word = str(_text(given)).strip().lower()
    word = _VENDORS.get(word, word).removeprefix("0x")
    if word and not re.fullmatch(r"[0-9a-f]{4}", word):
        raise InputError(f'{word[:40]} is not a PCI id; write four hex digits, such as "15b3"')
    return word


def _pci_address(given: str) -> str:
    if not (match := re.fullmatch(r"([0-9a-f]{4}:)?([0-9a-f]{2}:[0-9a-f]{2}\.[0-7])", given.strip().lower())):
        raise InputError(f'{given[:40]} is not a PCI address; write it like "0000:3b:00.0"')
    return f"{match[1] or '0000:'}{match[2]}"


Text = Annotated[str, BeforeValidator(_text)]
Labels = dict[str, Text]
PciId = Annotated[str, BeforeValidator(_pci_id)]
PciAddress = Annotated[str, AfterValidator(_pci_address)]
LinkType = Annotated[Literal["eth", "ib"], Word]


def check_model(vendor: str, device_id: str) -> None:
    if vendor not in SUPPORTED:
        raise KeyedError("vendor", f"the operator does not support {vendor}; use 15b3 (Mellanox) or 8086 (Intel)")
    if device_id and device_id not in (known := SUPPORTED[vendor].split()):
        raise KeyedError("deviceID", f"the operator supports no {vendor}:{device_id}; use one of {', '.join(known)}")


def parse_limit(given: Any) -> Limit:
    match = re.fullmatch(r"([0-9]{1,9}) ?(%?)", str(given).strip())
    if not match or (match[2] and not 1 <= int(match[1]) <= 100):
        raise InputError(
            f"{str(given)[:40]} is not allowed; use a number of nodes, or a whole percentage from 1% to 100%"
        )
    return Limit(int(match[1]), bool(match[2]))
