"""Adding auxiliary images and video to a HEIC or AVIF file."""

import io
from collections.abc import Callable, Sequence
from typing import IO

from rdcodec.formats.attachments import declarations, samsung
from rdcodec.formats.attachments.conversion import (
    MAP_QUALITY,
    decode_aligned,
    needs_alignment,
    replace_item_samples,
)
from rdcodec.formats.attachments.heif_attachments import (
    ITEM_MEDIA_TYPES,
    VIDEO_BOX,
    copy_image,
    find_tone_map_id,
)
from rdcodec.formats.attachments.jpeg_embedding import build_motion_properties
from rdcodec.formats.attachments.media_types import detect_media_type
from rdcodec.formats.isobmff.boxes import BOX_HEADER_BYTES, serialize_box
from rdcodec.formats.isobmff.item_writer import serialize_items
from rdcodec.formats.isobmff.items import XMP_CONTENT_TYPE, Item, ItemTable, parse_items
from rdcodec.formats.isobmff.transformations import TRANSFORMING_TYPES
from rdcodec.image.attachments import Attachment, AttachmentKind
from rdcodec.image.raster import RasterImage

ImageWriter = Callable[[RasterImage, IO[bytes], int], None]


def is_supported(attachment: Attachment, attachments: Sequence[Attachment]) -> bool:
    """Return whether `embed_attachments` can hold `attachment`, one of `attachments`."""
    if attachment.kind is AttachmentKind.VIDEO:
        return attachment is next(a for a in attachments if a.kind is AttachmentKind.VIDEO)
    if attachment.kind is AttachmentKind.TRAILER:
        return attachment is attachments[-1] and bool(samsung.parse_trailer(attachment.data))
    return attachment.media_type in ITEM_MEDIA_TYPES


def embed_attachments(
    data: bytes, primary: RasterImage, attachments: Sequence[Attachment], write_image: ImageWriter
) -> bytes:
    """Return `data`, which `write_image` made from `primary`, with the supported `attachments`."""
    table, media_type = parse_items(data), detect_media_type(data)
    video, trailer_box = None, b""
    for attachment in attachments:
        if attachment.kind is AttachmentKind.VIDEO:
            video = attachment
        elif attachment.media_type in ITEM_MEDIA_TYPES:
            source = parse_items(attachment.data)
            is_transformed = any(map(source.primary.get_property, TRANSFORMING_TYPES))
            if is_transformed or needs_alignment(attachment) or attachment.media_type != media_type:
                file = io.BytesIO()
                write_image(decode_aligned(attachment, primary), file, MAP_QUALITY)
                source = replace_item_samples(source, file.getvalue())
            _add_auxiliary_image(table, source)
        elif trailer := samsung.parse_trailer(attachment.data):
            trailer_box = serialize_box(b"sefd", samsung.fill_trailer(trailer, [])[0])
    if video is None:
        return serialize_items(table) + trailer_box
    length = len(video.data) + len(trailer_box)
    directory = [
        declarations.DirectoryItem("Primary", media_type.value, padding=BOX_HEADER_BYTES),
        declarations.DirectoryItem("MotionPhoto", video.media_type.value, length),
    ]
    properties = build_motion_properties(primary.metadata.xmp, length)
    xmp = declarations.add_declarations(table.find_xmp(table.primary_id), properties, directory)
    for item_id, item in list(table.iter_referrers(b"cdsc", table.primary_id)):
        if item.content_type == XMP_CONTENT_TYPE:
            del table.items[item_id]
    table.add_xmp(table.primary_id, xmp)
    return serialize_items(table) + serialize_box(VIDEO_BOX, video.data, trailer_box)


def _add_auxiliary_image(table: ItemTable, source: ItemTable) -> None:
    image_id = copy_image(source, source.primary_id, table)
    image = table.items[image_id]
    image.is_hidden = True
    if image.get_property(b"auxC"):
        image.references[b"auxl"] = [table.primary_id]
    if tone_map_id := find_tone_map_id(source):
        tone_map = source.items[tone_map_id]
        geometry = (b"ispe", *TRANSFORMING_TYPES)
        properties = [p for p in table.primary.properties if p.box_type == b"ispe"]
        properties += [p for p in tone_map.properties if p.box_type not in geometry]
        references = {b"dimg": [table.primary_id, image_id]}
        table.add_item(Item(b"tmap", b"", False, tone_map.extents, properties, references))
