"""Reducing gain maps so that they leave most of a size target to the primary image."""

import io
from dataclasses import replace

from rdcodec.formats import heic, heif, pillow_adapter
from rdcodec.formats.attachments.conversion import (
    decode_aligned,
    replace_item_samples,
    replace_jpeg_samples,
)
from rdcodec.formats.attachments.heif_attachments import ITEM_MEDIA_TYPES
from rdcodec.formats.isobmff.item_writer import serialize_items
from rdcodec.formats.isobmff.items import parse_items
from rdcodec.image.attachments import Attachment, AttachmentKind, MediaType
from rdcodec.image.raster import RasterImage

MAX_TARGET_FRACTION = 0.25
QUALITIES = {MediaType.JPEG: 85, MediaType.AVIF: 70, MediaType.HEIC: 50}
MIN_SIDE = 16


def shrink_gain_maps(image: RasterImage, target_size: int) -> RasterImage:
    """Return `image`, with each gain map within `MAX_TARGET_FRACTION` of `target_size`."""
    max_size = MAX_TARGET_FRACTION * target_size
    attachments = tuple(
        _shrink_map(item, image, max_size)
        if item.kind is AttachmentKind.GAIN_MAP
        and item.media_type in QUALITIES
        and len(item.data) > max_size
        else item
        for item in image.metadata.attachments
    )
    return replace(image, metadata=replace(image.metadata, attachments=attachments))


def _shrink_map(gain_map: Attachment, primary: RasterImage, max_size: float) -> Attachment:
    """Halve the resolution until the map fits in `max_size` bytes or reaches `MIN_SIDE`."""
    pixels = pillow_adapter.to_pillow(decode_aligned(gain_map, primary).to_8_bit())
    while True:
        data = _encode_map(gain_map, pillow_adapter.from_pillow(pixels))
        if len(data) <= max_size or min(pixels.size) < 2 * MIN_SIDE:
            reduced = Attachment(gain_map.kind, gain_map.media_type, data)
            return min(gain_map, reduced, key=lambda item: len(item.data))
        pixels = pixels.resize((pixels.width // 2, pixels.height // 2))


def _encode_map(gain_map: Attachment, image: RasterImage) -> bytes:
    quality = QUALITIES[gain_map.media_type]
    if gain_map.media_type not in ITEM_MEDIA_TYPES:
        return replace_jpeg_samples(gain_map, image, quality)
    file = io.BytesIO()
    (heif if gain_map.media_type is MediaType.AVIF else heic).write_image(image, file, quality)
    return serialize_items(replace_item_samples(parse_items(gain_map.data), file.getvalue()))
