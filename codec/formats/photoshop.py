"""Photoshop image resource blocks, in which JPEG and TIFF files store IPTC and clipping paths."""

import struct
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

from rdcodec.image.metadata import Metadata

SIGNATURE = b"8BIM"
IPTC_ID, RESOLUTION_ID = 0x0404, 0x03ED
PATH_IDS = range(0x07D0, 0x0BB6)
# Two thumbnails, and copies of the ICC profile, EXIF and XMP that edits would not reach.
REDUNDANT_IDS = (0x0409, 0x040C, 0x040F, 0x0422, 0x0423, 0x0424)
MAX_RESOURCE_COUNT = 1 << 16


@dataclass(frozen=True)
class Resource:
    """One image resource block."""

    identifier: int
    data: bytes
    name: bytes = b""
    signature: bytes = SIGNATURE


def iter_resources(data: bytes) -> Iterator[Resource]:
    """Yield the blocks in `data`, up to the first incomplete one."""
    position = 0
    for _ in range(MAX_RESOURCE_COUNT):
        if position + 12 > len(data):
            return
        signature, identifier, name_length = struct.unpack_from(">4sHB", data, position)
        name = data[position + 7 : position + 7 + name_length]
        start = position + 12 + name_length // 2 * 2  # Names and data are padded to even lengths.
        length = int.from_bytes(data[start - 4 : start])
        if start + length > len(data) or not signature.isalnum():
            return
        yield Resource(identifier, data[start : start + length], name, signature)
        position = start + length + length % 2


def serialize_resources(resources: Iterable[Resource]) -> bytes:
    """Return the concatenated blocks of `resources`."""
    return b"".join(
        struct.pack(">4sH", item.signature, item.identifier)
        + _pad_to_even(bytes([len(item.name)]) + item.name)
        + len(item.data).to_bytes(4)
        + _pad_to_even(item.data)
        for item in resources
    )


def _pad_to_even(data: bytes) -> bytes:
    return data + bytes(len(data) % 2)


def add_resources(metadata: Metadata, data: bytes) -> Metadata:
    """Return `metadata` with the IPTC and the other resources in the blocks `data`."""
    resources = [item for item in iter_resources(data) if item.identifier not in REDUNDANT_IDS]
    iptc = b"".join(item.data for item in resources if item.identifier == IPTC_ID)
    others = serialize_resources(item for item in resources if item.identifier != IPTC_ID)
    return replace(
        metadata,
        iptc=iptc or metadata.iptc,
        photoshop_resources=others or metadata.photoshop_resources,
    )


def join_resources(metadata: Metadata) -> bytes:
    """Return the blocks that hold the IPTC and the other resources of `metadata`."""
    iptc = [Resource(IPTC_ID, metadata.iptc)] if metadata.iptc else []
    return serialize_resources(iptc) + (metadata.photoshop_resources or b"")
