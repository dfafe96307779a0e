"""HEIC and AVIF files. Libraries code the samples; everything else comes from the item table."""

import io
import struct
from dataclasses import replace
from functools import partial
from typing import IO

import numpy as np

from rdcodec.common.arrays import Samples
from rdcodec.common.parallel import count_available_threads
from rdcodec.common.tiling import check_image_size
from rdcodec.errors import UnsupportedInputError
from rdcodec.formats import exif, geometry, pillow_adapter
from rdcodec.formats.attachments.heif_attachments import extract_attachments, index_tone_maps
from rdcodec.formats.detection import SIGNATURE_BYTES, detect_format
from rdcodec.formats.heif_grid import encode_items
from rdcodec.formats.isobmff.boxes import FieldReader
from rdcodec.formats.isobmff.item_writer import serialize_items
from rdcodec.formats.isobmff.items import Item, ItemTable, Property, parse_items
from rdcodec.formats.isobmff.transformations import apply_transformations, get_orientation
from rdcodec.formats.samples import rescale_to_16_bit, unpremultiply_alpha
from rdcodec.image.attachments import MediaType
from rdcodec.image.color import HDR_TRANSFERS, convert_nclx_to_cicp, get_icc_profile
from rdcodec.image.metadata import Metadata
from rdcodec.image.raster import RasterImage, map_strips, revert_orientation

OUTPUT_BIT_DEPTH = 10  # For 16-bit samples.
AV1_TWELVE_BIT = 0x20
NCLX = struct.Struct(">HHHB")  # Primaries, transfer, matrix, and the full-range flag in bit 7.
DEFAULT_NCLX = NCLX.pack(2, 2, 6, 0x80)
MASTERING_DISPLAY_BYTES = 24
PNG_LIGHT_LEVELS, PNG_UNITS_PER_NIT = struct.Struct(">II"), 10_000
BOX_LIGHT_LEVELS = struct.Struct(">HH")  # In nits.


def read_image(file: IO[bytes], max_pixels: int) -> RasterImage:
    """Return the cropped primary image in `file`.

    As in Pillow, a HEIC image is oriented, and an AVIF image has its orientation in its EXIF.
    """
    data = file.read()
    table = parse_items(data)
    is_avif = detect_format(data[:SIGNATURE_BYTES]) == "AVIF"
    size = FieldReader(b"ispe", table.primary.get_property(b"ispe") or b"")
    _, width, height = (size.read_integer(4) for _ in range(3))
    check_image_size(height, width, max_pixels)
    metadata = replace(
        parse_color(table, table.primary_id),
        exif=table.find_exif(table.primary_id),
        xmp=table.find_xmp(table.primary_id),
        attachments=extract_attachments(data, table, MediaType.AVIF if is_avif else MediaType.HEIC),
    )
    # The boxes are normative, and EXIF's own orientation is only a copy.
    orientation = get_orientation(table.primary)
    if not is_avif:
        image = RasterImage.from_array(_decode_heic(data, table, max_pixels), metadata)
        return geometry.record_applied_orientation(image, orientation)
    samples = revert_orientation(_decode_avif(data, table, max_pixels), orientation)
    metadata = replace(metadata, exif=exif.set_orientation(metadata.exif, orientation))
    return RasterImage.from_array(samples, metadata)


def parse_color(table: ItemTable, item_id: int) -> Metadata:
    """Return the color description and the HDR metadata of an item."""
    profile = table.find_property(item_id, b"colr", b"prof")
    profile = profile or table.find_property(item_id, b"colr", b"rICC")
    nclx = FieldReader(b"colr", table.find_property(item_id, b"colr", b"nclx") or DEFAULT_NCLX)
    primaries, transfer = nclx.read_integer(2), nclx.read_integer(2)
    cicp = convert_nclx_to_cicp(primaries, transfer, bool(profile))
    metadata = Metadata(icc_profile=profile or None, cicp=cicp)
    display = table.find_property(item_id, b"mdcv") or b""
    if len(display) == MASTERING_DISPLAY_BYTES:
        # The box lists green, blue and red, and PNG's chunk red, green and blue.
        metadata = replace(metadata, mastering_display=display[8:12] + display[:8] + display[12:])
    levels = table.find_property(item_id, b"clli") or b""
    if len(levels) == BOX_LIGHT_LEVELS.size and any(levels):
        units = (nits * PNG_UNITS_PER_NIT for nits in BOX_LIGHT_LEVELS.unpack(levels))
        metadata = replace(metadata, content_light_level=PNG_LIGHT_LEVELS.pack(*units))
    return metadata


def _decode_avif(data: bytes, table: ItemTable, max_pixels: int) -> Samples:
    """Pillow only checks the file: it would reduce the depth, and copy the samples twice."""
    import imagecodecs

    pillow_adapter.open_image(io.BytesIO(data), "AVIF", max_pixels)
    with pillow_adapter.wrap_decoder_errors("AVIF"):
        samples = np.atleast_3d(imagecodecs.avif_decode(data, numthreads=count_available_threads()))
    if samples.itemsize > 1:
        flags = int.from_bytes((table.find_property(table.primary_id, b"av1C") or b"")[2:3])
        samples = rescale_to_16_bit(samples, 4095 if flags & AV1_TWELVE_BIT else 1023)
    return apply_transformations(samples, table.primary)


def _decode_heic(data: bytes, table: ItemTable, max_pixels: int) -> Samples:
    import pillow_heif

    with pillow_adapter.wrap_decoder_errors("HEIF"):
        heif = pillow_heif.open_heif(data, convert_hdr_to_8bit=False, hdr_to_16bit=False)
    check_image_size(heif.size[1], heif.size[0], max_pixels)
    # libheif counts a gain map as an image unless it is hidden or auxiliary.
    gain_maps = (table.items[item_id] for item_id in index_tone_maps(table))
    count = len(heif) - sum(
        not (item.is_hidden or b"auxl" in item.references) for item in gain_maps
    )
    if count > 1:
        raise UnsupportedInputError(f"the file has {count} images; save each as a separate file")
    with pillow_adapter.wrap_decoder_errors("HEIF"):
        samples = np.atleast_3d(np.asarray(heif))  # libheif applies the transformations.
    if samples.itemsize > 1:
        samples = rescale_to_16_bit(samples, 2 ** heif.info["bit_depth"] - 1)
    return unpremultiply_alpha(samples) if heif.premultiplied_alpha else samples


def write_image(image: RasterImage, file: IO[bytes], quality: int) -> None:
    """Write `image` as AVIF at libavif's `quality`: monochrome if it is gray, else 4:4:4."""
    table = encode_items(image, partial(_encode_avif, quality=quality))
    file.write(serialize_with_metadata(table, image))


def _encode_avif(image: RasterImage, quality: int) -> bytes:
    encoded = io.BytesIO()
    if image.bit_depth == 8:
        subsampling = "4:0:0" if image.is_gray else "4:4:4"
        pillow_adapter.save_image(image, encoded, "AVIF", quality=quality, subsampling=subsampling)
    else:
        import imagecodecs

        samples = reduce_to_output_depth(image.samples)
        with pillow_adapter.wrap_encoder_errors("AVIF"):
            encoded.write(
                imagecodecs.avif_encode(
                    samples[..., 0] if image.mode == "L" else samples,
                    quality,
                    bitspersample=OUTPUT_BIT_DEPTH,
                )
            )
    return encoded.getvalue()


def reduce_to_output_depth(samples: Samples) -> Samples:
    """Return the 16-bit `samples` rounded to `OUTPUT_BIT_DEPTH` bits, as contiguous uint16."""
    table = np.round(np.linspace(0, 2**OUTPUT_BIT_DEPTH - 1, 1 << 16)).astype(np.uint16)
    return np.ascontiguousarray(map_strips(table.take, samples))


def serialize_with_metadata(table: ItemTable, image: RasterImage) -> bytes:
    """Return the HEIC or AVIF file with the items in `table` and the metadata of `image`.

    The libraries would rewrite the EXIF block, and cannot set every color description.
    """
    metadata = image.metadata
    nclx = table.find_property(table.primary_id, b"colr", b"nclx") or DEFAULT_NCLX
    primaries, transfer, matrix, range_flag = NCLX.unpack(nclx)
    if metadata.cicp and metadata.cicp[3]:  # The boxes cannot describe limited-range RGB.
        (primaries, transfer), profile = metadata.cicp[:2], metadata.icc_profile
        profile = profile if transfer in HDR_TRANSFERS else None
    elif profile := get_icc_profile(image):
        primaries = transfer = 2
    properties = [Property(b"colr", b"nclx" + NCLX.pack(primaries, transfer, matrix, range_flag))]
    properties += [Property(b"colr", b"prof" + profile)] if profile else []
    if display := metadata.mastering_display:
        properties.append(Property(b"mdcv", display[4:12] + display[:4] + display[12:]))
    if levels := metadata.content_light_level:
        nits = (min(0xFFFF, round(x / PNG_UNITS_PER_NIT)) for x in PNG_LIGHT_LEVELS.unpack(levels))
        properties.append(Property(b"clli", BOX_LIGHT_LEVELS.pack(*nits)))
    # Descriptive properties precede the transformations.
    kept = [entry for entry in table.primary.properties if entry.box_type != b"colr"]
    table.primary.properties = [*properties, *kept]
    if metadata.exif:
        extents = [memoryview(bytes(4) + metadata.exif)]
        table.add_item(Item(b"Exif", extents=extents, references={b"cdsc": [table.primary_id]}))
    if metadata.xmp:
        table.add_xmp(table.primary_id, metadata.xmp)
    return serialize_items(table)
