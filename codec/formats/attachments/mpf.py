"""The Multi-Picture Format segment (CIPA DC-007), which indexes the images in a JPEG file."""

import struct
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from rdcodec.formats import jpeg_metadata
from rdcodec.formats.jpeg_segments import APP2, Segment, serialize_segment

_, MPF_IDENTIFIER = jpeg_metadata.MPF
TIFF_HEADER_OFFSET = 4 + len(MPF_IDENTIFIER)  # From the marker. Entry offsets start there.
VERSION_TAG, COUNT_TAG, ENTRIES_TAG = 0xB000, 0xB001, 0xB002
LONG, UNDEFINED = 4, 7
ENTRY_BYTES, TAG_BYTES = 16, 12
PRIMARY_TYPE, PREVIEW_CLASS = 0x030000, 0x01
ENTRIES_OFFSET = 8 + 2 + 3 * TAG_BYTES + 4  # In the segments that `serialize_mpf` writes.


@dataclass(frozen=True)
class MpfEntry:
    """A secondary image."""

    start: int  # Offset in the file.
    length: int
    is_preview: bool  # A reduced copy of the primary image.


def iter_mpf_entries(segment: Segment) -> Iterator[MpfEntry]:
    """Yield the secondary images that the MPF `segment` lists, skipping unreadable entries."""
    tiff = segment.payload.removeprefix(MPF_IDENTIFIER)
    byte_order = "<" if tiff.startswith(b"II") else ">"

    def unpack(layout: str, offset: int) -> tuple[int, ...]:
        size = struct.calcsize(byte_order + layout)
        return struct.unpack(byte_order + layout, tiff[offset : offset + size].ljust(size, b"\0"))

    (directory,) = unpack("I", 4)
    tag_offsets = range(directory + 2, len(tiff), TAG_BYTES)[: unpack("H", directory)[0]]
    tags = {tag[0]: tag[2:] for tag in (unpack("HHII", offset) for offset in tag_offsets)}
    table_length, table_start = tags.get(ENTRIES_TAG, (0, 0))
    for entry in range(table_start, min(table_start + table_length, len(tiff)), ENTRY_BYTES):
        attributes, length, offset = unpack("III", entry)
        if offset:
            start = segment.start + TIFF_HEADER_OFFSET + offset
            yield MpfEntry(start, length, attributes >> 16 & 0xFF == PREVIEW_CLASS)


def serialize_mpf(position: int, primary_length: int, lengths: Sequence[int]) -> bytes:
    """Return the segment to insert at offset `position` of a JPEG of `primary_length` bytes.

    Secondary images of `lengths` bytes follow the primary image directly.
    """
    image_count = 1 + len(lengths)
    table_length = ENTRY_BYTES * image_count
    end = primary_length + TIFF_HEADER_OFFSET + ENTRIES_OFFSET + table_length
    fields = [
        MPF_IDENTIFIER + b"MM\0*" + struct.pack(">IH", 8, 3),
        struct.pack(">HHI4s", VERSION_TAG, UNDEFINED, 4, b"0100"),
        struct.pack(">HHII", COUNT_TAG, LONG, 1, image_count),
        struct.pack(">HHII4x", ENTRIES_TAG, UNDEFINED, table_length, ENTRIES_OFFSET),
        struct.pack(">III4x", PRIMARY_TYPE, end, 0),
    ]
    for length in lengths:
        fields.append(struct.pack(">III4x", 0, length, end - position - TIFF_HEADER_OFFSET))
        end += length
    return serialize_segment(APP2, b"".join(fields))
