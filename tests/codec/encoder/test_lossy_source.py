"""16-bit images that use part of the range, and invisible pixels."""

import numpy as np
import pytest
from scipy.ndimage import binary_erosion

import rdcodec
from rdcodec.encoder.inpainting import inpaint_samples

from round_trips import compress, compute_max_window_rms, round_trip
from samples import compute_psnr, load_photograph, make_noise


@pytest.fixture(scope="module")
def full_contrast(photo):
    pixels = photo[:128, :192].astype(float)
    return (pixels - pixels.min()) / np.ptp(pixels)


@pytest.mark.parametrize(("offset", "width"), [(0, 255), (0, 1023), (30000, 4095), (0, 40000)])
def test_partial_range_is_coded_like_the_full_range(full_contrast, offset, width):
    full = np.rint(full_contrast * 65535).astype(np.uint16)
    pixels = np.rint(offset + full_contrast * width).astype(np.uint16)
    decoded = round_trip(pixels)
    psnr = compute_psnr(pixels, decoded, width)
    assert psnr == pytest.approx(compute_psnr(full, round_trip(full), 65535), abs=0.3)
    assert rdcodec.compare(pixels, decoded).psnr == pytest.approx(psnr, abs=0.01)


def test_hot_pixels_are_exact_and_the_bound_follows_the_range(full_contrast):
    pixels = np.rint(500 + full_contrast * 1020).astype(np.uint16)
    pixels[::17, ::23, 1] = 65535
    decoded = round_trip(pixels, step=5, max_tile_size=128)
    assert np.array_equal(decoded[::17, ::23], pixels[::17, ::23])
    assert compute_max_window_rms(pixels, decoded) <= 0.4 * 5 * 4


def test_partial_range_survives_generations(full_contrast):
    pixels = np.rint(100 + full_contrast * 900).astype(np.uint16)
    pixels[5, 5] = 1100  # Lossy coding would remove this extreme.
    first = last = round_trip(pixels)
    for _ in range(3):
        last = round_trip(last)
    assert (last.min(), last.max()) == (100, 1100)
    assert compute_psnr(pixels, last, 1000) > compute_psnr(pixels, first, 1000) - 0.5


def test_psnr_target_refers_to_the_range_in_use(full_contrast):
    pixels = np.rint(full_contrast * 1023).astype(np.uint16)
    assert 38 <= compute_psnr(pixels, round_trip(pixels, target_psnr=38), 1023) <= 38.1


@pytest.fixture(scope="module")
def cutout():
    """An RGBA disk with black invisible pixels, and its mask."""
    is_visible = np.hypot(*np.indices((192, 256)) - 100) < 70
    pixels = np.dstack([load_photograph("chelsea", 192, 256), np.full((192, 256), 255, np.uint8)])
    return pixels * is_visible[..., None], is_visible


def test_invisible_pixels_leave_no_fringe(cutout):
    pixels, is_visible = cutout
    errors = np.square(round_trip(pixels) - pixels.astype(float)).mean(2)
    is_interior = binary_erosion(is_visible, iterations=2)
    assert errors[is_visible & ~is_interior].mean() < 1.3**2 * errors[is_interior].mean()


def test_invisible_pixels_do_not_affect_the_bitstream(cutout):
    pixels, is_visible = cutout
    noisy = pixels.copy()
    noisy[~is_visible, :3] = make_noise((192, 256, 3))[~is_visible]
    assert compress(noisy) == compress(pixels)
    with_alpha, opaque = (rdcodec.info(compress(x))["sections"] for x in (pixels, pixels[..., :3]))
    assert with_alpha["latents"] < 0.9 * opaque["latents"]


def test_psnr_target_and_scores_cover_the_visible_pixels(cutout):
    pixels, is_visible = cutout
    decoded = round_trip(pixels, target_psnr=36)
    psnr = compute_psnr(pixels[is_visible, :3], decoded[is_visible, :3])
    assert 36 <= psnr <= 36.1
    assert rdcodec.compare(pixels, decoded).psnr == pytest.approx(psnr, abs=1e-3)


@pytest.mark.parametrize("shape", [(1, 2), (3, 1), (301, 515)], ids=str)
def test_inpainting_keeps_known_pixels_and_stays_within_their_range(shape):
    original, is_known = make_noise((*shape, 3)), make_noise(shape, seed=1) < 20
    is_known[0, 0] = True
    original[is_known] = 100 + original[is_known] // 32
    samples = original.copy()
    inpaint_samples(samples, is_known)
    assert np.array_equal(samples[is_known], original[is_known])
    assert 100 <= samples.min() <= samples.max() <= 107


@pytest.mark.parametrize("width", [1, 3, 40])
def test_bound_follows_a_very_narrow_range(full_contrast, width):
    pixels = np.rint(7 + full_contrast * width).astype(np.uint16)
    decoded = round_trip(pixels, step=30, use_lossless_fallback=False)
    assert compute_max_window_rms(pixels, decoded) <= 0.4 * 30 * width / 255
