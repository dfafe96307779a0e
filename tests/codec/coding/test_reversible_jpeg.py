"""A JPEG file is restored byte for byte, and decodes to the pixels that Pillow gives."""

import io

import imagecodecs
import numpy as np
import pytest
from PIL import Image, ImageCms, ImageOps

import rdcodec
from rdcodec import CorruptDataError, UnsupportedInputError
from rdcodec.bitstream.chunks import Chunk, iter_chunks, serialize_chunks
from rdcodec.coding import reversible_jpeg

from phone_files import SECRET, make_exif, make_motion_photo, make_segment, save_pixels
from samples import load_photograph


def decode_with_pillow(jpeg):
    return np.asarray(ImageOps.exif_transpose(Image.open(io.BytesIO(jpeg))))


def make_cmyk_jpeg(pixels):
    file = io.BytesIO()
    Image.fromarray(pixels).convert("CMYK").save(file, "JPEG", quality=20)
    return file.getvalue()


def insert_before_scan(jpeg, content):
    return jpeg.replace(b"\xff\xda", content + b"\xff\xda", 1)


VARIANTS = {
    "baseline": save_pixels,
    "progressive": lambda pixels: save_pixels(pixels, progressive=True),
    "restart markers": lambda pixels: save_pixels(pixels, restart_marker_blocks=3, subsampling=1),
    "gray": lambda pixels: save_pixels(pixels[..., 0]),
    "rgb": lambda pixels: save_pixels(pixels, keep_rgb=True),
    "cmyk": make_cmyk_jpeg,
    "rotated": lambda pixels: save_pixels(pixels, exif=make_exif(6), comment=SECRET, dpi=(72, 96)),
    "motion photo": lambda pixels: make_motion_photo(pixels, 8),
    "trailer": lambda pixels: save_pixels(pixels) + SECRET + bytes(5 << 20),
    "late comment": lambda pixels: insert_before_scan(
        save_pixels(pixels), make_segment(0xFE, SECRET)
    ),
    "extraneous bytes": lambda pixels: insert_before_scan(
        save_pixels(pixels), SECRET + b"\xff\xff"
    ),
}


@pytest.fixture(params=VARIANTS)
def jpeg(request, photo):
    return VARIANTS[request.param](photo[:101, :150])


def test_lossless_restores_the_bytes_and_the_pixels(jpeg):
    bitstream = rdcodec.compress(jpeg, lossless=True)
    assert rdcodec.decompress_jpeg(bitstream) == jpeg
    assert len(bitstream) < len(jpeg)
    expected = decode_with_pillow(jpeg)
    assert np.array_equal(rdcodec.decompress_array(bitstream), expected)
    summary = rdcodec.info(bitstream)
    assert summary["lossless"] and summary["reversible_jpeg"]
    assert (summary["height"], summary["width"]) == expected.shape[:2]


def test_strip_keeps_the_pixels_and_removes_the_text(jpeg):
    stripped = rdcodec.decompress_jpeg(rdcodec.compress(jpeg, lossless=True, strip=True))
    assert np.array_equal(decode_with_pillow(stripped), decode_with_pillow(jpeg))
    assert SECRET not in stripped


def test_strip_keeps_a_profile_and_one_that_exif_implies(photo):
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    adobe_rgb = Image.Exif()
    adobe_rgb[0x8769] = {0xA001: 2}
    for options in ({"icc_profile": profile}, {"exif": adobe_rgb}):
        source = save_pixels(photo, **options)
        expected = rdcodec.decompress(rdcodec.compress(source, lossless=True)).info["icc_profile"]
        stripped = rdcodec.decompress_jpeg(rdcodec.compress(source, lossless=True, strip=True))
        assert Image.open(io.BytesIO(stripped)).info["icc_profile"] == expected


def test_a_photograph_is_13_percent_smaller():
    source = save_pixels(load_photograph("astronaut", 512, 512), quality=92)
    assert len(rdcodec.compress(source, lossless=True)) < 0.87 * len(source)


def test_info_and_metadata_match_those_of_a_lossy_file(photo):
    source = make_motion_photo(photo, 6)
    reversible, lossy = rdcodec.compress(source, lossless=True), rdcodec.compress(source, 0)
    for key in ("width", "height", "mode", "dpi", "metadata", "attachments", "source"):
        assert rdcodec.info(reversible)[key] == rdcodec.info(lossy)[key]
    assert rdcodec.read_attachments(reversible) == rdcodec.read_attachments(lossy)
    assert rdcodec.decompress(reversible).info == rdcodec.decompress(lossy).info
    with pytest.raises(UnsupportedInputError, match="not a reversible JPEG"):
        rdcodec.decompress_jpeg(lossy)


@pytest.mark.parametrize("options", [{"quality": 90}, {"target_psnr": 50}, {"target_bpp": 3}])
def test_lossy_options_select_it_when_it_is_smaller(photo, options):
    source = save_pixels(photo, quality=40)
    assert rdcodec.decompress_jpeg(rdcodec.compress(source, **options)) == source


def test_the_usual_case_does_not_transcode(photo, monkeypatch):
    monkeypatch.setattr(imagecodecs, "jpegxl_encode_jpeg", lambda *_, **__: pytest.fail("called"))
    assert not rdcodec.info(rdcodec.compress(save_pixels(photo), 30))["reversible_jpeg"]


@pytest.mark.parametrize("quality", [5, 50, 100])
@pytest.mark.parametrize("flat_rows", [0, 150, 192])
def test_the_size_estimate_is_a_lower_bound(photo, quality, flat_rows):
    pixels = np.tile(photo, (2, 2, 1))
    pixels[: 2 * flat_rows] = 200
    source = save_pixels(pixels, quality=quality)
    size = len(rdcodec.compress(source, lossless=True))
    assert reversible_jpeg.estimate_min_transcoded_size(source) < size


def test_a_failed_round_trip_falls_back_to_deflate(photo, monkeypatch):
    source, other = (
        save_pixels(photo),
        imagecodecs.jpegxl_encode_jpeg(save_pixels(photo, quality=9)),
    )
    monkeypatch.setattr(imagecodecs, "jpegxl_encode_jpeg", lambda *_, **__: other)
    assert rdcodec.decompress_jpeg(rdcodec.compress(source, lossless=True)) == source


def test_crop_and_downscale_apply_to_the_oriented_pixels(photo):
    source = save_pixels(photo, exif=make_exif(6))
    bitstream = rdcodec.compress(source, lossless=True)
    expected = decode_with_pillow(source)[20:60, 10:90].reshape(10, 4, 20, 4, 3).mean((1, 3))
    actual = rdcodec.decompress_array(bitstream, crop=(10, 20, 80, 40), downscale=4)
    assert np.abs(actual - expected).max() <= 0.5


def test_parts_larger_than_the_header_declares_are_rejected(photo):
    small, large = (rdcodec.compress(save_pixels(x), lossless=True) for x in (photo[:8, :8], photo))
    header, (_, *chunks) = next(iter_chunks(small)), iter_chunks(large)
    with pytest.raises(CorruptDataError, match="declared dimensions"):
        rdcodec.decompress_jpeg(serialize_chunks([header, *chunks]))
    empty_parts = [Chunk(chunks[-1].chunk_type, b"\0\0\3\0")] * 65
    with pytest.raises(CorruptDataError, match="65 JPEG parts"):
        rdcodec.decompress_jpeg(serialize_chunks([header, *empty_parts]))
