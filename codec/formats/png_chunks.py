"""The chunks of a PNG file."""

import struct
import zlib
from collections.abc import Iterator
from typing import IO

from rdcodec.errors import CorruptDataError, TruncatedDataError

SIGNATURE = b"\x89PNG\r\n\x1a\n"
CHUNK_HEADER = struct.Struct(">I4s")  # Payload length and chunk type.
CRC_BYTES = 4


def iter_chunks(file: IO[bytes], reads_image_data: bool = False) -> Iterator[tuple[bytes, bytes]]:
    """Yield the type and payload of each chunk before IEND, in the seekable `file`.

    Unless `reads_image_data` is set, IDAT chunks are not read, and have an empty payload.
    """
    file_size, position = file.seek(0, 2), len(SIGNATURE)
    while position + CHUNK_HEADER.size <= file_size:
        file.seek(position)
        length, chunk_type = CHUNK_HEADER.unpack(file.read(CHUNK_HEADER.size))
        if chunk_type == b"IEND":
            return
        name = ascii(chunk_type)[2:-1]
        position += CHUNK_HEADER.size + length + CRC_BYTES
        if position > file_size:
            raise TruncatedDataError(f"the PNG file is truncated in a {name} chunk")
        payload = b""
        if reads_image_data or chunk_type != b"IDAT":
            payload = file.read(length)
            if _compute_crc(chunk_type, payload) != file.read(CRC_BYTES):
                raise CorruptDataError(f"the PNG file's {name} chunk fails its checksum")
        yield chunk_type, payload


def write_chunk(file: IO[bytes], chunk_type: bytes, payload: bytes) -> None:
    """Write one chunk to `file`."""
    file.write(CHUNK_HEADER.pack(len(payload), chunk_type))
    file.write(payload)
    file.write(_compute_crc(chunk_type, payload))


def _compute_crc(chunk_type: bytes, payload: bytes) -> bytes:
    return zlib.crc32(payload, zlib.crc32(chunk_type)).to_bytes(CRC_BYTES)
