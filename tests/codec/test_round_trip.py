"""Round trips through the lossy and the lossless path."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import rdcodec
from rdcodec.benchmarks.codecs import BASELINES
from rdcodec.errors import InvalidArgumentError, UnsupportedInputError
from rdcodec.options import TUNES

from round_trips import compress, round_trip
from samples import compute_psnr, load_photograph, make_noise, make_stress_images


@pytest.mark.parametrize("name", ["astronaut", "coffee", "chelsea"])
@pytest.mark.parametrize(
    ("tune", "avif", "metric"),
    [("psnr", BASELINES["avif-psnr"], "psnr"), ("ssim", BASELINES["avif-iq"], "ms_ssim")],
    ids=["psnr", "ssim"],
)
def test_scores_higher_than_avif_at_equal_size(name, tune, avif, metric):
    pixels = load_photograph(name, 256, 448)
    avif_data = avif.encode(pixels, 50)
    decoded = round_trip(pixels, target_size=len(avif_data), tune=tune), avif.decode(avif_data)
    score, avif_score = (getattr(rdcodec.compare(pixels, image), metric) for image in decoded)
    assert score > avif_score


@pytest.mark.parametrize("tune", TUNES)
def test_size_and_psnr_increase_with_quality(photo, tune):
    bitstreams = [rdcodec.compress(photo, quality, tune=tune) for quality in range(0, 101, 5)]
    scores = [compute_psnr(photo, rdcodec.decompress_array(data)) for data in bitstreams]
    assert (np.diff([len(data) for data in bitstreams]) > 0).all()
    assert (np.diff(scores) > 0).all()
    assert scores[-1] >= 48


def test_each_tune_scores_higher_on_its_own_metric_at_equal_size(photo):
    psnr_tune, ssim_tune = (
        rdcodec.compare(photo, round_trip(photo, target_bpp=0.8, tune=tune))
        for tune in ("psnr", "ssim")
    )
    assert psnr_tune.psnr > ssim_tune.psnr
    assert psnr_tune.ms_ssim < ssim_tune.ms_ssim


@given(
    st.integers(1, 9), st.integers(1, 9), st.integers(1, 4), st.sampled_from([np.uint8, np.uint16])
)
def test_lossless_is_exact_including_transparent_pixels(height, width, channel_count, dtype):
    pixels = make_noise((height, width, channel_count), dtype)
    pixels[::2, :, -1] = 0
    assert np.array_equal(round_trip(pixels, lossless=True).reshape(pixels.shape), pixels)


@pytest.mark.parametrize("quality", [20, 45, 100])
@pytest.mark.parametrize("name", make_stress_images())
def test_lossy_is_never_much_larger_than_lossless(name, quality):
    pixels = make_stress_images()[name]
    lossless_size = len(rdcodec.compress(pixels, lossless=True))
    assert len(rdcodec.compress(pixels, quality)) <= 1.05 * lossless_size + 100


def test_grayscale_rgb_stays_gray(photo):
    decoded = round_trip(photo[..., [1, 1, 1]])
    assert decoded.shape == photo.shape
    assert (decoded == decoded[..., :1]).all()


def test_16_bit_samples_are_not_reduced_to_8_bits():
    ramp = np.tile(np.linspace(20000, 21000, 256).astype(np.uint16), (128, 1))
    ramp[96:, :128], ramp[96:, 128:] = np.arange(128), 65535 - np.arange(128)  # The full range.
    decoded = round_trip(ramp, step=4, use_lossless_fallback=False)
    assert len(np.unique(decoded[:32])) > 100  # 8 bits would leave five values.


def test_tile_boundaries_add_no_error():
    pixels = load_photograph("astronaut", 380, 500)
    untiled, tiled = compress(pixels), compress(pixels, max_tile_size=192)
    assert rdcodec.info(tiled)["tiles"] == 6
    assert compress(pixels, max_tile_size=192, threads=1) == tiled
    untiled_errors, tiled_errors = (
        (rdcodec.decompress_array(data) - pixels.astype(float)) ** 2 for data in (untiled, tiled)
    )
    # The boundaries of the tiles, and those of the synthesis windows.
    for band in (np.s_[190:194], np.s_[:, 190:194], np.s_[126:130], np.s_[:, 318:322]):
        assert tiled_errors[band].mean() < 1.15 * untiled_errors[band].mean()


def test_calls_are_thread_safe(photo):
    images = [photo[index * 20 :] for index in range(6)]
    with ThreadPoolExecutor(6) as executor:
        concurrent_results = list(executor.map(round_trip, images))
    assert all(map(np.array_equal, concurrent_results, map(round_trip, images)))


@pytest.mark.parametrize(
    "pixels",
    [np.zeros((4, 4)), np.zeros((4, 4), int), np.zeros((0, 4), "u1"), np.zeros((4, 4, 5), "u1"), 1],
)
def test_invalid_images_are_rejected(pixels):
    with pytest.raises((InvalidArgumentError, UnsupportedInputError)):
        rdcodec.compress(pixels)


def test_heavy_modules_are_imported_only_when_needed(tmp_path, bitstream):
    (tmp_path / "a.rdc").write_bytes(bitstream)
    script = """
import os, sys
from rdcodec.cli.main import rdcodec as main
import rdcodec
main(["--help"], standalone_mode=False)
assert "numpy" not in sys.modules
main(["info", "a.rdc"], standalone_mode=False)
assert "onnxruntime" not in sys.modules
sys.addaudithook(lambda event, _: event.startswith("socket.") and os._exit(3))
rdcodec.compress(rdcodec.decompress("a.rdc"), effort=2)
assert "tensorflow" not in sys.modules and os.environ["ORT_DISABLE_TELEMETRY"] == "1"
"""
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)
