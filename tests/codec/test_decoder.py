"""Truncated files, crops and downscaling."""

import numpy as np
import pytest
from PIL import Image

import rdcodec
from rdcodec import decoder, pipeline
from rdcodec.errors import CodecWarning, CorruptDataError, InvalidArgumentError
from rdcodec.options import DecoderOptions

from round_trips import compress
from samples import compute_psnr, load_photograph, make_noise, make_text_page


def decode(data, **options):
    return pipeline.decode_image(data, DecoderOptions(**options)).array


@pytest.fixture(scope="module", params=["all layers", "lossless", "16-bit gray"])
def tiled_file(request):
    """A bitstream of 3x3 tiles, and its samples."""
    pixels = load_photograph("astronaut", 333, 381)
    options = {"lossless": request.param == "lossless", "max_tile_size": 128}
    if request.param == "16-bit gray":
        pixels = pixels[..., 1] * np.uint16(257)
    elif request.param == "all layers":
        pixels[100:170, 90:160], pixels[250:, 300:] = make_noise((70, 70, 3)), (255, 0, 0)
        options |= {"roi": pixels[..., 0] > 200, "step": 12, "tune": "psnr"}
        pixels[190:, :250] = make_text_page(143, 250)
        pixels = np.dstack([pixels, pixels[..., 0] // 2 + 128])
    data = compress(pixels, **options)
    if request.param == "all layers":
        assert {"alpha", "filter", "patches", "regions", "repair"} <= set(
            rdcodec.info(data)["sections"]
        )
    return data, decode(data)


def test_truncated_file_improves_with_its_length():
    pixels = load_photograph("astronaut", 512, 512)
    data, scores = rdcodec.compress(pixels), []
    for fraction in (0.25, 0.5, 0.75, 0.99):
        with pytest.warns(CodecWarning, match="partial"):
            decoded = decode(data[: int(fraction * len(data))], partial=True)
        scores.append(compute_psnr(pixels, decoded))
    scores.append(compute_psnr(pixels, decode(data, partial=True)))
    assert scores[0] > 20
    assert (np.diff(scores) > 0).all()
    with pytest.raises(CorruptDataError, match="checksum"):
        decode(data[:100] + b"\0\1" + data[102:9000], partial=True)


@pytest.mark.parametrize(
    "crop",
    [(0, 0, 1, 1), (380, 332, 1, 1), (64, 64, 128, 128), (97, 110, 150, 41), (200, 196, 181, 137)],
    ids=str,
)
def test_crop_matches_the_full_decode(tiled_file, crop):
    (data, full), (left, top, width, height) = tiled_file, crop
    expected, actual = full[top : top + height, left : left + width], decode(data, crop=crop)
    assert actual.shape == expected.shape
    assert np.abs(actual.astype(int) - expected).max() <= (257 if full.itemsize == 2 else 1)


def test_crop_decodes_only_the_tiles_within_the_margin(monkeypatch):
    data = compress(load_photograph("coffee", 192, 576), max_tile_size=192)
    calls, decode_tile = [], decoder.decode_tile
    monkeypatch.setattr(decoder, "decode_tile", lambda *x: calls.append(x) or decode_tile(*x))
    decode(data, crop=(272, 0, 32, 32))
    assert len(calls) == 1


@pytest.mark.parametrize("crop", [(200, 0, 57, 1), (0, 192, 1, 1)], ids=str)
def test_crop_beyond_the_image_is_rejected(bitstream, crop):
    with pytest.raises(InvalidArgumentError, match="256x192"):
        decode(bitstream, crop=crop)


@pytest.mark.parametrize("downscale", [2, 4, 8, 16])
@pytest.mark.parametrize("crop", [None, (128, 64, 200, 150), (37, 101, 200, 150)], ids=str)
def test_downscale_approximates_the_box_filtered_full_decode(tiled_file, crop, downscale):
    (data, full), (left, top, width, height) = tiled_file, crop or (0, 0, 381, 333)
    scale = 257 if full.itemsize == 2 else 1
    image = Image.fromarray((full[top : top + height, left : left + width] // scale).astype("u1"))
    expected, actual = (
        np.asarray(image.reduce(downscale)),
        decode(data, crop=crop, downscale=downscale),
    )
    assert (actual.shape, actual.dtype) == (expected.shape, full.dtype)
    assert compute_psnr(expected, actual / scale) > 33
