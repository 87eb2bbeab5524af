"""The dataset: seeded samples, the tar shards that hold them, the shards' index, and which server keeps what.

Nothing is stored. Any range of any file is made when it is asked for, so a dataset may be larger than the machine.
"""

import hashlib
import tarfile
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from hbdlab.emulator.data.spec import DataSpec

_BLOCK = tarfile.BLOCKSIZE
_END_OF_ARCHIVE = 2 * _BLOCK


def checksum(content: bytes | bytearray) -> int:
    """The first 64 bits of the SHA-256."""
    return int.from_bytes(hashlib.sha256(content).digest()[:8])


def sample_name(sample: int) -> str:
    return f"{sample:08d}.bin"


def shard_name(shard: int) -> str:
    return f"shard-{shard:06d}.tar"


class Entry(NamedTuple):
    """One line of a shard's index."""

    name: str
    offset: int
    size: int
    checksum: int


@dataclass(frozen=True)
class Stripes:
    """A file dealt in runs of ``size`` bytes to ``width`` objects, as Lustre does. One object is the file itself."""

    width: int
    size: int

    def held(self, column: int, length: int) -> int:
        """How many of the file's first ``length`` bytes lie in one object."""
        rows, rest = divmod(length, self.width * self.size)
        return rows * self.size + min(max(rest - column * self.size, 0), self.size)

    def in_file(self, column: int, position: int) -> int:
        """Where a byte of an object lies in the file."""
        row, within = divmod(position, self.size)
        return (row * self.width + column) * self.size + within

    def runs(self, start: int, stop: int) -> Iterator[tuple[int, int]]:
        """The object and the length of each run of a range of the file."""
        while start < stop:
            stripe, within = divmod(start, self.size)
            length = min(stop - start, self.size - within)
            yield stripe % self.width, length
            start += length


class Dataset:
    def __init__(self, spec: DataSpec) -> None:
        self.spec = spec
        self.shards = -(-spec.samples // spec.shard_samples)
        self.record_bytes = _BLOCK + -(-spec.sample_bytes // _BLOCK) * _BLOCK
        """A sample in a shard: its tar header, its content and the padding."""
        self.stripes = Stripes(spec.width, spec.stripe_bytes)
        self.rotten = {self.samples_of(shard)[len(self.samples_of(shard)) // 2] for shard in spec.corrupt}
        """The middle sample of each corrupt shard. The servers' copies have one bit wrong."""
        self._last_record = -1, b""

    def samples_of(self, shard: int) -> range:
        first = shard * self.spec.shard_samples
        return range(first, min(first + self.spec.shard_samples, self.spec.samples))

    def shard_of(self, sample: int) -> int:
        return sample // self.spec.shard_samples

    def server_of(self, number: int, column: int = 0) -> int:
        """The server of a small file, of a whole shard, or of one of a striped shard's objects."""
        return (number + column) % self.spec.servers

    def content(self, sample: int) -> bytes:
        return hashlib.shake_128(f"{self.spec.seed} {sample}".encode()).digest(self.spec.sample_bytes)

    def entry(self, sample: int) -> Entry:
        offset = sample % self.spec.shard_samples * self.record_bytes + _BLOCK
        return Entry(sample_name(sample), offset, self.spec.sample_bytes, checksum(self.content(sample)))

    def index(self, shard: int) -> bytes:
        entries = map(self.entry, self.samples_of(shard))
        return "".join(f"{name} {offset} {size} {digest:016x}\n" for name, offset, size, digest in entries).encode()

    def stored(self, sample: int) -> bytes:
        """The servers' copy."""
        content = self.content(sample)
        return bytes([content[0] ^ 1]) + content[1:] if sample in self.rotten else content

    def shard_size(self, shard: int) -> int:
        return len(self.samples_of(shard)) * self.record_bytes + _END_OF_ARCHIVE

    def shard_bytes(self, shard: int, start: int, stop: int) -> bytes:
        first, last = start // self.record_bytes, -(-stop // self.record_bytes)
        records = b"".join(map(self._record, self.samples_of(shard)[first:last]))
        skipped = start - first * self.record_bytes
        return records[skipped : skipped + stop - start].ljust(stop - start, b"\0")

    def object_bytes(self, shard: int, column: int, start: int, stop: int) -> bytes:
        """A range of one of a striped shard's objects."""
        runs = []
        while start < stop:
            length = min(stop - start, self.stripes.size - start % self.stripes.size)
            offset = self.stripes.in_file(column, start)
            runs.append(self.shard_bytes(shard, offset, offset + length))
            start += length
        return b"".join(runs)

    def _record(self, sample: int) -> bytes:
        known, record = self._last_record
        if known != sample:
            member = tarfile.TarInfo(sample_name(sample))
            member.size = self.spec.sample_bytes
            record = (member.tobuf(tarfile.USTAR_FORMAT) + self.stored(sample)).ljust(self.record_bytes, b"\0")
            self._last_record = sample, record
        return record
