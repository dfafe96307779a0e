"""Color descriptions give the same appearance in every output format."""

import io
import struct

import imagecodecs
import numpy as np
import pytest
from PIL import Image, ImageCms

from rdcodec import UnsupportedInputError

from image_files import (
    EXIF_IFD,
    INTEROP_IFD,
    build_exif,
    encode_jpeg,
    encode_png,
    encode_srgb,
    encode_tiff,
    open_bytes,
    render_as_srgb,
    round_trip,
    round_trip_with_warnings,
)

SUFFIXES = [".png", ".tif", ".webp", ".jpg", ".avif", ".bmp"]
WHITE = (0.3127, 0.3290)
SRGB, ADOBE_RGB = (0.64, 0.33, 0.3, 0.6, 0.15, 0.06), (0.64, 0.33, 0.21, 0.71, 0.15, 0.06)
PATCHES = np.array([[(15, 15, 15), (60, 160, 90), (200, 90, 70), (90, 100, 220)]], np.uint8)
COLORS = PATCHES.repeat(16, 0).repeat(16, 1)
RAMP = np.tile(np.arange(8, 256, 8, dtype=np.uint8), (4, 1))


def compute_rgb_to_xyz(primaries):
    def to_xyz(x, y):
        return np.array([x / y, 1, (1 - x - y) / y])

    columns = np.stack([to_xyz(*primaries[i : i + 2]) for i in (0, 2, 4)], 1)
    return columns * np.linalg.solve(columns, to_xyz(*WHITE))


def check_appearance(data, suffix, primaries, linear_light, **options):
    """Compare the centers of the patches, as a viewer shows them, with the closed form."""
    matrix = np.linalg.solve(compute_rgb_to_xyz(SRGB), compute_rgb_to_xyz(primaries))
    expected = encode_srgb(linear_light(PATCHES[0] / 255) @ matrix.T)
    actual = render_as_srgb(open_bytes(round_trip_with_warnings(data, suffix, **options)[0]))
    # Lossy formats err by 1 in a channel, which sRGB's curve amplifies near 0.
    assert np.abs(actual[8, 8::16] - expected)[expected > 0].max() < 3


def pack_fractions(values):
    return struct.pack(f">{len(values)}I", *(round(value * 1e5) for value in values))


@pytest.mark.parametrize("suffix", SUFFIXES)
@pytest.mark.parametrize(
    "tags", [{0xA001: 0xFFFF, INTEROP_IFD: {1: "R03"}}, {0xA001: 2}], ids=["DCF", "ColorSpace"]
)
def test_adobe_rgb_marked_only_in_exif_survives_strip(tags, suffix):
    data = encode_jpeg(COLORS, exif=build_exif({EXIF_IFD: tags}), quality=100, subsampling=0)
    check_appearance(data, suffix, ADOBE_RGB, lambda signal: signal**2.2, strip=True)
    profile = io.BytesIO(open_bytes(round_trip(data)).info["icc_profile"])
    assert "Adobe RGB" in ImageCms.getProfileDescription(profile)


@pytest.mark.parametrize("suffix", [".png", ".tif", ".webp"])
def test_explicit_srgb_takes_precedence_over_exif(suffix):
    exif = build_exif({EXIF_IFD: {0xA001: 0xFFFF, INTEROP_IFD: {1: "R03"}}})
    cmyk = encode_jpeg(Image.fromarray(COLORS).convert("CMYK"), exif=exif, quality=100)
    for data in (encode_png(COLORS, eXIf=exif[6:], sRGB=b"\0"), cmyk):
        output = round_trip(round_trip(data, suffix, quality=100), ".bmp", strip=True)
        assert np.abs(render_as_srgb(open_bytes(output)) - COLORS).max() <= 3


@pytest.mark.parametrize("suffix", SUFFIXES[1:])
def test_gamma_2_2_with_other_primaries_is_a_power_curve(suffix):
    data = encode_png(
        COLORS, gAMA=pack_fractions([1 / 2.2]), cHRM=pack_fractions(WHITE + ADOBE_RGB)
    )
    check_appearance(data, suffix, ADOBE_RGB, lambda signal: signal**2.2)


def test_gamma_2_2_with_srgb_primaries_is_srgb():
    data = encode_png(COLORS, gAMA=pack_fractions([1 / 2.2]), cHRM=pack_fractions(WHITE + SRGB))
    assert np.array_equal(open_bytes(round_trip(data, ".bmp")), COLORS)


@pytest.mark.parametrize("suffix", SUFFIXES)
@pytest.mark.parametrize(("table_count", "gamma"), [(0, 2.2), (1, 1.8), (3, 1.8)])
def test_tiff_chromaticities_survive_strip(table_count, gamma, suffix):
    def build_tag(tag, values):
        return tag, "2I", len(values), [x for value in values for x in (round(value * 1e5), 100000)]

    table = np.round(np.linspace(0, 1, 256) ** gamma * 65535).astype(int).tolist() * table_count
    tags = [build_tag(318, WHITE), build_tag(319, ADOBE_RGB)]
    data = encode_tiff(COLORS, extratags=tags + [(301, "H", len(table), table)] * bool(table))
    check_appearance(data, suffix, ADOBE_RGB, lambda signal: signal**gamma, strip=True)


@pytest.mark.parametrize("suffix", [".tif", ".webp", ".jpg", ".bmp"])
@pytest.mark.parametrize(
    ("code", "primaries"),
    [
        (5, (0.64, 0.33, 0.29, 0.60, 0.15, 0.06)),
        (6, (0.63, 0.34, 0.31, 0.595, 0.155, 0.07)),
        (12, (0.68, 0.32, 0.265, 0.69, 0.15, 0.06)),
    ],
    ids=["BT.601 625", "BT.601 525", "Display P3"],
)
def test_code_points_become_a_profile(code, primaries, suffix):
    data = encode_png(COLORS, cICP=bytes([code, 4, 0, 1]))
    check_appearance(data, suffix, primaries, lambda signal: signal**2.2)


def test_pq_is_rejected_where_only_a_profile_could_describe_it():
    with pytest.raises(UnsupportedInputError, match="transfer 16"):
        round_trip(encode_png(COLORS, cICP=b"\x09\x10\0\1"), ".jpg")


@pytest.mark.parametrize("suffix", [".tif", ".webp", ".bmp"])
@pytest.mark.parametrize("chunks", [{"gAMA": pack_fractions([1])}, {"cICP": b"\1\x08\0\1"}])
@pytest.mark.parametrize("is_gray", [False, True])
def test_linear_light_keeps_its_appearance(suffix, chunks, is_gray):
    data = encode_png(RAMP if is_gray else np.dstack([RAMP] * 3), **chunks)
    actual = render_as_srgb(open_bytes(round_trip_with_warnings(data, suffix)[0]))
    assert np.abs(actual[..., 1] - encode_srgb(RAMP / 255)).max() < 2


@pytest.mark.parametrize("suffix", SUFFIXES)
@pytest.mark.parametrize("color_space", ["gray", "rgb"])
def test_gray_is_written_with_a_matching_profile(color_space, suffix):
    options = {"whitepoint": WHITE, "primaries": ADOBE_RGB, "gamma": 1.8}
    data = encode_jpeg(
        RAMP, icc_profile=imagecodecs.cms_profile(color_space, **options), quality=100
    )
    image = open_bytes(round_trip_with_warnings(data, suffix)[0])
    assert image.mode == ("RGB" if suffix == ".webp" else "L")
    assert np.abs(render_as_srgb(image)[..., 1] - encode_srgb((RAMP / 255) ** 1.8)).max() < 3


@pytest.mark.parametrize("suffix", [".png", ".tif", ".webp", ".bmp"])
def test_a_gray_profile_on_rgb_is_ignored(suffix):
    data = encode_jpeg(COLORS, icc_profile=imagecodecs.cms_profile("gray", gamma=1.0))
    image = open_bytes(round_trip(data, suffix))
    assert not image.info.get("icc_profile")
    assert np.array_equal(image, open_bytes(data))
