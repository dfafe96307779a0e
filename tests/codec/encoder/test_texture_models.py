"""The codec's treatment of a model that synthesizes texture, with "ssim" marked as one."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from scipy.ndimage import laplace

import rdcodec
from rdcodec.common.quality import DISTORTIONS

from round_trips import compress, round_trip
from samples import compute_psnr, load_photograph

NOISE_MODEL = Path(__file__).parents[2] / "golden" / "format2.rdm"


@pytest.fixture(autouse=True)
def mark_as_texture_model(monkeypatch):
    monkeypatch.setitem(DISTORTIONS, "ssim", replace(DISTORTIONS["ssim"], synthesizes_texture=True))


def test_no_post_filter_is_fitted(photo):
    assert "filter" not in rdcodec.info(compress(photo, quality=70, tune="ssim"))["sections"]


def test_dark_gradient_has_no_bands():
    rng = np.random.default_rng(0)
    pixels = np.rint(np.linspace(10, 14, 256) + rng.uniform(-0.5, 0.5, (128, 256))).astype(np.uint8)
    decoded = round_trip(pixels, tune="ssim")
    # Without dither, nearly all neighbors are equal.
    assert np.mean(np.diff(decoded) != 0) > 0.7 * np.mean(np.diff(pixels) != 0)


def test_flat_blocks_are_not_dithered(photo):
    pixels = photo.copy()
    pixels[:, :100] = 90, 140, 201
    assert np.array_equal(round_trip(pixels, tune="ssim")[:, :96], pixels[:, :96])


def test_dither_does_not_accumulate_over_generations(photo):
    first = last = round_trip(photo, tune="ssim")
    for _ in range(3):
        last = round_trip(last, tune="ssim")
    assert compute_psnr(photo, last) > compute_psnr(photo, first) - 0.5


def test_effort_keeps_the_energy_of_fine_detail():
    pixels = load_photograph("gravel", 128, 128)
    default, optimized = (round_trip(pixels, tune="ssim", effort=effort) for effort in (1, 5))
    assert not np.array_equal(default, optimized)
    assert laplace(optimized.astype(float)).std() > 0.95 * laplace(default.astype(float)).std()


@pytest.mark.parametrize(
    "options", [{"tune": "ssim"}, {"model": NOISE_MODEL}], ids=["dither", "noise"]
)
def test_crop_has_the_same_dither_and_noise(options):
    data = compress(load_photograph("coffee", 200, 400), max_tile_size=192, **options)
    model = options.get("model")
    expected = rdcodec.decompress_array(data, model=model)[141:191, 301:381]
    actual = rdcodec.decompress_array(data, model=model, crop=(301, 141, 80, 50))
    assert np.mean(actual != expected) < 0.01
