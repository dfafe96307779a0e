"""Screen content: its detection, its palettes and the patch layer."""

import numpy as np
import pytest

import rdcodec
from rdcodec.coding.patch_layer import apply_patch_layer, encode_patch_layer
from rdcodec.encoder.palette_tree import PaletteTree
from rdcodec.encoder.screen_detection import find_screen_content, has_sharp_edges
from rdcodec.errors import CorruptDataError, TruncatedDataError

from round_trips import compress, compute_max_window_rms, round_trip
from samples import compute_psnr, load_photograph, make_noise, make_text_page

PHOTOGRAPH_AREA = np.s_[45:150, 211:309]


@pytest.fixture(scope="module")
def page():
    """Text beside a photograph."""
    pixels = make_text_page(192, 320).copy()
    pixels[PHOTOGRAPH_AREA] = load_photograph("chelsea", 105, 98)
    return pixels


@pytest.mark.parametrize("name", ["astronaut", "coffee", "chelsea"])
def test_photographs_are_ruled_out_by_the_fast_check(name):
    assert not has_sharp_edges(load_photograph(name, 300, 448))


@pytest.mark.parametrize("shape", [(1, 1), (5, 70), (70, 5)], ids=str)
def test_fast_check_accepts_tiny_images(shape):
    assert not has_sharp_edges(make_noise((*shape, 3)))


def test_detection_separates_text_from_a_photograph(page):
    is_screen, _ = find_screen_content(page)
    assert has_sharp_edges(page)
    assert is_screen[:, :192].all()
    assert is_screen[PHOTOGRAPH_AREA].mean() < 0.02


def test_palette_error_falls_to_zero_as_its_weight_rises():
    pixels = np.repeat(np.uint8([[0], [40], [44], [250]]), [600, 100, 100, 200], 0)
    tree = PaletteTree(pixels, np.ones(len(pixels), bool))
    errors = [
        np.square(tree.quantize_pixels(weight) - pixels.astype(float)).sum()
        for weight in np.geomspace(1e-6, 1e3, 50)
    ]
    assert (np.diff(errors) <= 0).all()
    assert len(set(errors)) > 4  # There are only four complete palettes.
    assert errors[-1] == 0


@pytest.mark.parametrize("channel_count", [1, 3])
def test_patch_layer_replaces_only_its_pixels(channel_count):
    source, is_patch = make_noise((20, 30, channel_count)) // 2, make_noise((20, 30), seed=1) < 99
    samples, payload = np.full_like(source, 255), encode_patch_layer(source, is_patch, 7, 1)
    apply_patch_layer(samples, payload, 1)
    assert np.array_equal(samples, np.where(is_patch[..., None], source, 255))
    for invalid_samples, invalid_payload in ((samples[1:], payload), (samples, payload[:2])):
        with pytest.raises(CorruptDataError):
            apply_patch_layer(invalid_samples, invalid_payload, 1)


@pytest.mark.parametrize("channels", [slice(None), 1], ids=["color", "gray"])
def test_patches_raise_the_psnr_at_equal_size_and_keep_the_bound(page, channels):
    pixels = page[..., channels]
    data = compress(pixels, step=40, tune="psnr", use_lossless_fallback=False)
    decoded = rdcodec.decompress_array(data)
    without_patches = round_trip(pixels, target_size=len(data), tune="psnr", use_patches=False)
    assert compute_psnr(pixels, decoded) > compute_psnr(pixels, without_patches) + 1
    assert compute_max_window_rms(pixels, decoded) <= 0.4 * 40


def test_targets_are_met_with_patches(page):
    data = compress(page, target_psnr=40)
    assert "patches" in rdcodec.info(data)["sections"]
    assert 40 <= compute_psnr(page, rdcodec.decompress_array(data)) <= 40.1
    assert 0.98 * len(data) <= len(compress(page, target_size=len(data))) <= len(data)


def test_generations_with_patches_lose_little(page):
    first = last = round_trip(page)
    for _ in range(3):
        last = round_trip(last)
    assert compute_psnr(page, last) > compute_psnr(page, first) - 1.5


def test_file_is_not_shown_without_its_patches(page):
    data = compress(page, tune="psnr")
    with pytest.raises(TruncatedDataError):
        rdcodec.decompress(data[: rdcodec.info(data)["sections"]["patches"]], partial=True)
