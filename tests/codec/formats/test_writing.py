"""Output formats, and the conversions that they need."""

import io

import numpy as np
import pytest
from PIL import Image

from rdcodec import CodecWarning, InvalidArgumentError, UnsupportedInputError
from rdcodec.formats import webp, writing
from rdcodec.image import raster
from rdcodec.image.metadata import Metadata
from rdcodec.image.raster import RasterImage

from image_files import (
    PIXELS,
    build_exif,
    build_xmp,
    encode_png,
    open_bytes,
    read_bytes,
    round_trip,
)
from samples import compute_psnr, encode_with_pillow, make_noise


class Pipe(io.BytesIO):
    def seek(self, *arguments):
        raise OSError("not seekable")

    tell = seek


@pytest.fixture
def small_strips(monkeypatch):
    monkeypatch.setattr(raster, "STRIP_PIXELS", 200)


@pytest.mark.parametrize("suffix", [".png", ".TIF", ".webp", ".bmp", ".ppm", ".jpg", ".avif"])
def test_the_suffix_selects_the_format(small_strips, suffix):
    pipe = Pipe()
    image = RasterImage.from_array(PIXELS.swapaxes(0, 1)[::-1])  # A view, as after orientation.
    writing.write_image(image, writing.get_output_format(suffix), pipe)
    actual = open_bytes(pipe.getvalue())
    assert actual.format == Image.registered_extensions()[suffix.lower()]
    assert compute_psnr(actual, image.samples) > (36 if suffix in (".jpg", ".avif") else 100)


@pytest.mark.parametrize("output_format", [writing.JPEG, writing.AVIF], ids=["jpeg", "avif"])
def test_quality_trades_size_for_error(output_format):
    image = RasterImage.from_array(PIXELS)
    files = [writing.encode_image(image, output_format, quality=x) for x in (0, 50, None, 100)]
    assert (np.diff([len(data) for data in files]) > 0).all()
    assert (np.diff([compute_psnr(open_bytes(data), PIXELS) for data in files]) > 0).all()
    with pytest.raises(InvalidArgumentError, match="quality=101"):
        writing.encode_image(image, output_format, quality=101)


def test_alpha_and_depth_are_lost_only_with_flatten(small_strips):
    samples = np.dstack([PIXELS, make_noise((24, 40))])
    opacity = samples[..., 3:] / 255
    expected = np.round(PIXELS * opacity + 255 * (1 - opacity))
    assert np.array_equal(open_bytes(round_trip(encode_png(samples), ".bmp", True)), expected)
    with pytest.raises(UnsupportedInputError, match=r"transparency.*flatten=True"):
        round_trip(encode_png(samples), ".jpg")
    gray = encode_png(np.full((4, 4), 400, np.uint16))
    assert np.array_equal(open_bytes(round_trip(gray, ".webp", True)), np.full((4, 4, 3), 2))
    with pytest.raises(UnsupportedInputError, match="16-bit"):
        round_trip(gray, ".webp")


def test_cmyk_becomes_srgb_unless_lossless(photo):
    data = encode_with_pillow(Image.fromarray(photo).convert("CMYK"), "JPEG", quality=95)
    lossy = open_bytes(round_trip(data, quality=70))
    assert lossy.mode == "RGB"
    assert compute_psnr(lossy, open_bytes(data).convert("RGB")) > 38
    assert open_bytes(round_trip(data, ".tif")).tobytes() == open_bytes(data).tobytes()
    assert compute_psnr(open_bytes(round_trip(data, ".jpg")), open_bytes(data)) > 38
    with pytest.raises(UnsupportedInputError, match="CMYK"):
        round_trip(data, ".png")


def test_gif_is_exact_up_to_256_colors(small_strips):
    indexed = Image.fromarray(PIXELS).quantize(256).convert("RGB")
    assert np.array_equal(
        open_bytes(round_trip(encode_png(indexed), ".gif")).convert("RGB"), indexed
    )
    with pytest.warns(CodecWarning, match="256"):
        assert (
            compute_psnr(open_bytes(round_trip(encode_png(), ".gif")).convert("RGB"), PIXELS) > 35
        )


@pytest.mark.parametrize("mode", ["LA", "RGBA"])
@pytest.mark.parametrize("color_count", [4, 255])
def test_gif_holds_binary_alpha(small_strips, mode, color_count):
    image = Image.fromarray(PIXELS).quantize(color_count).convert(mode)
    is_visible = make_noise((24, 40)) > 20
    image.putalpha(Image.fromarray(is_visible))
    actual = np.asarray(open_bytes(round_trip(encode_png(image), ".gif")).convert(mode))
    assert np.array_equal(actual[..., -1], is_visible * 255)
    assert np.array_equal(actual[is_visible], np.asarray(image)[is_visible])
    assert not open_bytes(round_trip(encode_png(image), ".gif", True)).has_transparency_data
    image.putalpha(128)
    with pytest.raises(UnsupportedInputError, match="transparency"):
        round_trip(encode_png(image), ".gif")


def test_pbm_is_exact_for_bilevel_images():
    bilevel = Image.fromarray(PIXELS[:, :37]).convert("1")
    assert round_trip(encode_png(bilevel), ".pbm") == encode_with_pillow(bilevel, "PPM")
    with pytest.warns(CodecWarning, match="black and white"):
        round_trip(encode_png(), ".pbm")


def make_skewed_image():
    """Residuals with a geometric distribution, whose Huffman codes would exceed 15 bits."""
    residuals = np.random.default_rng(0).permutation(np.repeat(np.arange(18), 2 ** np.arange(18)))
    return np.cumsum(np.resize(residuals, (512, 512, 1)), 1).cumsum(0).astype(np.uint8).repeat(3, 2)


@pytest.mark.parametrize(
    "samples",
    [
        PIXELS,
        make_noise((31, 17, 4)),
        make_noise((1, 1, 3)),
        make_noise((300, 1, 4)),
        np.zeros((9, 600, 3), np.uint8),
        make_skewed_image(),
    ],
    ids=lambda samples: str(samples.shape),
)
def test_libwebp_decodes_the_streaming_encoders_output(small_strips, samples):
    metadata, file = Metadata(exif=build_exif({271: "Maker"})[6:], xmp=build_xmp()), Pipe()
    webp.write_in_strips(RasterImage.from_array(samples, metadata), file)
    actual = open_bytes(file.getvalue())
    assert np.array_equal(actual, samples)
    assert (actual.getexif()[271], actual.info["xmp"]) == ("Maker", build_xmp())
    assert read_bytes(file.getvalue()).metadata == metadata
