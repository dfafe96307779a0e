"""The Pillow plugin."""

import io

import imagecodecs
import numpy as np
import pillow_heif
import pytest
from PIL import Image

import rdcodec
import rdcodec.pillow
from rdcodec.formats.pillow_images import read_pillow_image

from image_files import MAKE, ORIENTATION, PIXELS, build_exif, encode_png, open_bytes, round_trip
from samples import encode_with_pillow, make_noise

PQ = b"\x09\x10\0\1"


def test_pillow_saves_and_opens(photo, tmp_path):
    profile, exif = imagecodecs.cms_profile("srgb"), build_exif({MAKE: "Maker"})
    Image.fromarray(photo).save(tmp_path / "a.rdc", quality=60, icc_profile=profile, exif=exif)
    with Image.open(tmp_path / "a.rdc") as image:
        assert (image.format, image.mode, image.size) == ("RDC", "RGB", (256, 192))
        assert (image.info["icc_profile"], image.getexif()[MAKE]) == (profile, "Maker")
        assert np.array_equal(image, rdcodec.decompress(rdcodec.compress(photo, 60)))


@pytest.mark.parametrize("mode", ["L", "LA", "RGBA", "CMYK", "I;16"])
def test_modes_are_kept(mode):
    image = Image.fromarray(PIXELS[..., 0]).convert(mode)
    data = encode_with_pillow(image, "RDC", lossless=True)
    assert (open_bytes(data).mode, open_bytes(data).tobytes()) == (mode, image.tobytes())
    with pytest.raises(OSError, match="truncated") as error:
        open_bytes(data[:-1])
    assert isinstance(error.value.__cause__, rdcodec.TruncatedDataError)


@pytest.mark.parametrize("format_name", ["JPEG", "PNG", "TIFF"])
@pytest.mark.parametrize("passes_exif", [False, True])
def test_save_applies_the_orientation_once(tmp_path, format_name, passes_exif):
    exif = build_exif({ORIENTATION: 6, MAKE: "Maker"})
    Image.fromarray(PIXELS).save(tmp_path / "source", format_name, exif=exif)
    image = Image.open(tmp_path / "source")
    arguments = {"exif": image.getexif()} if passes_exif else {}
    image.save(tmp_path / "a.rdc", lossless=True, **arguments)
    saved = Image.open(tmp_path / "a.rdc")
    assert saved.size == (24, 40)
    assert rdcodec.compare(tmp_path / "source", saved).psnr == np.inf
    assert saved.getexif().get(MAKE) == ("Maker" if passes_exif else None)


def test_an_orientation_argument_is_applied():
    data = encode_with_pillow(PIXELS, "RDC", lossless=True, exif=build_exif({ORIENTATION: 6}))
    assert np.array_equal(rdcodec.decompress_array(data), np.rot90(PIXELS, -1))


@pytest.mark.parametrize("encode", [imagecodecs.png_encode, imagecodecs.tiff_encode])
@pytest.mark.parametrize("is_path", [False, True])
def test_save_keeps_16_bit_color(tmp_path, encode, is_path):
    samples = make_noise((8, 8, 3), np.uint16)
    (tmp_path / "source").write_bytes(encode(samples))
    image = Image.open(tmp_path / "source" if is_path else io.BytesIO(encode(samples)))
    data = encode_with_pillow(image, "RDC", lossless=True)
    assert np.array_equal(rdcodec.decompress_array(data), samples)


@pytest.mark.filterwarnings("ignore::rdcodec.CodecWarning")
@pytest.mark.parametrize("size", [None, (8, 8)])
def test_save_keeps_cicp(size):
    image = open_bytes(encode_png(cICP=PQ))
    image = image.resize(size) if size else image
    assert read_pillow_image(image, 1000).metadata.cicp == PQ
    assert open_bytes(encode_with_pillow(image, "RDC")).info["cicp"] == PQ


@pytest.mark.parametrize("suffix", [".avif", ".heic"])
@pytest.mark.parametrize("cicp", [PQ, b"\x0c\x0d\0\1", None], ids=["pq", "display_p3", "srgb"])
def test_resized_heif_image_keeps_cicp(suffix, cicp):
    file = io.BytesIO(round_trip(encode_png(cICP=cicp) if cicp else encode_png(), suffix))
    image = Image.open(file) if suffix == ".avif" else pillow_heif.HeifImageFile(file)
    assert read_pillow_image(image.resize((8, 8)), 1000).metadata.cicp == cicp


@pytest.mark.parametrize(("size", "downscale"), [((200, 100), 1), ((64, 40), 4), ((1, 1), 16)])
def test_draft_selects_downscale(photo, size, downscale):
    data = encode_with_pillow(photo[:190, :], "RDC", dpi=(320, 320))
    image = open_bytes(data)
    assert image.draft(None, size) == ("RGB", (0, 0, 256 / downscale, 190 / downscale))
    assert np.array_equal(image, rdcodec.decompress_array(data, downscale=downscale))
    assert image.info["dpi"] == (320 / downscale, 320 / downscale)
    assert image.draft(None, (1, 1)) is None


def test_thumbnail_reduces_a_draft(bitstream):
    image = open_bytes(bitstream)
    image.thumbnail((16, 12))
    preview = rdcodec.decompress(bitstream, downscale=8)
    assert np.array_equal(image, preview.resize((16, 12), Image.Resampling.BICUBIC))
