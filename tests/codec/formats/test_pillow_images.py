"""Pillow images as input and output. The caller's edits take precedence over the source file."""

import imagecodecs
import numpy as np
import png
import pytest
from PIL import Image, ImageOps

import rdcodec
from rdcodec import TruncatedDataError, UnsupportedInputError
from rdcodec.formats.pillow_images import read_pillow_image

from image_files import (
    EXIF_IFD,
    GPS_IFD,
    IPTC,
    MAKE,
    ORIENTATION,
    PIXELS,
    build_exif,
    build_resource,
    build_xmp,
    encode_jpeg,
    encode_png,
    open_bytes,
)
from samples import encode_with_pillow, make_noise

EXIF = build_exif({MAKE: "Maker", GPS_IFD: {1: "N", 18: "secret"}, EXIF_IFD: {0xA434: "A lens"}})
XMP = build_xmp('exif:GPSMapDatum="secret" dc:format="kept"')
FORMATS = ["JPEG", "PNG", "WEBP", "TIFF", "AVIF"]


def read_metadata(image):
    return read_pillow_image(image, 1 << 28).metadata


def round_trip_image(image):
    return rdcodec.decompress(rdcodec.compress(image, lossless=True))


@pytest.fixture(params=["unloaded", "loaded", "modified", "copy"])
def open_source(request, tmp_path):
    """Return a function that writes a file and opens it, in each state that an image can have."""

    def open_file(data):
        (tmp_path / "source").write_bytes(data)
        image = Image.open(tmp_path / "source")
        if request.param != "unloaded":
            image.load()
        if request.param == "modified":
            image.paste(0, (0, 0, 1, 1))
        return image.copy() if request.param == "copy" and image.format != "TIFF" else image

    return open_file


@pytest.mark.parametrize("format_name", FORMATS)
@pytest.mark.parametrize(
    "remove_position",
    [
        lambda exif: exif.__delitem__(GPS_IFD),
        lambda exif: exif.get_ifd(GPS_IFD).clear(),
        lambda exif: exif.get_ifd(GPS_IFD).pop(18),
        lambda exif: exif.__setitem__(GPS_IFD, {}),
    ],
    ids=["del", "clear", "pop", "assign"],
)
def test_a_deleted_position_is_not_stored(open_source, format_name, remove_position):
    image = open_source(encode_with_pillow(PIXELS, format_name, exif=EXIF, xmp=XMP))
    assert b"secret" in read_metadata(image).exif
    remove_position(image.getexif())
    assert "secret" not in repr(read_metadata(image))
    exif = round_trip_image(image).getexif()
    assert (exif[MAKE], exif.get_ifd(EXIF_IFD)[0xA434]) == ("Maker", "A lens")


@pytest.mark.parametrize("format_name", FORMATS)
def test_changed_and_added_tags_are_stored(open_source, format_name):
    image = open_source(encode_with_pillow(PIXELS, format_name, exif=EXIF))
    image.getexif().update({MAKE: "Other", 315: "Ann"})
    image.getexif().get_ifd(EXIF_IFD)[0x829A] = 0.25
    exif = round_trip_image(image).getexif()
    assert (exif[MAKE], exif[315], exif.get_ifd(GPS_IFD)[18]) == ("Other", "Ann", "secret")
    assert exif.get_ifd(EXIF_IFD) == {0xA434: "A lens", 0x829A: 0.25}


def test_exif_can_be_added_to_a_new_image():
    image = Image.fromarray(PIXELS)
    image.getexif().get_ifd(GPS_IFD)[1] = "S"
    assert round_trip_image(image).getexif().get_ifd(GPS_IFD) == {1: "S"}


@pytest.mark.parametrize("format_name", ["JPEG", "PNG", "WEBP"])
def test_info_edits_override_an_earlier_getexif(open_source, format_name):
    image = open_source(encode_with_pillow(PIXELS, format_name, exif=EXIF, xmp=XMP))
    image.getexif()
    image.info["exif"] = build_exif({MAKE: "Other"})
    assert dict(round_trip_image(image).getexif()) == {MAKE: "Other"}
    del image.info["exif"]
    assert read_metadata(image).exif is None
    assert "secret" not in repr(read_metadata(image))


def test_deleted_comments_iptc_and_text_are_not_stored(open_source):
    segments = [(0xED, b"Photoshop 3.0\0" + build_resource(0x0404, IPTC)), (0xFE, b"secret")]
    jpeg = open_source(encode_jpeg(segments=segments))
    assert (read_metadata(jpeg).iptc, read_metadata(jpeg).comments) == (IPTC, (b"secret",))
    del jpeg.info["comment"], jpeg.info["photoshop"][0x0404]
    assert (read_metadata(jpeg).iptc, read_metadata(jpeg).comments) == (None, ())
    image = open_source(encode_png(chunks=[("tEXt", b"Author\0secret"), ("tEXt", b"Title\0kept")]))
    del image.info["Author"]
    assert read_metadata(image).png_text == (b"tEXtTitle\0kept",)


def test_edits_of_png_text_and_tiff_tags_are_stored(tmp_path):
    (tmp_path / "a.png").write_bytes(encode_png(tEXt=b"Author\0secret"))
    image = Image.open(tmp_path / "a.png")
    del image.text["Author"]
    assert read_metadata(image).png_text == ()
    image = open_bytes(encode_with_pillow(PIXELS, "TIFF", exif=EXIF))
    del image.tag_v2[GPS_IFD]
    assert b"Maker" in read_metadata(image).exif
    assert b"secret" not in read_metadata(image).exif


def test_an_edited_orientation_is_applied(open_source):
    data = encode_png(eXIf=build_exif({ORIENTATION: 6})[6:])
    image = open_source(data)
    image.getexif()[ORIENTATION] = 1
    assert round_trip_image(image).size == (40, 24)
    image = open_source(data)
    ImageOps.exif_transpose(image, in_place=True)
    assert np.array_equal(round_trip_image(image), image)


def test_an_opened_16_bit_png_keeps_its_depth():
    samples = make_noise((8, 8, 3), np.uint16)
    data = rdcodec.compress(open_bytes(imagecodecs.png_encode(samples)), lossless=True)
    assert np.array_equal(rdcodec.decompress_array(data), samples)
    with pytest.raises(UnsupportedInputError, match="decompress_array"):
        rdcodec.decompress(data)
    assert np.array_equal(rdcodec.decompress(data, flatten=True), np.round(samples / 257))


def test_a_loaded_image_is_read_from_its_file_until_it_is_modified(tmp_path):
    with (tmp_path / "a.png").open("wb") as file:
        png.Writer(2, 1, greyscale=True, bitdepth=4, transparent=15).write(file, [[15, 3]])
    image = Image.open(tmp_path / "a.png")
    image.load()
    assert np.asarray(round_trip_image(image)).tolist() == [[[255, 0], [51, 255]]]
    image.putpixel((1, 0), 9)
    assert np.asarray(round_trip_image(image))[0, 1, 0] == 9


def test_a_drafted_jpeg_keeps_its_reduced_size_and_the_files_metadata():
    image = open_bytes(encode_jpeg(exif=build_exif({EXIF_IFD: {0xA002: 40}}), comment=b"a note"))
    image.draft("L", (20, 12))
    actual = round_trip_image(image)
    assert (actual.size, actual.mode, actual.info["comment"]) == ((20, 12), "L", b"a note")
    assert actual.getexif().get_ifd(EXIF_IFD) == {0xA002: 20}


def test_an_opened_truncated_jpeg_is_rejected(photo):
    with pytest.raises(TruncatedDataError):
        rdcodec.compress(open_bytes(encode_jpeg(photo)[:3000] + b"\xff\xd9"))


def test_a_decompressed_image_carries_its_metadata_through_resize():
    data = encode_png(cICP=b"\x09\x10\0\1", cLLI=bytes(range(8)), tEXt=b"Title\0kept")
    with pytest.warns(rdcodec.CodecWarning, match="cicp"):
        metadata = read_metadata(round_trip_image(open_bytes(data)).resize((8, 8)))
    assert (metadata.cicp, metadata.content_light_level) == (b"\x09\x10\0\1", bytes(range(8)))
    assert metadata.png_text == (b"tEXtTitle\0kept",)
