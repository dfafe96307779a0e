"""Each kind of metadata is written wherever a format can hold it, and named otherwise."""

import struct

import imagecodecs
import pytest
from PIL import IptcImagePlugin

from rdcodec.image.metadata import Metadata

from image_files import (
    DESCRIPTION,
    EXIF_IFD,
    GPS_IFD,
    IPTC,
    MAKE,
    PIXELS,
    build_exif,
    build_resource,
    build_xmp,
    encode_jpeg,
    encode_png,
    encode_tiff,
    open_bytes,
    read_bytes,
    read_tiff_tags,
    round_trip,
    round_trip_with_warnings,
)
from samples import encode_with_pillow

PROFILE = imagecodecs.cms_profile("adobergb")
XMP = build_xmp('dc:format="secret"')
EXIF = build_exif({MAKE: "secret", GPS_IFD: {1: "N"}, EXIF_IFD: {0x9003: "2020:01:02 03:04:05"}})
PHOTOSHOP = (
    0xED,
    b"Photoshop 3.0\0" + build_resource(0x0404, IPTC) + build_resource(0x040B, b"url"),
)


@pytest.mark.parametrize("suffix", [".png", ".jpg", ".tif", ".webp", ".avif"])
def test_profile_exif_and_xmp_are_kept(suffix):
    data = encode_jpeg(icc_profile=PROFILE, exif=EXIF, xmp=XMP, dpi=(300, 150))
    output = round_trip(data, suffix, quality=50)
    image = open_bytes(output)
    exif = image.getexif()
    assert (image.info["icc_profile"], image.info["xmp"], exif[MAKE]) == (PROFILE, XMP, "secret")
    assert exif.get_ifd(GPS_IFD)[1] == "N"
    assert exif.get_ifd(EXIF_IFD)[0x9003].startswith("2020")
    dpi = image.info.get("dpi") or (exif[282], exif[283])
    assert dpi == pytest.approx((300, 150), abs=0.02)


@pytest.mark.parametrize("suffix", [".png", ".jpg", ".tif", ".webp", ".avif"])
@pytest.mark.parametrize("source_suffix", [".jpg", ".png", ".tif"])
def test_strip_keeps_only_the_appearance(source_suffix, suffix):
    segments = [PHOTOSHOP, (0xFE, b"secret"), (0xE5, b"secret")]
    data = encode_jpeg(segments=segments, icc_profile=PROFILE, exif=EXIF, xmp=XMP)
    data = data if source_suffix == ".jpg" else round_trip_with_warnings(data, source_suffix)[0]
    output = round_trip(data, suffix, strip=True)
    assert read_bytes(output).metadata == Metadata(icc_profile=PROFILE)
    assert not any(text in output for text in (b"secret", b"caption", IPTC.hex().encode()[:20]))


def test_iptc_moves_between_jpeg_tiff_and_png():
    tiff = round_trip(encode_jpeg(segments=[PHOTOSHOP]), ".tif")
    assert read_tiff_tags(tiff)[33723] == IPTC
    png = round_trip(tiff, ".png")
    assert IPTC.hex() in open_bytes(png).text["Raw profile type iptc"]
    jpeg = open_bytes(round_trip(png, ".jpg"))
    assert IptcImagePlugin.getiptcinfo(jpeg) == {(2, 120): b"a caption", (2, 25): b"fish"}
    assert jpeg.info["photoshop"][0x040B] == b"url"


@pytest.mark.parametrize("byte_order", "<>")
def test_iptc_in_a_tiff_field_of_type_long_keeps_its_byte_order(byte_order):
    words = struct.unpack(f"{byte_order}6I", IPTC.ljust(24, b"\0"))
    data = encode_tiff(extratags=[(33723, "I", 6, words)], byteorder=byte_order)
    assert read_bytes(data).metadata.iptc == IPTC


@pytest.mark.parametrize("suffix", [".png", ".jpg", ".gif", ".tif", ".webp", ".avif", ".pgm"])
@pytest.mark.parametrize("source_format", ["JPEG", "PNG", "GIF"])
def test_a_comment_moves_between_formats(source_format, suffix):
    gray = PIXELS[..., 0]
    data = encode_with_pillow(gray, source_format, comment=b"a note")
    output = round_trip(
        encode_png(gray, tEXt=b"Comment\0a note") if source_format == "PNG" else data, suffix
    )
    image = open_bytes(output)
    if suffix == ".pgm":
        assert output[2:].startswith(b"\n# a note\n")
    elif suffix in (".jpg", ".gif"):
        assert image.info["comment"] == b"a note"
    else:
        assert (image.text["Comment"] if suffix == ".png" else image.getexif()[270]) == "a note"


def test_a_comment_does_not_replace_a_description():
    data = encode_jpeg(comment=b"a note", exif=build_exif({DESCRIPTION: "a caption"}))
    exif = open_bytes(round_trip(data, ".webp")).getexif()
    assert (exif[DESCRIPTION], exif.get_ifd(EXIF_IFD)[0x9286]) == (
        "a caption",
        b"ASCII\0\0\0a note",
    )


@pytest.mark.parametrize("suffix", [".jpg", ".tif", ".webp"])
def test_standard_png_text_becomes_exif(suffix):
    entries = (b"Author\0Ann", b"Copyright\0CC0", b"Description\0A cup", b"Seed\0x")
    data = encode_png(chunks=[("tEXt", entry) for entry in entries])
    output, messages = round_trip_with_warnings(data, suffix)
    exif = open_bytes(output).getexif()
    assert (exif[315], exif[33432], exif[DESCRIPTION]) == ("Ann", "CC0", "A cup")
    assert messages.endswith("cannot hold the image's PNG text ('Seed')")


@pytest.mark.parametrize(
    ("suffix", "expected"),
    [
        (".jpg", ""),
        (".png", "JPEG segments (APP5)"),
        (".webp", "IPTC, Photoshop resources, JPEG segments (APP5)"),
        (".bmp", "EXIF, XMP, IPTC, Photoshop resources, comments, JPEG segments (APP5)"),
        (".ppm", "EXIF, XMP, resolution, IPTC, Photoshop resources, JPEG segments (APP5)"),
    ],
)
def test_what_a_format_cannot_hold_is_named(suffix, expected):
    segments = [PHOTOSHOP, (0xFE, b"a note"), (0xE5, b"vendor")]
    data = encode_jpeg(segments=segments, exif=EXIF, xmp=XMP, dpi=(300, 300))
    assert round_trip_with_warnings(data, suffix)[1].partition("image's ")[2] == expected


@pytest.mark.parametrize("suffix", [".jpg", ".bmp"])
def test_lost_hdr_chunks_are_named(suffix):
    data = encode_png(mDCV=bytes(range(24)), cLLI=bytes(range(8)), sBIT=b"\7\7\7")
    assert round_trip_with_warnings(data, suffix)[1].endswith("mDCV, cLLI, sBIT")


def test_imagemagicks_variants_are_read():
    resources = build_resource(0x0404, IPTC)
    tiff = encode_tiff(extratags=[(33723, 7, 7, IPTC[:7]), (34377, 1, len(resources), resources)])
    assert read_bytes(tiff).metadata.iptc == IPTC
    webp = encode_with_pillow(PIXELS, "WEBP", xmp=XMP).replace(b"XMP ", b"XMP\0")
    assert read_bytes(webp).metadata.xmp == XMP


def test_gif_keeps_xmp():
    output = round_trip(encode_jpeg(PIXELS[..., 0], xmp=XMP), ".gif")
    assert b"XMP DataXMP" + XMP + b"\1\xff\xfe" in output
    assert open_bytes(round_trip(output)).info["xmp"] == XMP


def test_gif_and_bmp_profiles_are_read():
    gif, bmp = encode_with_pillow(PIXELS, "GIF"), encode_with_pillow(PIXELS, "BMP")
    parts = (PROFILE[start : start + 255] for start in range(0, len(PROFILE), 255))
    extension = b"!\xff\x0bICCRGBG1012" + b"".join(bytes([len(x)]) + x for x in parts) + b"\0"
    start = 13 + 3 * 2 ** (gif[10] % 8 + 1)
    header = struct.pack("<II", 138, 124) + bmp[18:54] + bytes(16) + b"DEBM" + bytes(52)
    header += struct.pack("<III", len(bmp) + 70, len(PROFILE), 0)
    for data in (gif[:start] + extension + gif[start:], bmp[:10] + header + bmp[54:] + PROFILE):
        assert open_bytes(round_trip(data)).info["icc_profile"] == PROFILE
