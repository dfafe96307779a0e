"""Size and PSNR targets, and the rate model."""

import re

import numpy as np
import pytest
from PIL import Image

import rdcodec
from rdcodec.common.quality import to_quantization_step
from rdcodec.common.sample_range import SampleRange
from rdcodec.encoder.rate_model import RateModel
from rdcodec.errors import InvalidArgumentError
from rdcodec.options import TUNES

from round_trips import compress, round_trip
from samples import compute_psnr, load_photograph, make_stress_images


@pytest.mark.parametrize("bpp", [0.15, 0.7, 3])
def test_size_target_is_met_including_metadata(photo, bpp):
    image, max_size = Image.fromarray(photo), int(bpp * photo[..., 0].size / 8)
    image.info["xmp"] = bytes(range(200))
    assert 0.98 * max_size <= len(rdcodec.compress(image, target_size=max_size)) <= max_size
    assert 0.98 * max_size <= len(rdcodec.compress(image, target_bpp=bpp)) <= max_size


@pytest.mark.parametrize("tune", TUNES)
def test_size_is_continuous_within_the_tolerance(tune):
    pixels = load_photograph("gravel", 256, 256)
    sizes = [len(rdcodec.compress(pixels, x, tune=tune)) for x in np.linspace(2, 3.2, 13)]
    assert np.diff(np.log(sizes)).max() < 0.02


@pytest.mark.parametrize("tune", TUNES)
def test_size_target_below_quality_0_is_met(photo, tune):
    max_size = len(rdcodec.compress(photo, 0, tune=tune)) * 3 // 4
    size = len(rdcodec.compress(photo, target_size=max_size, tune=tune))
    assert 0.95 * max_size <= size <= max_size


def test_size_target_is_met_for_many_tiles():
    data = compress(load_photograph("coffee", 260, 380), max_tile_size=128, target_size=9000)
    assert rdcodec.info(data)["tiles"] == 9
    assert 0.98 * 9000 <= len(data) <= 9000


@pytest.mark.parametrize("name", ["astronaut", "coffee"])
@pytest.mark.parametrize("step", [12, 40, 120])
@pytest.mark.parametrize(("tune", "distortion"), [("psnr", "mse"), ("ssim", "ssim")])
def test_rate_model_estimates_the_step_of_a_bitstream(name, step, tune, distortion):
    pixels = load_photograph(name, 256, 256)
    bpp = 8 * len(rdcodec.compress(pixels, step=step, tune=tune)) / 256**2
    estimate = RateModel(pixels, SampleRange(0, 255), distortion).estimate_step(bpp)
    assert estimate == pytest.approx(to_quantization_step(step, distortion), rel=0.35)


@pytest.mark.parametrize("target", [26, 35, 44, 52])
def test_psnr_target_is_met(photo, target):
    assert target <= compute_psnr(photo, round_trip(photo, target_psnr=target)) <= target + 0.1


@pytest.mark.parametrize("tune", [tune for tune in TUNES if tune != "psnr"])
def test_psnr_target_takes_more_bytes_under_another_tune(photo, tune):
    data = rdcodec.compress(photo, target_psnr=33, tune=tune)
    assert 33 <= compute_psnr(photo, rdcodec.decompress_array(data)) <= 33.1
    assert len(rdcodec.compress(photo, target_psnr=33)) < len(data)


def test_unreachable_target_reports_the_nearest_reachable_one(photo):
    with pytest.raises(InvalidArgumentError, match="nearest") as error:
        rdcodec.compress(photo, target_size=50)
    nearest = int(re.search(r"possible is (\d+)", str(error.value))[1])
    assert len(rdcodec.compress(photo, target_size=nearest)) <= nearest
    with pytest.raises(InvalidArgumentError, match="nearest"):
        rdcodec.compress(photo, target_psnr=5)


def test_unreachable_size_target_names_strip_only_if_that_reaches_it(photo):
    image = Image.fromarray(photo[:64, :64])
    image.info["comment"] = np.random.default_rng(0).bytes(2000)
    with pytest.raises(InvalidArgumentError, match=r"strip=True removes 20\d\d bytes"):
        rdcodec.compress(image, target_size=1000)
    assert len(rdcodec.compress(image, target_size=1000, strip=True)) <= 1000
    with pytest.raises(InvalidArgumentError, match=r"bpp\)$"):
        rdcodec.compress(image, target_size=10)


@pytest.mark.parametrize(
    "options", [{"target_size": 5000}, {"target_psnr": 40}, {"target_psnr": 200}], ids=str
)
def test_lossless_bitstream_is_used_if_it_meets_the_target(options):
    data = rdcodec.compress(make_stress_images()["checkerboard"], **options)
    assert rdcodec.info(data)["lossless"]
