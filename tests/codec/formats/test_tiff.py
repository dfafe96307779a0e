"""TIFF pages, samples and tags, checked with tifffile and libtiff."""

import io
import itertools

import imagecodecs
import numpy as np
import pytest
import tifffile
from PIL import Image

from rdcodec import CodecWarning, UnsupportedInputError

from image_files import (
    DESCRIPTION,
    EXIF_IFD,
    GPS_IFD,
    MAKE,
    PIXELS,
    build_exif,
    encode_png,
    encode_tiff,
    open_bytes,
    read_bytes,
    read_tiff_tags,
    round_trip,
)
from samples import encode_with_pillow, make_noise

THUMBNAIL = PIXELS[::4, ::4]
GEO_TAGS = {
    33550: ("d", (10.0, 20.0, 0.0)),
    33922: ("d", (0.0, 0.0, 0.0, 500000.0, 4e6, 0.0)),
    34735: ("H", (1, 1, 0, 1, 3072, 0, 1, 32633)),
    34737: ("s", "WGS 84|"),
    42113: ("s", "-9999"),
    65000: ("i", (-1, 2)),
}


def encode_pages(*pages, **options):
    file = io.BytesIO()
    with tifffile.TiffWriter(file, **options) as writer:
        for samples, page_options in pages:
            writer.write(samples, metadata=None, **page_options)
    return file.getvalue()


@pytest.mark.parametrize(
    "options",
    [{}, {"byteorder": ">"}, {"planarconfig": "separate"}, {"tile": (16, 16)}, {"bigtiff": True}],
    ids=str,
)
@pytest.mark.parametrize("channel_count", [3, 4])
def test_16_bit_samples_are_exact(options, channel_count):
    samples = make_noise((20, 30, channel_count), np.uint16)
    stored = np.moveaxis(samples, 2, 0) if "planarconfig" in options else samples
    output = round_trip(encode_tiff(stored, photometric="rgb", **options), ".tif")
    assert np.array_equal(tifffile.imread(io.BytesIO(output)), samples)
    assert np.array_equal(imagecodecs.tiff_decode(output), samples)


def test_min_is_white_and_associated_alpha_are_converted():
    gray = PIXELS[..., 0]
    assert np.array_equal(read_bytes(encode_tiff(gray, photometric="miniswhite")).array, 255 - gray)
    data = encode_tiff(np.full((2, 2, 4), (10, 20, 30, 51), np.uint8), extrasamples=["assocalpha"])
    assert read_bytes(data).samples[0, 0].tolist() == [50, 100, 150, 51]


@pytest.mark.parametrize("bit_depth", [2, 4])
def test_packed_min_is_white_samples_equal_pillows(bit_depth):
    data = encode_with_pillow(make_noise((5, 8)), "TIFF")
    values = {258: bit_depth, 262: 0}
    with tifffile.TiffFile(file := io.BytesIO(data)) as tiff:
        for tag, value in values.items():
            tiff.pages.first.tags[tag].overwrite(value)
    assert np.array_equal(read_bytes(file.getvalue()).array, open_bytes(file.getvalue()))


def test_a_constant_extra_channel_is_not_alpha():
    data = encode_tiff(np.dstack([PIXELS, 0 * PIXELS[..., 0]]), photometric="rgb", extrasamples=[0])
    assert np.array_equal(open_bytes(round_trip(data)), PIXELS)


@pytest.mark.parametrize("scale", [1, 256, 257])
def test_color_maps_are_read_as_libtiff_reads_them(scale):
    color_map, indices = make_noise((3, 256)), make_noise((9, 11))
    data = encode_tiff(indices, photometric="palette", colormap=color_map.astype("u2") * scale)
    assert np.array_equal(read_bytes(data).samples, color_map.T[indices])
    assert np.array_equal(imagecodecs.tiff_decode(data, asrgb=True)[..., :3], color_map.T[indices])


@pytest.mark.parametrize(
    "pages",
    [
        [(THUMBNAIL, {"subfiletype": 1}), (PIXELS, {})],
        [(PIXELS, {}), (THUMBNAIL, {"subfiletype": 1})],
        [(THUMBNAIL, {"subifds": 1}), (PIXELS, {})],
        [(THUMBNAIL, {"subifds": 1, "subfiletype": 1}), (PIXELS, {})],
        [(PIXELS, {"subifds": 1}), (THUMBNAIL, {})],
        [(PIXELS, {"subfiletype": 1})],
        [(np.asarray(Image.fromarray(PIXELS).reduce(2)), {}), (PIXELS, {})],
    ],
)
def test_the_full_resolution_page_is_selected(pages):
    (first, options), *others = pages
    data = encode_pages((first, options | {"extratags": [(MAKE, "s", 0, "Scanner")]}), *others)
    output = open_bytes(round_trip(data))
    assert np.array_equal(output, PIXELS)
    assert output.getexif()[MAKE] == "Scanner"


def test_a_bilevel_page_after_a_thumbnail_is_selected():
    bilevel = PIXELS[..., 0] > 150
    data = encode_pages((THUMBNAIL, {"subifds": 1}), (bilevel, {"photometric": "minisblack"}))
    assert np.array_equal(read_bytes(data).array, bilevel * 255)


@pytest.mark.parametrize(
    ("preview_options", "raw_shape"),
    list(itertools.product([{}, {"subfiletype": 1}, {"subifds": 1}], [(24, 40), (24, 40, 3)])),
)
def test_raw_files_are_detected_by_their_data(preview_options, raw_shape):
    options = {"photometric": "cfa" if len(raw_shape) == 2 else "linear_raw"}
    data = encode_pages((THUMBNAIL, preview_options), (np.zeros(raw_shape, "u2"), options))
    with pytest.raises(UnsupportedInputError, match="camera raw"):
        read_bytes(data)


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (encode_tiff(np.zeros((8, 8), "f4")), "floating-point"),
        (encode_tiff(np.zeros((8, 8, 3), "f4"), photometric="rgb"), "floating-point"),
        (encode_tiff(np.zeros((8, 8), "i2")), "signed"),
        (encode_tiff(PIXELS, photometric="cielab"), "CIELAB"),
        (encode_tiff(make_noise((8, 8, 4)), photometric="rgb", extrasamples=[0]), "extra channel"),
        (encode_tiff(make_noise((8, 8, 5)), photometric="rgb", planarconfig="contig"), "5 chan"),
        (encode_tiff(make_noise((5, 8, 8)), imagej=True, truncate=True), "pages"),
        (encode_pages((PIXELS, {}), (THUMBNAIL[::-1], {})), "pages"),
        (encode_pages((PIXELS, {}), (PIXELS, {})), "pages"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_unsupported_content_is_rejected(data, message):
    with pytest.raises(UnsupportedInputError, match=message):
        read_bytes(data)


@pytest.mark.parametrize("options", [{}, {"byteorder": ">", "bigtiff": True}], ids=str)
def test_geotiff_and_private_tags_are_kept(options):
    extra_tags = [(tag, dtype, len(x), x) for tag, (dtype, x) in GEO_TAGS.items()]
    data = encode_tiff(extratags=[*extra_tags, (MAKE, "s", 0, "Maker")], **options)
    actual = read_tiff_tags(round_trip(data, ".tif", quality=50))
    assert {tag: actual[tag] for tag in GEO_TAGS} == {tag: x for tag, (_, x) in GEO_TAGS.items()}
    assert actual[MAKE] == "Maker"
    assert not {*GEO_TAGS, MAKE} & read_tiff_tags(round_trip(data, ".tif", strip=True)).keys()
    with pytest.warns(CodecWarning, match=r"TIFF tags \(GeoTIFF, 42113, 65000\)"):
        round_trip(data, ".png")


@pytest.mark.parametrize("scale", [(20, 13), (1, 1)])
def test_an_imagej_scale_is_kept(scale):
    samples = make_noise((8, 12), np.uint16)
    data = encode_tiff(samples, imagej=True, resolution=(scale, scale), metadata={"unit": "um"})
    expected, actual = read_tiff_tags(data), read_tiff_tags(round_trip(data, ".tif"))
    assert [actual[tag] for tag in (DESCRIPTION, 282, 283, 296)] == [expected[270], scale, scale, 1]
    reduced = read_tiff_tags(round_trip(data, ".tif", downscale=2))[282]
    assert reduced[0] / reduced[1] == scale[0] / scale[1] / 2


def test_a_resolution_in_centimeters_is_exact():
    data = encode_tiff(resolution=((200_000_000, 13), (7, 3)), resolutionunit="centimeter")
    actual = read_tiff_tags(round_trip(data, ".tif"))
    assert [actual[tag] for tag in (282, 283, 296)] == [(200_000_000, 13), (7, 3), 3]


def test_exif_is_written_beside_16_bit_color():
    tags = {MAKE: "Maker", EXIF_IFD: {0x9003: "2020:01:02 03:04:05"}, GPS_IFD: {1: "N"}}
    data = imagecodecs.png_encode(make_noise((8, 8, 3), np.uint16))
    data = data[:33] + encode_png(eXIf=build_exif(tags)[6:]).split(b"IDAT")[0][33:-4] + data[33:]
    actual = read_tiff_tags(round_trip(round_trip(data, ".tif"), ".tif"))
    assert (actual[258], actual[MAKE]) == ((16, 16, 16), "Maker")
    assert actual[EXIF_IFD] == {"DateTimeOriginal": "2020:01:02 03:04:05"}
    assert actual[GPS_IFD] == {"GPSLatitudeRef": "N"}


def test_non_ascii_text_is_kept():
    notice = "\u00a9 Zo\u00eb".encode()
    data = encode_with_pillow(PIXELS, "TIFF", tiffinfo={0x8298: notice}, big_tiff=True)
    assert notice in round_trip(data)
    assert notice in round_trip(data, ".tif")


def test_photoshop_layers_are_reported():
    with pytest.warns(CodecWarning, match="layers"):
        read_bytes(encode_tiff(extratags=[(37724, 7, 8, b"Adobe Ph")]))
