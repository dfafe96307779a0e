"""Variable-length integers, enumerations and bounded DEFLATE streams."""

import math
import zlib
from collections.abc import Sequence
from typing import TypeVar

from rdcodec.errors import build_corruption_error

MAX_VARINT_BYTES = 5
RAW_DEFLATE = -15  # zlib's `wbits` for a 32 KiB window with no header or checksum.

Value = TypeVar("Value")


def encode_varint(value: int) -> bytes:
    """Return the non-negative `value` as unsigned LEB128."""
    length = max(1, math.ceil(value.bit_length() / 7))
    return bytes(value >> 7 * index & 0x7F | 0x80 * (index + 1 < length) for index in range(length))


def decode_varint(data: bytes) -> tuple[int, bytes]:
    """Return the unsigned LEB128 value at the start of `data`, and the remaining bytes."""
    value = 0
    for index, byte in enumerate(data[:MAX_VARINT_BYTES]):
        value |= (byte & 0x7F) << 7 * index
        if byte < 0x80:
            return value, data[index + 1 :]
    raise build_corruption_error(f"a varint is not terminated within {MAX_VARINT_BYTES} bytes")


def get_by_number(table: Sequence[Value], number: int, field_name: str) -> Value:
    """Return the entry of `table` that the stored `number` of the field `field_name` selects."""
    if number >= len(table):
        raise build_corruption_error(
            f"{field_name} must be from 0 to {len(table) - 1}, got {number}"
        )
    return table[number]


def deflate(data: bytes) -> bytes:
    """Return `data` as a raw DEFLATE stream."""
    return zlib.compress(data, 9, wbits=RAW_DEFLATE)


def inflate(data: bytes, max_length: int) -> bytes:
    """Decompress `data`, one complete raw DEFLATE stream of at most `max_length` output bytes."""
    decompressor = zlib.decompressobj(wbits=RAW_DEFLATE)
    try:
        output = decompressor.decompress(data, max_length + 1)
    except zlib.error as error:
        raise build_corruption_error("invalid DEFLATE stream") from error
    if len(output) > max_length:
        raise build_corruption_error(f"a DEFLATE stream expands to more than {max_length} bytes")
    if not decompressor.eof or decompressor.unused_data:
        raise build_corruption_error("a DEFLATE stream does not end where its chunk does")
    return output
