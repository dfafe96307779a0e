"""Appending attachments to a JPEG file, as Ultra HDR images and motion photos have them."""

from collections.abc import Sequence
from dataclasses import replace

from rdcodec.formats.attachments import declarations, samsung
from rdcodec.formats.attachments.declarations import CAMERA, HDRGM, DirectoryItem, PropertyName
from rdcodec.formats.attachments.jpeg_extraction import (
    ISO_GAIN_MAP_IDENTIFIER,
    XMP_IDENTIFIER,
    find_image_end,
    find_payload,
    list_header_segments,
)
from rdcodec.formats.attachments.mpf import serialize_mpf
from rdcodec.formats.jpeg_segments import APP0, APP1, APP2, SOI, Segment, serialize_segment
from rdcodec.image.attachments import Attachment, AttachmentKind, MediaType

ISO_VERSION_BYTES = 4  # The primary image has only this prefix of the gain map's metadata.
TAIL_KINDS = (AttachmentKind.VIDEO, AttachmentKind.TRAILER)
SEMANTICS = {
    AttachmentKind.GAIN_MAP: "GainMap",
    AttachmentKind.DEPTH_MAP: "Depth",
    AttachmentKind.VIDEO: "MotionPhoto",
    AttachmentKind.AUXILIARY_IMAGE: "Auxiliary",
}


def embed_attachments(
    jpeg: bytes, attachments: Sequence[Attachment], source_xmp: bytes | None
) -> bytes:
    """Return `jpeg`, which declares no attachment, with `attachments` appended and declared.

    Images among `attachments` are already aligned with it. `source_xmp` is the original packet,
    which has the video's presentation timestamp.
    """
    if not attachments:
        return jpeg
    images = [a for a in attachments if a.media_type is MediaType.JPEG and find_image_end(a.data)]
    others = [attachment for attachment in attachments if attachment not in images]
    images.sort(key=lambda image: image.kind is not AttachmentKind.GAIN_MAP)
    appended, directory = _concatenate_files(images, others)
    properties: dict[PropertyName, str] = {}
    iso_segment = b""
    if images and images[0].kind is AttachmentKind.GAIN_MAP:
        map_segments = list_header_segments(images[0].data)
        map_xmp = find_payload(map_segments, APP1, XMP_IDENTIFIER)
        if (HDRGM, "Version") in declarations.parse_declarations(map_xmp).properties:
            properties[HDRGM, "Version"] = "1.0"
        if iso_metadata := find_payload(map_segments, APP2, ISO_GAIN_MAP_IDENTIFIER):
            payload = ISO_GAIN_MAP_IDENTIFIER + iso_metadata[:ISO_VERSION_BYTES]
            iso_segment = serialize_segment(APP2, payload)
    if directory[-1].semantic == SEMANTICS[AttachmentKind.VIDEO]:
        properties |= build_motion_properties(source_xmp, directory[-1].length)
    if properties or len(directory) > 1 + len(images):  # MPF suffices to declare other JPEGs.
        jpeg = _add_declarations(jpeg, properties, directory)
    if images:
        position = _find_insertion_offset(list_header_segments(jpeg), (SOI, APP0, APP1, APP2))
        lengths = [len(image.data) for image in images]
        mpf = serialize_mpf(position + len(iso_segment), len(jpeg) + len(iso_segment), lengths)
        jpeg = b"".join([jpeg[:position], iso_segment, mpf, jpeg[position:]])
    return jpeg + appended


def build_motion_properties(source_xmp: bytes | None, video_offset: int) -> dict[PropertyName, str]:
    """Return the properties for a video that starts `video_offset` bytes before the file's end."""
    source = declarations.parse_declarations(source_xmp).properties
    timestamp = source.get((CAMERA, "MicroVideoPresentationTimestampUs"), "-1")
    timestamp = source.get((CAMERA, "MotionPhotoPresentationTimestampUs"), timestamp)
    fields = {"": "1", "Version": "1", "PresentationTimestampUs": timestamp}
    properties = {(CAMERA, f"MotionPhoto{name}"): value for name, value in fields.items()}
    if (CAMERA, "MicroVideoOffset") in source:  # The older format, which some viewers require.
        fields["Offset"] = str(video_offset)
        properties |= {(CAMERA, f"MicroVideo{name}"): value for name, value in fields.items()}
    return properties


def _concatenate_files(
    images: list[Attachment], others: list[Attachment]
) -> tuple[bytes, list[DirectoryItem]]:
    """Return the bytes that follow the primary image, and their directory.

    Readers find a video by its distance from the end, and a Samsung trailer at the very end.
    """
    trailer_data, video_offset = b"", None
    last = others[-1] if others and others[-1].kind is AttachmentKind.TRAILER else None
    if last and (trailer := samsung.parse_trailer(last.data)):
        others = others[:-1]
        trailer_data, video_offset = samsung.fill_trailer(trailer, others)
    # Vendor data that follows a video describes it, and stays there.
    start = next((i for i, x in enumerate(others) if x.kind is AttachmentKind.VIDEO), len(others))
    tail = sorted(others[start:], key=lambda item: item.kind in TAIL_KINDS)
    files = [*images, *others[:start], *tail]
    directory = [DirectoryItem("Primary", MediaType.JPEG.value)]

    def add_padding(length: int) -> None:
        directory[-1] = replace(directory[-1], padding=directory[-1].padding + length)

    for file in files:
        if file.kind is AttachmentKind.TRAILER:
            add_padding(len(file.data))
        else:
            semantic = SEMANTICS[file.kind]
            directory.append(DirectoryItem(semantic, file.media_type.value, len(file.data)))
    video_semantic = SEMANTICS[AttachmentKind.VIDEO]
    if video_offset is not None:
        add_padding(video_offset)
        length = len(trailer_data) - video_offset
        directory.append(DirectoryItem(video_semantic, MediaType.MP4.value, length))
    elif directory[-1].semantic == video_semantic:
        video = directory[-1]
        directory[-1] = replace(
            video, length=video.length + video.padding + len(trailer_data), padding=0
        )
    return b"".join([*(file.data for file in files), trailer_data]), directory


def _add_declarations(
    jpeg: bytes, properties: dict[PropertyName, str], directory: list[DirectoryItem]
) -> bytes:
    segments = list_header_segments(jpeg)
    start = end = _find_insertion_offset(segments, (SOI, APP0, APP1))
    for segment in [s for s in segments if s.matches(APP1, XMP_IDENTIFIER)][:1]:
        start, end = segment.start, segment.end
    xmp = find_payload(segments, APP1, XMP_IDENTIFIER)
    xmp = declarations.add_declarations(xmp, properties, directory)
    return jpeg[:start] + serialize_segment(APP1, XMP_IDENTIFIER + xmp) + jpeg[end:]


def _find_insertion_offset(segments: list[Segment], preceding_markers: tuple[int, ...]) -> int:
    later_starts = (s.start for s in segments if s.marker not in preceding_markers)
    return next(later_starts, segments[-1].end)
