"""The header field that identifies the file and the options that a bitstream was made from."""

import hashlib
import struct
from dataclasses import dataclass
from functools import partial
from typing import IO

from rdcodec.bitstream.primitives import get_by_number

DIGEST_BYTES = 8
FINGERPRINT_BYTES = 4
READ_BLOCK_BYTES = 1 << 20
RECORD = struct.Struct(f"<{DIGEST_BYTES}s{FINGERPRINT_BYTES}sBB")
# In the order of their stored numbers, each with its default suffix.
FORMATS_BY_NUMBER = (
    ("PNG", ".png"),
    ("JPEG", ".jpg"),
    ("WEBP", ".webp"),
    ("AVIF", ".avif"),
    ("HEIF", ".heic"),
    ("TIFF", ".tif"),
    ("BMP", ".bmp"),
    ("GIF", ".gif"),
    ("PPM", ".ppm"),
    ("JXL", ".jxl"),
)
# A table and not text, so that a bitstream cannot make `decompress` write an executable's suffix.
SUFFIXES_BY_NUMBER = (
    *(".png", ".jpg", ".webp", ".avif", ".heic", ".tif", ".bmp", ".gif", ".ppm", ".jxl"),
    *(".jpeg", ".jpe", ".jfif", ".mpo", ".heif", ".hif", ".tiff", ".pnm", ".pgm", ".pbm"),
)


@dataclass(frozen=True)
class SourceRecord:
    """Where a bitstream came from."""

    digest: bytes  # `compute_digest` of the source file.
    options_fingerprint: bytes  # Of the options that affect the encoder's output.
    format: str  # A name in FORMATS_BY_NUMBER.
    suffix: str  # One of SUFFIXES_BY_NUMBER, in any letter case.


def compute_digest(file: IO[bytes]) -> bytes:
    """Return the SHA-256 prefix of `file`, from its current position to its end."""
    sha256 = hashlib.sha256()
    for block in iter(partial(file.read, READ_BLOCK_BYTES), b""):
        sha256.update(block)
    return sha256.digest()[:DIGEST_BYTES]


def select_suffix(format_name: str, suffix: str) -> str:
    """Return `suffix` if a record can store it, and else the default one of `format_name`."""
    is_storable = suffix.isascii() and suffix.lower() in SUFFIXES_BY_NUMBER
    return suffix if is_storable else dict(FORMATS_BY_NUMBER)[format_name]


def serialize_source_record(record: SourceRecord) -> bytes:
    """Return the stored form of `record`, which has `RECORD.size` bytes."""
    format_number = [name for name, _ in FORMATS_BY_NUMBER].index(record.format)
    case_mask = sum(letter.isupper() << index for index, letter in enumerate(record.suffix[1:]))
    return RECORD.pack(
        record.digest,
        record.options_fingerprint,
        format_number | case_mask << 4,
        SUFFIXES_BY_NUMBER.index(record.suffix.lower()),
    )


def parse_source_record(data: bytes) -> SourceRecord:
    """Parse `data`, which has `RECORD.size` bytes."""
    digest, fingerprint, format_and_case, suffix_number = RECORD.unpack(data)
    format_name, _ = get_by_number(FORMATS_BY_NUMBER, format_and_case & 0x0F, "source format")
    letters = get_by_number(SUFFIXES_BY_NUMBER, suffix_number, "source suffix")[1:]
    suffix = "." + "".join(
        letter.upper() if format_and_case >> 4 + index & 1 else letter
        for index, letter in enumerate(letters)
    )
    return SourceRecord(digest, fingerprint, format_name, suffix)
