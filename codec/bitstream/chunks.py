"""Framing: a signature followed by checksummed chunks. docs/format.md specifies it."""

import struct
import zlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from enum import IntEnum

from rdcodec.bitstream.constants import MAGIC, VERSION
from rdcodec.bitstream.primitives import MAX_VARINT_BYTES, decode_varint, encode_varint
from rdcodec.errors import TruncatedDataError, UnsupportedInputError, build_corruption_error

SIGNATURE_SIZE = len(MAGIC) + 1
FLAG_LAST_CHUNK = 0x80
CHECKSUM = struct.Struct("<I")


class ChunkType(IntEnum):
    """The stored number of each chunk type."""

    HEADER = 0
    METADATA = 1
    LOSSLESS = 2
    ALPHA = 3
    LATENTS = 4
    RESIDUAL = 5
    ROI_MAP = 6
    POST_FILTER = 7
    OUTLIERS = 8
    PATCHES = 9
    ATTACHMENT = 10
    JPEG_PART = 11
    INVENTORY = 12


@dataclass(frozen=True)
class Chunk:
    """One chunk. `iter_chunks` sets the last two fields, and `serialize_chunks` ignores them."""

    chunk_type: int
    payload: bytes
    is_last: bool = field(default=False, compare=False)
    stored_size: int = field(default=0, compare=False)  # In bytes, with the framing.


def get_chunk_size(payload_length: int) -> int:
    """Return the stored size in bytes of a chunk with `payload_length` bytes of payload."""
    return 1 + len(encode_varint(payload_length)) + payload_length + CHECKSUM.size


def serialize_chunks(chunks: Iterable[Chunk], version: int = VERSION) -> bytes:
    """Return the file that consists of the signature for `version` and `chunks`."""
    chunks = list(chunks)
    parts = [MAGIC + bytes([version])]
    checksum = zlib.crc32(parts[0])
    for count, chunk in enumerate(chunks, 1):
        type_byte = chunk.chunk_type | FLAG_LAST_CHUNK * (count == len(chunks))
        prefix = bytes([type_byte]) + encode_varint(len(chunk.payload))
        # The checksum is cumulative, so that it detects a reordered or missing chunk.
        checksum = zlib.crc32(chunk.payload, zlib.crc32(prefix, checksum))
        parts += [prefix, chunk.payload, CHECKSUM.pack(checksum)]
    return b"".join(parts)


def check_signature(data: bytes) -> None:
    """Raise unless `data` starts with a supported signature, or is a non-empty prefix of one."""
    if not data:
        raise TruncatedDataError("the file is empty")
    if not MAGIC.startswith(data[: len(MAGIC)]):
        raise UnsupportedInputError("not an rdcodec bitstream; `rdcodec compress` creates one")
    if len(data) >= SIGNATURE_SIZE and not 1 <= (version := data[len(MAGIC)]) <= VERSION:
        raise UnsupportedInputError(f"unsupported bitstream version {version}; upgrade rdcodec")


def iter_chunks(data: bytes) -> Iterator[Chunk]:
    """Yield the complete chunks of the file `data`, verifying each checksum."""
    check_signature(data)
    start = SIGNATURE_SIZE
    checksum = zlib.crc32(data[:start])
    while len(length_field := data[start + 1 : start + 1 + MAX_VARINT_BYTES]) == MAX_VARINT_BYTES:
        payload_length, unused = decode_varint(length_field)
        payload_end = start + 1 + MAX_VARINT_BYTES - len(unused) + payload_length
        end = payload_end + CHECKSUM.size
        if end > len(data):
            return
        checksum = zlib.crc32(memoryview(data)[start:payload_end], checksum)
        if (checksum,) != CHECKSUM.unpack_from(data, payload_end):
            raise build_corruption_error(f"checksum mismatch at byte {payload_end}")
        is_last = bool(data[start] & FLAG_LAST_CHUNK)
        payload = data[payload_end - payload_length : payload_end]
        yield Chunk(data[start] & ~FLAG_LAST_CHUNK, payload, is_last, end - start)
        if is_last and end < len(data):
            raise build_corruption_error(f"{len(data) - end} bytes follow the last chunk")
        start = end
