"""The message sizes of ``--sizes``."""

from hbdlab.core.errors import InputError
from hbdlab.core.units import parse_size


def parse_sizes(text: str) -> list[int]:
    """``1KiB:64MiB`` doubles from the first to the last; ``1KiB:64MiB:4`` steps by 4; ``4KiB,1MiB`` is a list."""
    try:
        return sorted({size for item in text.split(",") for size in _sizes_of(item)})
    except InputError as error:
        raise InputError(f"--sizes {text}: {error}") from None


def _sizes_of(item: str) -> list[int]:
    numbers = [parse_size(part) for part in item.split(":")]
    size = numbers[0]
    last = numbers[1] if len(numbers) > 1 else size
    factor = numbers[2] if len(numbers) > 2 else 2
    if len(numbers) > 3 or factor < 2 or last < size:
        raise InputError("write FIRST:LAST with the smaller first, such as 1KiB:64MiB")
    if size == 0 or size % 4:
        raise InputError(f"{size} bytes is not a whole number of float32 elements; use {size // 4 * 4 + 4}")
    sizes = []
    while size <= last:
        sizes.append(size)
        size *= factor
    return sizes
