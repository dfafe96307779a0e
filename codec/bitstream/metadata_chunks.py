"""The payloads of metadata chunks: an item number, then the item's DEFLATE stream."""

import struct
from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from rdcodec.bitstream.primitives import deflate, inflate
from rdcodec.errors import LimitExceededError, build_corruption_error
from rdcodec.image.metadata import MAX_ITEM_BYTES, RESOLUTION_LAYOUT, Metadata, parse_dpi

DPI = struct.Struct("<2f")
MAX_LIST_ENTRIES = 1 << 16


@dataclass(frozen=True)
class MetadataItem:
    """How one field of `Metadata` is stored and reported."""

    key: str  # In `info()["metadata"]`.
    field: str  # Of `Metadata`.
    length: int | None = None  # In bytes, if the item has a fixed length.
    is_list: bool = False  # A tuple of byte strings, each stored after its length.

    def pack(self, value: Any) -> bytes:
        """Return the uncompressed bytes of the field's `value`."""
        if self.is_list:
            return b"".join(len(entry).to_bytes(4, "little") + entry for entry in value)
        return DPI.pack(*value) if self.field == "dpi" else value

    def unpack(self, data: bytes) -> Any:
        """Return the field's value. This is the inverse of `pack`."""
        if not self.is_list:
            return parse_dpi(DPI.unpack(data)) if self.field == "dpi" else data
        entries: list[bytes] = []
        end = 0
        while end < len(data):
            start = end + 4
            end = start + int.from_bytes(data[end:start], "little")
            if end > len(data) or len(entries) == MAX_LIST_ENTRIES:
                raise build_corruption_error(f"metadata item {self.key} is not a valid list")
            entries.append(data[start:end])
        return tuple(entries)


ITEMS_BY_NUMBER = {
    0: MetadataItem("icc_profile", "icc_profile"),
    1: MetadataItem("exif", "exif"),
    2: MetadataItem("xmp", "xmp"),
    3: MetadataItem("dpi", "dpi", length=DPI.size),
    4: MetadataItem("gamma", "gamma", length=4),
    5: MetadataItem("chromaticities", "chromaticities", length=32),
    6: MetadataItem("srgb", "srgb", length=1),
    7: MetadataItem("cicp", "cicp", length=4),
    8: MetadataItem("mastering_display", "mastering_display", length=24),
    9: MetadataItem("content_light_level", "content_light_level", length=8),
    10: MetadataItem("significant_bits", "significant_bits"),
    11: MetadataItem("resolution", "exact_resolution", length=RESOLUTION_LAYOUT.size),
    12: MetadataItem("iptc", "iptc"),
    13: MetadataItem("photoshop", "photoshop_resources"),
    14: MetadataItem("tiff_tags", "tiff_tags"),
    15: MetadataItem("comments", "comments", is_list=True),
    16: MetadataItem("png_text", "png_text", is_list=True),
    17: MetadataItem("png_chunks", "png_chunks", is_list=True),
    18: MetadataItem("jpeg_segments", "jpeg_segments", is_list=True),
}


# Rate control serializes the same items in every iteration.
_deflate_cached = lru_cache(maxsize=len(ITEMS_BY_NUMBER))(deflate)


def serialize_metadata(metadata: Metadata) -> tuple[bytes, ...]:
    """Return one chunk payload for each item that `metadata` has."""
    payloads = []
    for number, item in ITEMS_BY_NUMBER.items():
        if value := getattr(metadata, item.field):
            data = item.pack(value)
            if len(data) > MAX_ITEM_BYTES:
                raise LimitExceededError(
                    f"metadata item {item.key} has {len(data)} bytes, over the limit of "
                    f"{MAX_ITEM_BYTES >> 20} MiB; strip=True removes descriptive metadata"
                )
            payloads.append(bytes([number]) + _deflate_cached(data))
    return tuple(payloads)


def parse_metadata(payloads: Iterable[bytes]) -> Metadata:
    """Return the metadata in the chunk `payloads`."""
    values: dict[str, Any] = {}
    for payload in payloads:
        if not payload or payload[0] not in ITEMS_BY_NUMBER:
            raise build_corruption_error("a metadata chunk has an unknown item number")
        item = ITEMS_BY_NUMBER[payload[0]]
        if item.field in values:
            raise build_corruption_error(f"duplicate metadata item {item.key}")
        data = inflate(payload[1:], MAX_ITEM_BYTES)
        if item.length not in (None, len(data)):
            raise build_corruption_error(
                f"metadata item {item.key} must have {item.length} bytes, got {len(data)}"
            )
        values[item.field] = item.unpack(data)
    return Metadata(**values)
