"""HEIC and AVIF files, checked against libheif, libavif and closed forms."""

import io
import struct

import imagecodecs
import numpy as np
import pillow_heif
import pytest
from PIL import Image, ImageCms, ImageOps

import rdcodec
from rdcodec import CorruptDataError, LimitExceededError, TruncatedDataError, UnsupportedInputError
from rdcodec.formats.writing import encode_image, get_output_format
from rdcodec.image.metadata import Metadata
from rdcodec.image.raster import RasterImage

from image_files import read_bytes
from phone_files import (
    make_box,
    make_color_box,
    make_exif,
    make_heif,
    make_image_item,
    make_size_box,
)

CODECS = ("av01", "hvc1")


def compute_error(actual, expected):
    assert actual.shape == expected.shape
    return np.abs(actual - expected.astype(float)).mean()


@pytest.fixture(scope="module")
def pixels(photo):
    return np.ascontiguousarray(photo[:64, :128])


@pytest.mark.parametrize("codec", CODECS)
@pytest.mark.parametrize("is_mdat_first", [False, True])
@pytest.mark.parametrize("primary_id", [1, 2])
def test_depth_and_color_are_those_of_the_primary_item(pixels, codec, is_mdat_first, primary_id):
    items = [
        make_image_item(pixels, codec, make_color_box(1, 13)),
        make_image_item(pixels.astype(np.uint16) * 4, codec, make_color_box(9, 16), bit_depth=10),
    ]
    image = read_bytes(make_heif(items, primary_id, is_mdat_first))
    expected = (8, None) if primary_id == 1 else (16, bytes([9, 16, 0, 1]))
    assert (image.bit_depth, image.metadata.cicp) == expected
    assert compute_error(image.to_8_bit().samples, pixels) < 2


@pytest.mark.parametrize("codec", CODECS)
def test_a_grid_takes_its_depth_from_its_tiles(pixels, codec):
    tile_samples = (
        np.ascontiguousarray(half).astype(np.uint16) * 4 for half in np.hsplit(pixels, 2)
    )
    grid = {
        "type": b"grid",
        "data": struct.pack(">4B2H", 0, 0, 0, 1, 120, 64),
        "properties": [make_size_box(64, 120), make_color_box(12, 13)],
        "references": {b"dimg": [2, 3]},
    }
    tiles = [make_image_item(half, codec, bit_depth=10) for half in tile_samples]
    image = read_bytes(make_heif([grid, *tiles]))
    assert (image.bit_depth, image.metadata.cicp) == (16, bytes([12, 13, 0, 1]))
    assert compute_error(image.to_8_bit().samples, pixels[:, :120]) < 2


@pytest.mark.parametrize("angle", range(4))
@pytest.mark.parametrize("axis", [None, 0, 1])
def test_crop_rotation_and_mirroring_agree_with_libheif(pixels, angle, axis):
    boxes = [make_box(b"clap", struct.pack(">8i", 50, 1, 30, 1, -29, 1, 13, 1))]
    boxes += [make_box(b"irot", bytes([angle]))]
    boxes += [] if axis is None else [make_box(b"imir", bytes([axis]))]
    # This orientation contradicts most of the boxes, and must be ignored.
    exif = {"type": b"Exif", "data": b"\0\0\0\6" + make_exif(6), "references": {b"cdsc": [1]}}
    avif, heic = (make_heif([make_image_item(pixels, codec, *boxes), exif]) for codec in CODECS)
    expected = np.asarray(pillow_heif.open_heif(heic))
    assert sorted(expected.shape[:2]) == [30, 50]
    assert np.array_equal(read_bytes(heic).samples, expected)
    image = read_bytes(avif)
    assert compute_error(image.samples, expected) < 2
    tags = Image.Exif()
    tags.load(image.metadata.exif)
    assert tags[274] == 1


@pytest.mark.parametrize("bit_depth", [10, 12])
def test_avif_samples_are_scaled_from_their_own_depth(bit_depth):
    samples = np.arange(64 * 64, dtype=np.uint16).reshape(64, 64) % 2**bit_depth
    image = read_bytes(imagecodecs.avif_encode(samples, bitspersample=bit_depth, speed=10))
    assert np.array_equal(image.array, np.round(samples / (2**bit_depth - 1) * 65535))


def test_rotation_without_exif_agrees_with_pillow(pixels):
    data = make_heif([make_image_item(pixels, "av01", make_box(b"irot", b"\1"))])
    image = read_bytes(data)
    assert np.array_equal(image.samples, ImageOps.exif_transpose(Image.open(io.BytesIO(data))))


def test_invalid_files_raise_specific_errors(pixels):
    data = make_heif([make_image_item(pixels, "av01")])
    with pytest.raises(TruncatedDataError):
        read_bytes(data[:-1])
    with pytest.raises(LimitExceededError):
        read_bytes(data, max_pixels=64 * 128 - 1)
    with pytest.raises(CorruptDataError, match="primary item 7"):
        read_bytes(make_heif([make_image_item(pixels, "av01")], primary_id=7))
    outside = make_box(b"clap", struct.pack(">8i", 50, 1, 30, 1, 500, 1, 0, 1))
    with pytest.raises(CorruptDataError):
        read_bytes(make_heif([make_image_item(pixels, "av01", outside)]))


@pytest.mark.parametrize("suffix", [".avif", ".heic"])
@pytest.mark.parametrize("channel_count", [1, 2, 3, 4])
@pytest.mark.parametrize("bit_depth", [8, 16])
def test_output_keeps_samples_and_metadata(photo, suffix, channel_count, bit_depth):
    color, alpha = photo[:67, :71, : 1 if channel_count < 3 else 3], photo[67:134, :71, :1] | 128
    samples = np.dstack([color, alpha])[..., :channel_count]
    samples = samples.astype(np.uint16) * 257 if bit_depth == 16 else samples
    metadata = Metadata(
        exif=make_exif(1)[6:] + b"unreferenced bytes",
        xmp=b"<xmp/>",
        cicp=bytes([9, 16, 0, 1]),
        mastering_display=bytes(range(24)),
        content_light_level=struct.pack(">II", 1000_0000, 400_0000),
    )
    source = RasterImage.from_array(samples, metadata)
    image = read_bytes(encode_image(source, get_output_format(suffix)))
    assert (image.metadata, image.bit_depth, image.has_alpha) == (
        metadata,
        bit_depth,
        source.has_alpha,
    )
    color = image.to_8_bit().color[..., : source.color.shape[2]]
    assert compute_error(color, source.to_8_bit().color) < 4


def test_hdr_metadata_is_written_as_libheif_reads_it(pixels):
    red, green, blue, white = (1, 2), (3, 4), (5, 6), (7, 8)
    display = struct.pack(">8H2I", *red, *green, *blue, *white, 9, 10)
    light_level = struct.pack(">II", 1000_0000, 400_0000)
    metadata = Metadata(mastering_display=display, content_light_level=light_level)
    data = encode_image(RasterImage(pixels, "RGB", metadata), get_output_format(".heic"))
    info = pillow_heif.open_heif(data).info
    assert list(info["mastering_display_colour_volume"]["display_primaries_x"]) == [3, 5, 1]
    assert info["content_light_level"]["max_content_light_level"] == 1000


def test_10_bit_output_rejects_samples_that_use_little_of_their_range(pixels):
    image = RasterImage.from_array(pixels.astype(np.uint16) * 4)
    with pytest.raises(UnsupportedInputError, match="16-bit"):
        encode_image(image, get_output_format(".avif"))


def test_a_profile_is_written_as_libavif_reads_it(pixels):
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    image = RasterImage(pixels, "RGB", Metadata(icc_profile=profile))
    data = encode_image(image, get_output_format(".avif"))
    assert Image.open(io.BytesIO(data)).info["icc_profile"] == profile
    assert rdcodec.decompress(rdcodec.compress(data, lossless=True)).info["icc_profile"] == profile
