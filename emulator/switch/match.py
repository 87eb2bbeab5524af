"""OXM matches. A circuit matches ``in_port`` alone; drop entries, deletes and statistics requests may use any field."""

from functools import lru_cache
from typing import NamedTuple

from hbdlab.emulator.switch.wire import Error, Refused


class _Field(NamedTuple):
    name: str
    size: int
    maskable: bool = False
    needs: tuple[int, ...] = ()
    """A field that must be matched too, then the values that it may have (any, if none is given)."""


_IP, _IPV4, _IPV6, _ARP, _MPLS = (5, 0x800, 0x86DD), (5, 0x800), (5, 0x86DD), (5, 0x806), (5, 0x8847, 0x8848)
FIELDS = (
    _Field("in_port", 4),
    _Field("in_phy_port", 4, False, (0,)),
    _Field("metadata", 8, True),
    *(_Field(f"eth_{end}", 6, True) for end in ("dst", "src")),
    _Field("eth_type", 2),
    _Field("vlan_vid", 2, True),
    _Field("vlan_pcp", 1, False, (6,)),
    *(_Field(f"ip_{part}", 1, False, _IP) for part in ("dscp", "ecn", "proto")),
    *(_Field(f"ipv4_{end}", 4, True, _IPV4) for end in ("src", "dst")),
    *(
        _Field(f"{name}_{end}", 2, False, (10, protocol))
        for name, protocol in (("tcp", 6), ("udp", 17), ("sctp", 132))
        for end in ("src", "dst")
    ),
    *(_Field(f"icmpv4_{part}", 1, False, (10, 1)) for part in ("type", "code")),
    _Field("arp_op", 2, False, _ARP),
    *(_Field(f"arp_{part}", size, True, _ARP) for part, size in (("spa", 4), ("tpa", 4), ("sha", 6), ("tha", 6))),
    *(_Field(f"ipv6_{part}", size, True, _IPV6) for part, size in (("src", 16), ("dst", 16), ("flabel", 4))),
    *(_Field(f"icmpv6_{part}", 1, False, (10, 58)) for part in ("type", "code")),
    _Field("ipv6_nd_target", 16, False, (29, 135, 136)),
    _Field("ipv6_nd_sll", 6, False, (29, 135)),
    _Field("ipv6_nd_tll", 6, False, (29, 136)),
    *(_Field(f"mpls_{part}", size, False, _MPLS) for part, size in (("label", 4), ("tc", 1), ("bos", 1))),
    _Field("pbb_isid", 3, True, (5, 0x88E7)),
    _Field("tunnel_id", 8, True),
    _Field("ipv6_exthdr", 2, True, _IPV6),
)
"""The fields of the OpenFlow basic class, by number."""
_NARROW = {6: 13, 7: 3, 8: 6, 9: 2, 28: 20, 34: 20, 35: 3, 36: 1, 39: 9}
"""The bits of the fields that do not fill their bytes."""
_VLAN_VID, _VLAN_PCP = 6, 7


class Match(NamedTuple):
    in_port: int | None = None
    headers: tuple[tuple[int, int, int], ...] = ()
    """Every other field in order, as (number, value, mask)."""

    def covers(self, other: "Match") -> bool:
        """Whether every packet that matches ``other`` matches this."""
        if self.in_port is not None and self.in_port != other.in_port:
            return False
        return all(
            any(field == theirs and not mask & ~cares and bits & mask == value for theirs, bits, cares in other.headers)
            for field, value, mask in self.headers
        )

    def overlaps(self, other: "Match") -> bool:
        """Whether some packet matches both."""
        if None not in (self.in_port, other.in_port) and self.in_port != other.in_port:
            return False
        return not any(
            field == theirs and (value ^ bits) & mask & cares
            for field, value, mask in self.headers
            for theirs, bits, cares in other.headers
        )

    def encode(self) -> bytes:
        oxm = b""
        for number, value, mask in self._terms():
            size = FIELDS[number].size
            masked = mask != _exact(size)
            oxm += oxm_header(number, masked) + value.to_bytes(size) + (mask.to_bytes(size) if masked else b"")
        return padded(b"\0\1" + (4 + len(oxm)).to_bytes(2) + oxm)

    def __str__(self) -> str:
        words = [] if self.in_port is None else [f"in_port={self.in_port}"]
        for number, value, mask in self.headers:
            field = FIELDS[number]
            words.append(f"{field.name}={value:#x}" + ("" if mask == _exact(field.size) else f"/{mask:#x}"))
        return ",".join(words) or "any"

    def _terms(self) -> tuple[tuple[int, int, int], ...]:
        return self.headers if self.in_port is None else ((0, self.in_port, _exact(4)), *self.headers)


def padded(block: bytes) -> bytes:
    return block + bytes(-len(block) % 8)


def oxm_header(number: int, masked: bool) -> bytes:
    return bytes([0x80, 0, number << 1 | masked, FIELDS[number].size << masked])


def read_match(data: bytes, start: int) -> tuple[Match, int]:
    """The match that begins at ``start``, and where its padding ends."""
    if len(data) < start + 8:
        raise Refused(Error.OFPBRC_BAD_LEN, "it ends before its match")
    if data[start] or data[start + 1] != 1:
        raise Refused(Error.OFPBMC_BAD_TYPE, "its match is not of the type OXM")
    length = data[start + 2] << 8 | data[start + 3]
    end = start + (length + 7 & ~7)
    if length < 4 or end > len(data):
        raise Refused(Error.OFPBMC_BAD_LEN, "its match has the wrong length")
    return _read_fields(data[start + 4 : start + length]), end


@lru_cache(maxsize=256)
def _read_fields(oxm: bytes) -> Match:
    fields: dict[int, tuple[int, int]] = {}
    while oxm:
        if len(oxm) < 4 or len(oxm) < 4 + oxm[3]:
            raise Refused(Error.OFPBMC_BAD_LEN, "its match ends within a field")
        number, masked = divmod(oxm[2], 2)
        if oxm[:2] != b"\x80\0" or number >= len(FIELDS):
            raise Refused(Error.OFPBMC_BAD_FIELD, f"OpenFlow 1.3 has no match field {oxm[:3].hex()}")
        name, size, maskable, needs = FIELDS[number]
        if oxm[3] != size << masked:
            raise Refused(Error.OFPBMC_BAD_LEN, f"{name} has the wrong length")
        if masked and not maskable:
            raise Refused(Error.OFPBMC_BAD_MASK, f"{name} takes no mask")
        if number in fields:
            raise Refused(Error.OFPBMC_DUP_FIELD, f"it matches {name} twice")
        if needs and (needs[0] not in fields or (needs[1:] and fields[needs[0]][0] not in needs[1:])):
            raise Refused(Error.OFPBMC_BAD_PREREQ, f"{name} needs the right {FIELDS[needs[0]].name} before it")
        value = int.from_bytes(oxm[4 : 4 + size])
        mask = int.from_bytes(oxm[4 + size : 4 + 2 * size]) if masked else _exact(size)
        if value & ~mask:
            raise Refused(Error.OFPBMC_BAD_WILDCARDS, f"{name} has bits outside its mask")
        if value >> (width := _NARROW.get(number, 8 * size)):
            raise Refused(Error.OFPBMC_BAD_VALUE, f"{name} has only {_NARROW[number]} bits")
        if number == _VLAN_PCP and not fields[_VLAN_VID][0]:
            raise Refused(Error.OFPBMC_BAD_PREREQ, "vlan_pcp needs a vlan_vid that matches only tagged packets")
        mask &= (whole := (1 << width) - 1)
        fields[number] = value, _exact(size) if mask == whole else mask  # a mask of all its bits is no mask
        oxm = oxm[4 + oxm[3] :]
    in_port = fields.pop(0)[0] if 0 in fields else None
    return Match(in_port, tuple((number, value, mask) for number, (value, mask) in sorted(fields.items()) if mask))


def _exact(size: int) -> int:
    return (1 << 8 * size) - 1
