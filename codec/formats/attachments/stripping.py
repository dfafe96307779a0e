"""Removing descriptive metadata from JPEG files and gain maps, without decoding them."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise

from rdcodec.formats import exif, jpeg_metadata
from rdcodec.formats.attachments.declarations import extract_gain_map_properties
from rdcodec.formats.attachments.heif_attachments import ITEM_MEDIA_TYPES, strip_item_file
from rdcodec.formats.attachments.jpeg_embedding import embed_attachments
from rdcodec.formats.attachments.jpeg_extraction import (
    ISO_GAIN_MAP_IDENTIFIER,
    XMP_IDENTIFIER,
    find_image_end,
    find_payload,
    list_header_segments,
)
from rdcodec.formats.jpeg_segments import (
    APP0,
    APP1,
    APP2,
    APP14,
    SOI,
    SOS,
    Segment,
    iter_segments,
    serialize_segment,
)
from rdcodec.image.attachments import Attachment, MediaType
from rdcodec.image.metadata import Metadata

JFIF_FIELD_BYTES = 12  # The thumbnail's size and pixels follow.
ADOBE_IDENTIFIER, ADOBE_FIELD_BYTES = b"Adobe", 12
_, ICC_IDENTIFIER = jpeg_metadata.ICC


def strip_metadata(metadata: Metadata) -> Metadata:
    """Return `metadata.strip()`, also without the descriptive metadata inside its gain maps."""
    metadata = metadata.strip()
    return replace(metadata, attachments=strip_gain_maps(metadata.attachments))


def strip_jpeg(data: bytes, metadata: Metadata) -> bytes:
    """Return the JPEG `data` with only its orientation, its color description and its gain map.

    `metadata` is what was read from `data`.
    """
    added_segments = b""
    segments = list_header_segments(data)
    tags = exif.parse_exif(find_payload(segments, *jpeg_metadata.EXIF)).root
    if block := exif.set_orientation(None, exif.get_orientation(tags)):
        added_segments += serialize_segment(APP1, exif.EXIF_PREFIX + block)
    profile = metadata.icc_profile
    if profile and not find_payload(segments, APP2, ICC_IDENTIFIER):
        # The EXIF tags that implied this profile are removed. It is part 1 of 1.
        added_segments += serialize_segment(APP2, ICC_IDENTIFIER + b"\1\1" + profile)
    gain_maps = strip_metadata(metadata).attachments
    return embed_attachments(_remove_segments(data, added_segments), gain_maps, None)


def _remove_segments(data: bytes, added_segments: bytes) -> bytes:
    """Return the primary image of `data`, with only the segments that affect its colors.

    `added_segments` are inserted after the JFIF segment.
    """
    segments = list(iter_segments(data))
    parts = [data[: segments[0].end]]
    jfif = [segment for segment in segments if segment.matches(*jpeg_metadata.JFIF)]
    parts += [serialize_segment(APP0, s.payload[:JFIF_FIELD_BYTES] + bytes(2)) for s in jfif[:1]]
    parts.append(added_segments)
    for segment, following in pairwise(segments):
        if segment.matches(APP14, ADOBE_IDENTIFIER):
            parts.append(serialize_segment(APP14, segment.payload[:ADOBE_FIELD_BYTES]))
        elif segment.marker == SOS:
            parts.append(data[segment.start : following.start])
        elif segment.matches(APP2, ICC_IDENTIFIER) or not _is_removable(segment):
            parts.append(data[segment.start : segment.end])
    return b"".join([*parts, data[segments[-1].start : segments[-1].end]])


def strip_gain_maps(gain_maps: Sequence[Attachment]) -> tuple[Attachment, ...]:
    """Return `gain_maps` with only the metadata that says how to apply them."""
    stripped = []
    for gain_map in gain_maps:
        data = gain_map.data
        if gain_map.media_type is MediaType.JPEG and find_image_end(data):
            data = _remove_segments(
                data, b"".join(map(_keep_gain_map_segment, iter_segments(data)))
            )
        elif gain_map.media_type in ITEM_MEDIA_TYPES:
            data = strip_item_file(gain_map)
        stripped.append(replace(gain_map, data=data))
    return tuple(stripped)


def _is_removable(segment: Segment) -> bool:
    return segment.is_metadata or segment.marker == SOI


def _keep_gain_map_segment(segment: Segment) -> bytes:
    if segment.matches(APP2, ISO_GAIN_MAP_IDENTIFIER):
        return serialize_segment(APP2, segment.payload)
    if segment.matches(APP1, XMP_IDENTIFIER):
        xmp = extract_gain_map_properties(segment.payload.removeprefix(XMP_IDENTIFIER))
        return serialize_segment(APP1, XMP_IDENTIFIER + xmp) if xmp else b""
    return b""
