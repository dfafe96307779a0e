"""Metadata is updated after orientation, crop and downscale."""

import io
import struct
from xml.etree import ElementTree

import numpy as np
import pillow_heif
import pytest
import tifffile
from PIL import Image, ImageOps

import rdcodec

from image_files import (
    DESCRIPTION,
    EXIF_IFD,
    MAKE,
    ORIENTATION,
    PIXELS,
    build_exif,
    build_resource,
    build_xmp,
    encode_jpeg,
    encode_png,
    encode_tiff,
    open_bytes,
    read_bytes,
    read_png_chunks,
    read_tiff_tags,
    round_trip,
)
from samples import encode_with_pillow

MARKED_X, MARKED_Y = 10, 6
MARKED = np.zeros((24, 40), np.uint8)
MARKED[MARKED_Y, MARKED_X] = 255
CROP = (4, 2, 31, 16)


def find_mark(data):
    y, x = np.unravel_index(np.argmax(open_bytes(data)), open_bytes(data).size[::-1])
    return x, y


def get_xmp_attributes(data):
    elements = ElementTree.fromstring(open_bytes(data).info["xmp"]).iter()
    return {
        name.replace("{urn:", "").replace("}", ":"): x for e in elements for name, x in e.items()
    }


def map_to_model(tags, x, y):
    if 34264 in tags:
        return (np.reshape(tags[34264], (4, 4)) @ [x, y, 0, 1])[:2]
    (scale_x, scale_y, _), (i, j, _, east, north, _) = tags[33550], tags[33922]
    return [east + (x - i) * scale_x, north - (y - j) * scale_y]


def encode_geotiff(raster_type, has_matrix, orientation=1):
    matrix = (3, 4, 0, 5e5, 4, -3, 0, 4e6, 0, 0, 0, 0, 0, 0, 0, 1)
    scale_and_point = [(33550, "d", 3, (10, 20, 0)), (33922, "d", 6, (2, 3, 0, 5e5, 4e6, 0))]
    tags = [(34264, "d", 16, matrix)] if has_matrix else scale_and_point
    tags += [(34735, "H", 8, (1, 1, 0, 1, 1025, 0, 1, raster_type)), (274, "H", 1, orientation)]
    return encode_tiff(MARKED, extratags=tags)


@pytest.mark.parametrize("format_name", ["JPEG", "PNG", "WEBP", "TIFF", "AVIF", "HEIF"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_orientation_is_applied_once(format_name, orientation):
    pillow_heif.register_heif_opener()
    exif = build_exif({ORIENTATION: orientation, MAKE: "Maker"})
    data = encode_with_pillow(PIXELS, format_name, exif=exif)
    expected, loaded = ImageOps.exif_transpose(open_bytes(data)), open_bytes(data)
    loaded.load()
    bitstreams = [rdcodec.compress(image, lossless=True) for image in (open_bytes(data), loaded)]
    for actual in (open_bytes(round_trip(data)), *map(rdcodec.decompress, bitstreams)):
        assert np.array_equal(actual, expected)
        assert (actual.getexif().get(ORIENTATION, 1), actual.getexif()[MAKE]) == (1, "Maker")


@pytest.mark.parametrize("mode", ["1", "P", "RGB"])
@pytest.mark.parametrize("orientation", [5, 6, 7, 8])
def test_transposition_swaps_the_resolution(mode, orientation):
    image = Image.fromarray(PIXELS).convert(mode)
    data = encode_with_pillow(image, "TIFF", tiffinfo={ORIENTATION: orientation}, dpi=(300, 100))
    actual = open_bytes(round_trip(data))
    assert np.array_equal(actual.convert("RGB"), open_bytes(data).convert("RGB"))
    assert actual.info["dpi"] == pytest.approx((100, 300), abs=0.02)


@pytest.mark.parametrize("orientation", range(1, 9))
def test_regions_and_paths_follow_the_orientation(orientation):
    x, y = (MARKED_X + 0.5) / 40, (MARKED_Y + 0.5) / 24
    area = f'<mwg-rs:Area stArea:x="{x}" stArea:y="{y}" stArea:w="0.1" stArea:h="0.2"/>'
    xmp = build_xmp(f'tiff:Orientation="{orientation}"', f"<mwg-rs:Regions>{area}</mwg-rs:Regions>")
    path = struct.pack(">H6i", 1, *[round(value * 2**24) for value in (y, x)] * 3)
    output = round_trip(
        encode_jpeg(
            MARKED,
            [(0xED, b"Photoshop 3.0\0" + build_resource(2000, path))],
            exif=build_exif({ORIENTATION: orientation, EXIF_IFD: {0x9214: (MARKED_X, MARKED_Y)}}),
            xmp=xmp,
        ),
        ".jpg",
    )
    image, attributes = open_bytes(output), get_xmp_attributes(output)
    expected = pytest.approx((np.array(find_mark(output)) + 0.5) / image.size, abs=1e-5)
    assert [float(attributes[f"stArea:{name}"]) for name in "xy"] == expected
    assert float(attributes["stArea:w"]) == (0.2 if orientation >= 5 else 0.1)
    assert (
        np.divide(struct.unpack(">H6i", image.info["photoshop"][2000])[2:0:-1], 2**24) == expected
    )
    assert image.getexif().get_ifd(EXIF_IFD)[0x9214] == find_mark(output)
    assert attributes["tiff:Orientation"] == "1"


def test_dimensions_and_densities_follow_crop_and_downscale():
    exif = build_exif(
        {282: 300, 283: 150, EXIF_IFD: {0xA002: 40, 0xA003: 24, 0xA20E: 9, 0xA20F: 9}}
    )
    xmp = build_xmp(
        'exif:PixelXDimension="40" tiff:XResolution="300/1" GPano:FullPanoWidthPixels="80" '
        'GPano:CroppedAreaLeftPixels="20" GPano:CroppedAreaImageWidthPixels="40"',
        "<exif:PixelYDimension>24</exif:PixelYDimension><mwg-rs:Regions>face</mwg-rs:Regions>",
    )
    output = round_trip(encode_jpeg(exif=exif, xmp=xmp, dpi=(300, 150)), crop=CROP, downscale=2)
    image = open_bytes(output)
    assert image.size == (16, 8)
    assert image.info["dpi"] == pytest.approx((150, 75), abs=0.02)
    assert (image.getexif()[282], image.getexif()[283]) == (150, 75)
    assert image.getexif().get_ifd(EXIF_IFD) == {0xA002: 16, 0xA003: 8, 0xA20E: 4.5, 0xA20F: 4.5}
    assert image.info["xmp"] == build_xmp(
        'exif:PixelXDimension="16" tiff:XResolution="150/1" GPano:FullPanoWidthPixels="40" '
        'GPano:CroppedAreaLeftPixels="12" GPano:CroppedAreaImageWidthPixels="16"',
        "<exif:PixelYDimension>8</exif:PixelYDimension>",
    )


@pytest.mark.parametrize("has_matrix", [False, True])
@pytest.mark.parametrize(("raster_type", "center"), [(1, 0.5), (2, 0)], ids=["area", "point"])
def test_georeferencing_follows_crop_and_downscale(raster_type, center, has_matrix):
    data = encode_geotiff(raster_type, has_matrix)
    tags = read_tiff_tags(round_trip(data, ".tif", crop=CROP, downscale=4))
    # Output pixel (1, 2) is the mean of source columns 8 to 11 and rows 10 to 13.
    expected = map_to_model(read_tiff_tags(data), 9.5 + center, 11.5 + center)
    assert map_to_model(tags, 1 + center, 2 + center) == pytest.approx(expected, abs=1e-6)
    assert (34264 in tags) == has_matrix


@pytest.mark.parametrize("orientation", range(2, 9))
@pytest.mark.parametrize(("raster_type", "center"), [(1, 0.5), (2, 0)], ids=["area", "point"])
def test_georeferencing_follows_the_orientation(raster_type, center, orientation):
    data = encode_geotiff(raster_type, False, orientation)
    output = round_trip(data, ".tif")
    expected = map_to_model(read_tiff_tags(data), MARKED_X + center, MARKED_Y + center)
    actual = map_to_model(read_tiff_tags(output), *np.add(find_mark(output), center))
    assert actual == pytest.approx(expected, abs=1e-6)


def test_control_points_and_rational_polynomials_follow_crop_and_downscale():
    points, rpc = (8, 10, 0, 1, 2, 3, 12, 4, 0, 4, 5, 6), np.arange(92.0)
    data = encode_tiff(extratags=[(33922, "d", 12, points), (50844, "d", 92, rpc)])
    tags = read_tiff_tags(round_trip(data, ".tif", crop=CROP, downscale=2))
    assert tags[33922] == (2, 4, 0, 1, 2, 3, 4, 1, 0, 4, 5, 6)
    rpc[[2, 3, 7, 8]] = (2.5 - 2) / 2 - 0.5, (3.5 - 4) / 2 - 0.5, 3.5, 4
    assert np.array_equal(tags[50844], rpc)


def test_descriptions_of_the_shape_follow_crop_and_downscale():
    ome = encode_tiff(MARKED, ome=True, metadata={"PhysicalSizeX": 0.65, "PhysicalSizeY": 0.5})
    for data in (encode_tiff(MARKED), ome):
        output = round_trip(data, ".tif", crop=CROP, downscale=2)
        with tifffile.TiffFile(io.BytesIO(output)) as file:
            assert (file.series[0].shape, file.series[0].kind) == (
                (8, 16),
                "ome" if data is ome else "shaped",
            )
    pixels = ElementTree.fromstring(read_tiff_tags(output)[DESCRIPTION]).find(".//{*}Pixels")
    assert (pixels.get("PhysicalSizeX"), pixels.get("PhysicalSizeY")) == ("1.3", "1.0")


def test_png_scale_and_exif_copies_follow_downscale():
    data = encode_png(sCAL=b"\x010.5\x002", tEXt=b"exif:PixelXDimension\x0040")
    assert read_bytes(data).metadata.png_text
    chunks = read_png_chunks(round_trip(data, downscale=4))
    assert (chunks["sCAL"], chunks.get("tEXt")) == (b"\x012.0\x008.0", None)
