"""JPEG XL files."""

import io
from contextlib import suppress
from dataclasses import replace
from importlib import import_module
from importlib.util import find_spec
from types import ModuleType
from typing import IO, Any

import imagecodecs
import numpy as np

from rdcodec.common.arrays import Floats, Samples
from rdcodec.common.tiling import check_image_size
from rdcodec.errors import LimitExceededError, UnsupportedInputError
from rdcodec.formats import geometry, jpeg
from rdcodec.formats.isobmff.boxes import iter_boxes, serialize_box
from rdcodec.formats.isobmff.items import parse_exif_block
from rdcodec.formats.jxl_header import CODESTREAM_SIGNATURE, JxlHeader, parse_jxl_header
from rdcodec.formats.pillow_adapter import wrap_decoder_errors, wrap_encoder_errors
from rdcodec.formats.samples import rescale_to_16_bit, unpremultiply_alpha
from rdcodec.image.attachments import Attachment, AttachmentKind, MediaType
from rdcodec.image.metadata import MAX_ITEM_BYTES, Metadata
from rdcodec.image.raster import RasterImage, iter_strips, to_samples

CONTAINER_PREFIX = serialize_box(b"JXL ", b"\r\n\x87\n") + serialize_box(
    b"ftyp", b"jxl \0\0\0\0jxl "
)
EXIF_BOX, XMP_BOX, GAIN_MAP_BOX, JPEG_BOX, BROTLI_BOX = b"Exif", b"xml ", b"jhgm", b"jbrd", b"brob"
# Linear BT.709 to linear BT.2020, from ITU-R BT.2087.
BT709_TO_BT2020 = np.array(
    [[0.6274, 0.3293, 0.0433], [0.0691, 0.9195, 0.0114], [0.0164, 0.0880, 0.8956]], np.float32
)
BT2020_SRGB_CURVE_CICP = bytes([9, 13, 0, 1])
GAMUT_TOLERANCE = 0.02  # Lossy coding alone moves linear values this far outside 0 to 1.


def read_image(file: IO[bytes], max_pixels: int) -> RasterImage:
    """Return the image in `file`. A transcoded JPEG is read as that JPEG, with all its metadata."""
    data = file.read()
    header = parse_jxl_header(data)
    check_image_size(header.height, header.width, max_pixels)
    if header.is_float or header.bit_depth > 16 or header.is_cmyk:
        sample_type = "CMYK" if header.is_cmyk else "floating-point or deeper than 16 bits"
        raise UnsupportedInputError(f"JPEG XL samples that are {sample_type} are not supported")
    boxes = _read_metadata_boxes(data)
    if JPEG_BOX in boxes:
        with suppress(RuntimeError, ValueError):  # Editing its metadata can prevent reconstruction.
            original = imagecodecs.jpegxl_decode_jpeg(data, numthreads=1)
            return jpeg.read_image(io.BytesIO(original), max_pixels)
    if header.color:
        image = _decode_samples(data, header, header.color)
    else:
        image = _decode_with_profile(data, header)
    metadata = replace(
        image.metadata,
        exif=parse_exif_block(boxes.get(EXIF_BOX, b"")),
        xmp=boxes.get(XMP_BOX) or None,
    )
    if gain_map := boxes.get(GAIN_MAP_BOX):
        attachment = Attachment(AttachmentKind.GAIN_MAP, MediaType.BINARY, gain_map)
        metadata = replace(metadata, attachments=(attachment,))
    # libjxl has applied the header's orientation, which overrides the one in EXIF.
    return geometry.record_applied_orientation(
        replace(image, metadata=metadata), header.orientation
    )


def _decode_samples(data: bytes, header: JxlHeader, color: Metadata) -> RasterImage:
    with wrap_decoder_errors("JPEG XL"):
        samples = imagecodecs.jpegxl_decode(data, index=0)
    if samples.ndim == 3 and {*samples.shape[:2]} != {header.height, header.width}:
        samples = samples[0]  # Gray with extra channels is returned as planes.
    samples = np.atleast_3d(samples)
    if header.bit_depth > 8:
        samples = rescale_to_16_bit(samples, 2**header.bit_depth - 1)
    elif header.bit_depth < 8:
        samples = to_samples(samples * np.float32(255 / (2**header.bit_depth - 1)), np.uint8)
    samples = unpremultiply_alpha(samples) if header.is_premultiplied else samples
    return RasterImage.from_array(samples, color)


def _import_pyjpegxl() -> ModuleType:
    if not find_spec("pyjpegxl"):  # It has no wheel for Intel Macs.
        raise UnsupportedInputError(
            "writing JPEG XL, or reading it with an ICC profile, needs the package pyjpegxl"
        )
    return import_module("pyjpegxl")


def _decode_with_profile(data: bytes, header: JxlHeader) -> RasterImage:
    """The profile is entropy-coded in the codestream, and imagecodecs does not return it."""
    pyjpegxl = _import_pyjpegxl()
    if not header.is_xyb:
        with wrap_decoder_errors("JPEG XL"):
            profile = pyjpegxl.probe(data).icc
        return _decode_samples(data, header, Metadata(icc_profile=profile))
    # libjxl does not convert XYB to the profile. It returns linear sRGB, unclipped only as floats.
    with wrap_decoder_errors("JPEG XL"):
        linear = np.atleast_3d(pyjpegxl.decode_to_numpy(data, dtype="float32")[1])
    image = quantize_linear_samples(linear, np.uint16 if header.bit_depth > 8 else np.uint8)
    if header.is_premultiplied:
        return replace(image, samples=unpremultiply_alpha(image.samples))
    return image


def quantize_linear_samples(linear: Floats, dtype: type[np.unsignedinteger[Any]]) -> RasterImage:
    """Return the linear sRGB values `linear` (rows, columns, channels) with sRGB's curve.

    If they exceed sRGB's gamut, the result has the primaries of BT.2020.
    """
    channel_count = 3 if linear.shape[2] >= 3 else 1
    excess = max(-linear.min(), linear.max() - 1)
    is_wide_gamut = channel_count == 3 and excess > GAMUT_TOLERANCE

    def quantize_strip(strip: Floats) -> Samples:
        color = strip[..., :channel_count]
        color = np.clip(color @ BT709_TO_BT2020.T if is_wide_gamut else color, 0, 1)
        color = np.where(color < 0.0031308, 12.92 * color, 1.055 * color ** (1 / 2.4) - 0.055)
        signal = np.concatenate([color, strip[..., channel_count:]], 2)
        return to_samples(signal * np.iinfo(dtype).max, dtype)

    samples = np.empty(linear.shape, dtype)
    for rows in iter_strips(*linear.shape[:2]):
        samples[rows] = quantize_strip(linear[rows])
    metadata = Metadata(cicp=BT2020_SRGB_CURVE_CICP if is_wide_gamut else None)
    return RasterImage.from_array(samples, metadata)


def _read_metadata_boxes(data: bytes) -> dict[bytes, bytes]:
    contents: dict[bytes, bytes] = {}
    for box in () if data.startswith(CODESTREAM_SIGNATURE) else iter_boxes(data):
        is_compressed = box.box_type == BROTLI_BOX
        box_type = bytes(box.payload[:4]) if is_compressed else box.box_type
        if box_type in (EXIF_BOX, XMP_BOX, GAIN_MAP_BOX, JPEG_BOX) and box_type not in contents:
            contents[box_type] = (
                _decompress_box(box.payload[4:]) if is_compressed else bytes(box.payload)
            )
    return contents


def _decompress_box(payload: memoryview) -> bytes:
    with wrap_decoder_errors("JPEG XL"):
        content = bytes(imagecodecs.brotli_decode(bytes(payload), out=MAX_ITEM_BYTES + 1))
    if len(content) > MAX_ITEM_BYTES:
        raise LimitExceededError(f"a metadata box exceeds the limit of {MAX_ITEM_BYTES >> 20} MiB")
    return content


def write_image(image: RasterImage, file: IO[bytes], quality: int) -> None:
    """Write `image`, which is sRGB, without loss. `quality` is not used."""
    with wrap_encoder_errors("JPEG XL"):  # imagecodecs would label 16-bit samples as linear.
        data = _import_pyjpegxl().encode_from_numpy(
            np.ascontiguousarray(image.array), lossless=True
        )
    is_bare = data.startswith(CODESTREAM_SIGNATURE)
    file.write(CONTAINER_PREFIX + serialize_box(b"jxlc", data) if is_bare else data)
    if image.metadata.exif:
        file.write(serialize_box(EXIF_BOX, bytes(4), image.metadata.exif))
    if image.metadata.xmp:
        file.write(serialize_box(XMP_BOX, image.metadata.xmp))
