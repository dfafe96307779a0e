"""Format detection, and the inputs that every reader rejects."""

import io
import subprocess
import sys

import imagecodecs
import numpy as np
import pillow_heif
import pytest
from PIL import Image

from rdcodec import CorruptDataError, LimitExceededError, UnsupportedInputError
from rdcodec.formats import reading

from image_files import ORIENTATION, PIXELS, build_exif, open_bytes, read_bytes, round_trip
from samples import encode_with_pillow, make_noise

FORMATS = ["PNG", "JPEG", "WEBP", "AVIF", "TIFF", "BMP", "GIF", "PPM"]


@pytest.mark.parametrize(
    ("format_name", "mode", "options"),
    [
        *((x, mode, {}) for x in ("JPEG", "TIFF", "BMP", "PPM", "GIF") for mode in ("L", "RGB")),
        *((name, "RGBA", {}) for name in ("WEBP", "AVIF", "TIFF")),
        *((name, "1", {}) for name in ("TIFF", "BMP", "PPM")),
        ("JPEG", "RGB", {"progressive": True}),
        ("WEBP", "RGB", {"lossless": True}),
        ("TIFF", "LA", {"compression": "tiff_lzw"}),
        ("TIFF", "1", {"compression": "group4"}),
        ("TIFF", "YCbCr", {"compression": "jpeg"}),
        ("TIFF", "P", {}),
    ],
)
def test_samples_equal_pillows(format_name, mode, options):
    data = encode_with_pillow(Image.fromarray(PIXELS).convert(mode), format_name, **options)
    actual, expected = (open_bytes(x).convert("RGBA") for x in (round_trip(data), data))
    assert np.array_equal(actual, expected)


@pytest.mark.parametrize(("format_name", "alpha"), [("PNG", bytes(range(0, 160, 10))), ("GIF", 3)])
def test_palette_alpha_is_exact_in_a_lossy_bitstream(photo, format_name, alpha):
    data = encode_with_pillow(Image.fromarray(photo).quantize(16), format_name, transparency=alpha)
    actual, expected = (open_bytes(x).convert("RGBA") for x in (round_trip(data, quality=10), data))
    assert np.array_equal(actual.getchannel("A"), expected.getchannel("A"))
    assert not np.array_equal(actual, expected)


def test_10_bit_avif_and_heic_keep_their_depth():
    samples = make_noise((16, 16, 3), np.uint16)
    heic = io.BytesIO()
    heif = pillow_heif.from_bytes("RGB;16", (16, 16), samples.tobytes())
    heif.save(heic, quality=-1, chroma=444, matrix_coefficients=0)
    avif = imagecodecs.avif_encode(samples >> 6, level=100, bitspersample=10)
    for data in (avif, heic.getvalue()):
        assert np.array_equal(imagecodecs.png_decode(round_trip(data)) >> 6, samples >> 6)


@pytest.mark.parametrize("format_name", ["GIF", "PNG", "WEBP", "AVIF", "TIFF"])
def test_several_frames_are_rejected(format_name):
    second = Image.fromarray(255 - PIXELS)
    data = encode_with_pillow(PIXELS, format_name, save_all=True, append_images=[second])
    with pytest.raises(UnsupportedInputError, match="pages" if format_name == "TIFF" else "anim"):
        read_bytes(data)


@pytest.mark.parametrize(
    ("data", "message"),
    [(b"%!PS-Adobe-3.0 EPSF-3.0\n", "not an image"), (b"", "empty"), (b"\x89RDC\1", "bitstream")],
)
def test_other_files_are_rejected(data, message):
    with pytest.raises(UnsupportedInputError, match=message):
        read_bytes(data)


@pytest.mark.parametrize("format_name", FORMATS)
def test_truncated_files_are_rejected(photo, format_name):
    data = encode_with_pillow(photo, format_name)
    with pytest.raises(CorruptDataError):
        read_bytes(data[: len(data) // 2])


@pytest.mark.parametrize("options", [{}, {"lossless": True}, {"xmp": b"<a/>"}])
@pytest.mark.parametrize("format_name", FORMATS)
def test_max_pixels_is_exact(format_name, options):
    data = encode_with_pillow(PIXELS, format_name, **options)
    assert reading.read_file(io.BytesIO(data), 24 * 40).width == 40
    with pytest.raises(LimitExceededError, match="40x24"):
        reading.read_file(io.BytesIO(data), 24 * 40 - 1)


@pytest.mark.parametrize("format_name", ["PNG", "TIFF", "PPM"])
def test_a_file_is_read_from_its_current_position(format_name):
    file = io.BytesIO(b"preamble" + encode_with_pillow(PIXELS, format_name))
    file.seek(8)
    assert np.array_equal(reading.read_file(file, 1000, file.read(4)).samples, PIXELS)


def test_read_rgb_needs_only_pillow(tmp_path):
    paths = [tmp_path / f"a.{suffix}" for suffix in ("png", "webp", "avif")]
    for path in paths:
        Image.fromarray(PIXELS).convert("LA").save(path, exif=build_exif({ORIENTATION: 6}))
    script = (
        "import sys, pathlib\n"
        "missing = 'imagecodecs isal simplejpeg tifffile pillow_heif'.split()\n"
        "sys.modules.update(dict.fromkeys(missing))\n"
        "from rdcodec.formats.reading import read_rgb\n"
        "print({read_rgb(pathlib.Path(path)).shape for path in sys.argv[1:]})"
    )
    output = subprocess.check_output([sys.executable, "-c", script, *paths], text=True)
    assert output.strip() == "{(40, 24, 3)}"
