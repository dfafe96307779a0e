"""Aligning auxiliary images with the primary image, and converting them for an output format."""

import io
from dataclasses import replace

import numpy as np
from PIL import Image

from rdcodec.formats import heif, pillow_adapter, reading
from rdcodec.formats.attachments import declarations, iso_gain_map
from rdcodec.formats.attachments.heif_attachments import (
    ITEM_MEDIA_TYPES,
    find_tone_map_id,
    get_auxiliary_type,
)
from rdcodec.formats.attachments.jpeg_extraction import (
    ISO_GAIN_MAP_IDENTIFIER,
    XMP_IDENTIFIER,
    list_header_segments,
)
from rdcodec.formats.isobmff.items import ItemTable, parse_items
from rdcodec.formats.jpeg_segments import APP1, APP2, serialize_segment
from rdcodec.image.attachments import Attachment, MediaType
from rdcodec.image.color import SRGB_TRANSFER, get_icc_profile
from rdcodec.image.metadata import Metadata
from rdcodec.image.raster import RasterImage, orient_samples

MAP_QUALITY = 98
# Bounds the work for an auxiliary image by the size of the primary image.
MAX_PIXEL_RATIO, MIN_PIXEL_LIMIT = 4, 1 << 24


def needs_alignment(attachment: Attachment) -> bool:
    """Return whether the primary image was rotated, cropped or downscaled without `attachment`."""
    return attachment.orientation != 1 or attachment.window is not None


def decode_aligned(attachment: Attachment, primary: RasterImage) -> RasterImage:
    """Return the samples of the image `attachment`, which cover the same area as `primary`."""
    file = io.BytesIO(attachment.data)
    max_pixels = max(MIN_PIXEL_LIMIT, MAX_PIXEL_RATIO * primary.height * primary.width)
    read = (
        reading.read_file if attachment.media_type in ITEM_MEDIA_TYPES else reading.read_unoriented
    )
    image = read(file, max_pixels)
    image = RasterImage(orient_samples(image.samples, attachment.orientation), image.mode)
    if attachment.window is None:
        return image
    left, top, right, bottom = np.multiply(attachment.window, [image.width, image.height] * 2)
    # The primary image's size keeps the aspect ratio exact, which readers check.
    resized = pillow_adapter.to_pillow(image.to_8_bit()).resize(
        (primary.width, primary.height), Image.Resampling.BILINEAR, (left, top, right, bottom)
    )
    return pillow_adapter.from_pillow(resized)


def convert_for_jpeg(attachment: Attachment, primary: RasterImage) -> Attachment:
    """Return `attachment` as a JPEG file can embed it. It is re-encoded only if it must be."""
    is_image = attachment.media_type in (MediaType.JPEG, MediaType.PNG)
    if attachment.media_type not in ITEM_MEDIA_TYPES and not (
        is_image and needs_alignment(attachment)
    ):
        return attachment
    image = decode_aligned(attachment, primary)
    if attachment.media_type is not MediaType.PNG:
        return Attachment(attachment.kind, MediaType.JPEG, replace_jpeg_samples(attachment, image))
    from rdcodec.formats import png

    file = io.BytesIO()
    png.write_image(image, file, MAP_QUALITY)
    return Attachment(attachment.kind, MediaType.PNG, file.getvalue())


def replace_jpeg_samples(
    source: Attachment, image: RasterImage, quality: int = MAP_QUALITY
) -> bytes:
    """Return `image` as a JPEG file with the metadata of `source`, a JPEG, HEIC or AVIF image."""
    if source.media_type is MediaType.JPEG:
        segments, profile = _copy_segments(source.data), None
    else:
        segments, profile = _convert_item_metadata(source.data)
    file, image = io.BytesIO(), RasterImage.from_array(image.to_8_bit().color)
    options = {"quality": quality, "subsampling": 0, "icc_profile": profile, "extra": segments}
    pillow_adapter.save_image(image, file, "JPEG", **options)
    return file.getvalue()


def replace_item_samples(source: ItemTable, data: bytes) -> ItemTable:
    """Return the items of the HEIC or AVIF file `data`, with the metadata of the image `source`."""
    table = parse_items(data)
    table.primary.properties[:0] = [p for p in source.primary.properties if p.box_type == b"auxC"]
    if xmp := source.find_xmp(source.primary_id):
        table.add_xmp(table.primary_id, xmp)
    if tone_map_id := find_tone_map_id(source):
        table.add_item(replace(source.items[tone_map_id], references={b"cdsc": [table.primary_id]}))
    return table


def _copy_segments(jpeg: bytes) -> bytes:
    """Return the XMP, and the APP2 segments, which hold the profile and the ISO metadata."""
    return b"".join(
        jpeg[segment.start : segment.end]
        for segment in list_header_segments(jpeg)
        if segment.matches(APP1, XMP_IDENTIFIER) or segment.marker == APP2
    )


def _convert_item_metadata(data: bytes) -> tuple[bytes, bytes | None]:
    """Return the JPEG segments and the ICC profile for the auxiliary image in the file `data`."""
    table = parse_items(data)
    properties: dict[declarations.PropertyName, str | list[str]] = {}
    iso_segment, profile = b"", None
    xmp = table.find_xmp(table.primary_id)
    type_name = declarations.APPLE_PIXEL_DATA, "AuxiliaryImageType"
    urn = get_auxiliary_type(table.primary)
    if (
        urn
        and urn.isprintable()
        and type_name not in declarations.parse_declarations(xmp).properties
    ):
        properties[type_name] = urn
    if tone_map_id := find_tone_map_id(table):
        iso_metadata = table.items[tone_map_id].read_data()[1:]  # After the item's version.
        properties |= iso_gain_map.convert_to_properties(iso_metadata)
        iso_segment = serialize_segment(APP2, ISO_GAIN_MAP_IDENTIFIER + iso_metadata)
        if not iso_gain_map.uses_base_color_space(iso_metadata):
            profile = _build_alternate_profile(heif.parse_color(table, tone_map_id))
    xmp = declarations.add_declarations(xmp, properties)
    return serialize_segment(APP1, XMP_IDENTIFIER + xmp) + iso_segment, profile


def _build_alternate_profile(color: Metadata) -> bytes | None:
    """Readers take only the primaries from it, so an HDR transfer function can be replaced."""
    cicp = color.cicp and bytes([color.cicp[0], SRGB_TRANSFER, 0, 1])
    return color.icc_profile or get_icc_profile(
        RasterImage.create_blank("RGB", 8, Metadata(cicp=cicp))
    )
