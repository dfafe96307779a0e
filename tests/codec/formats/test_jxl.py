"""JPEG XL input and output."""

import io
import struct

import imagecodecs
import numpy as np
import pytest
from PIL import Image, ImageOps

from rdcodec import CorruptDataError, LimitExceededError, UnsupportedInputError
from rdcodec.formats.jxl import quantize_linear_samples
from rdcodec.formats.jxl_header import parse_jxl_header
from rdcodec.formats.writing import encode_image, get_output_format
from rdcodec.image.color import ADOBE_RGB_CHROMATICITIES, SIGNAL, build_profile
from rdcodec.image.metadata import Metadata
from rdcodec.image.raster import RasterImage

from image_files import read_bytes
from phone_files import SECRET, make_box, make_exif, save_pixels
from samples import make_noise

# Not a power law, so that libjxl cannot replace the profile by its own parameters.
PROFILE = build_profile(ADOBE_RGB_CHROMATICITIES, (SIGNAL**1.7 + SIGNAL**3) / 2)


def encode_samples(samples, **options):
    return bytes(imagecodecs.jpegxl_encode(samples, lossless=True, effort=1, **options))


def pack_header(*color_fields):
    """Return the header of an 8x8 image with the (value, bit count) pairs `color_fields`."""
    size, before_color = [(1, 1), (0, 5), (1, 3)], [(0, 2), (0, 3), (1, 1), (0, 2), (0, 1)]
    bits = position = 0
    for value, count in [*size, *before_color, (0, 2), (0, 2), *color_fields]:
        bits, position = bits | value << position, position + count
    return b"\xff\x0a" + bits.to_bytes(32, "little")


def pack_enumeration(value):
    return (value, 2) if value < 2 else (2 | value - 2 << 2, 6)


@pytest.mark.parametrize("shape", [(24, 32), (9, 300, 2), (270, 7, 3), (8, 8, 4)])
@pytest.mark.parametrize("bit_depth", [4, 8, 10, 16])
def test_samples_are_scaled_to_the_full_range(shape, bit_depth):
    dtype = np.uint16 if bit_depth > 8 else np.uint8
    samples = np.random.default_rng(0).integers(0, 2**bit_depth, shape).astype(dtype)
    image = read_bytes(encode_samples(samples, bitspersample=bit_depth, planar=False))
    expected = np.round(samples / (2**bit_depth - 1) * np.iinfo(dtype).max)
    assert np.array_equal(image.array, expected)


@pytest.mark.parametrize(("primaries", "transfer", "expected"), [(9, 16, 9), (11, 13, 12)])
def test_named_color_encodings_become_code_points(primaries, transfer, expected):
    fields = pack_enumeration(1), pack_enumeration(primaries), (0, 1), pack_enumeration(transfer)
    assert parse_jxl_header(pack_header(*fields)).color.cicp == bytes([expected, transfer, 0, 1])


def test_a_gamma_becomes_png_color_chunks():
    color = parse_jxl_header(pack_header((1, 2), (1, 2), (1, 1), (5_555_556, 24))).color
    assert int.from_bytes(color.gamma) == 55556
    assert struct.unpack(">8I", color.chromaticities)[:4] == (31270, 32900, 64000, 33000)


def test_a_transcoded_jpeg_is_read_as_that_jpeg(photo):
    jpeg = save_pixels(photo, exif=make_exif(6), icc_profile=PROFILE, comment=SECRET)
    image = read_bytes(imagecodecs.jpegxl_encode_jpeg(jpeg))
    assert np.array_equal(image.samples, ImageOps.exif_transpose(Image.open(io.BytesIO(jpeg))))
    assert (image.metadata.icc_profile, image.metadata.comments) == (PROFILE, (SECRET,))


def test_compressed_metadata_boxes_are_read_up_to_the_limit():
    container = encode_samples(make_noise((8, 8, 3)), usecontainer=True)
    box = make_box(b"brob", b"xml ", imagecodecs.brotli_encode(b"<xmp/>"))
    assert read_bytes(container + box).metadata.xmp == b"<xmp/>"
    oversized = make_box(b"brob", b"xml ", imagecodecs.brotli_encode(bytes(17 << 20), 1))
    with pytest.raises((LimitExceededError, CorruptDataError)):
        read_bytes(container + oversized)


@pytest.mark.parametrize(
    ("channel_count", "dtype"), [(1, np.uint16), (2, np.uint8), (3, np.uint8), (4, np.uint16)]
)
def test_output_is_lossless_and_keeps_metadata(channel_count, dtype):
    pytest.importorskip("pyjpegxl")
    samples = np.random.default_rng(0).integers(
        0, np.iinfo(dtype).max, (9, 11, channel_count), dtype
    )
    metadata = Metadata(exif=make_exif(1)[6:], xmp=b"<xmp/>")
    image = read_bytes(
        encode_image(RasterImage.from_array(samples, metadata), get_output_format(".jxl"))
    )
    assert np.array_equal(image.samples, samples)
    assert image.metadata == metadata


def test_a_profile_in_the_codestream_is_kept(photo):
    pytest.importorskip("pyjpegxl")
    data = bytes(imagecodecs.jpegxl_encode_jpeg(save_pixels(photo, icc_profile=PROFILE)))
    assert read_bytes(data.replace(b"jbrd", b"free")).metadata.icc_profile == PROFILE


def test_linear_samples_outside_srgb_keep_their_gamut():
    inside = quantize_linear_samples(np.full((1, 1, 3), 0.2159, np.float32), np.uint8)
    assert (inside.samples.tolist(), inside.metadata.cicp) == ([[[128] * 3]], None)
    bt2020_green = np.array([[[-0.5876, 1.1329, -0.1006]]], np.float32)  # ITU-R BT.2407.
    outside = quantize_linear_samples(bt2020_green, np.uint8)
    assert outside.samples.tolist() == [[[0, 255, 0]]]
    assert outside.metadata.cicp == bytes([9, 13, 0, 1])


def test_unsupported_and_oversized_files_are_rejected():
    with pytest.raises(UnsupportedInputError, match="animation"):
        read_bytes(encode_samples(make_noise((2, 8, 8, 3))))
    with pytest.raises(UnsupportedInputError, match="floating-point"):
        read_bytes(encode_samples(np.zeros((8, 8, 3), np.float32)))
    data = encode_samples(make_noise((20, 30, 3)))
    with pytest.raises(LimitExceededError):
        read_bytes(data, max_pixels=599)
    with pytest.raises(CorruptDataError):
        read_bytes(data[:-50])
