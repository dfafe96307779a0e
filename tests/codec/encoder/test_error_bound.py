"""The error bound, and blocks of one color."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from skimage.measure import block_reduce

from rdcodec.options import TUNES

from round_trips import compute_max_window_rms, round_trip
from samples import make_noise, make_stress_images


@given(
    st.integers(1, 130), st.integers(1, 130), st.integers(1, 4), st.booleans(), st.floats(1, 2048)
)
def test_bound_holds_for_any_size_mode_and_step(photo, height, width, channels, is_16_bit, step):
    scale, color_count = (257 if is_16_bit else 1), (3 if channels > 2 else 1)
    pixels = np.dstack([photo, photo[..., 0]])[:height, :width, :channels]
    pixels = pixels.astype(np.uint16 if is_16_bit else np.uint8)
    pixels[..., color_count:] |= 1  # The bound covers only visible pixels.
    pixels *= scale
    decoded = round_trip(pixels, step=step).reshape(pixels.shape)
    assert decoded.dtype == pixels.dtype
    assert np.array_equal(decoded[..., color_count:], pixels[..., color_count:])
    error = compute_max_window_rms(pixels[..., :color_count], decoded[..., :color_count])
    assert error <= 0.4 * step * scale


@pytest.mark.parametrize("shape", [(1, 1), (1, 70), (70, 1), (63, 65)])
def test_bound_holds_for_tiny_images(photo, shape):
    pixels = photo[: shape[0], : shape[1]]
    decoded = round_trip(pixels, step=10, use_lossless_fallback=False)
    assert compute_max_window_rms(pixels, decoded) <= 4


@pytest.mark.parametrize("step", [1, 5, 30, 200])
@pytest.mark.parametrize("name", make_stress_images())
@pytest.mark.parametrize("tune", TUNES)
def test_bound_holds_for_stress_images(name, step, tune):
    pixels = make_stress_images()[name]
    decoded = round_trip(
        pixels, step=step, tune=tune, use_lossless_fallback=False, use_patches=False
    )
    assert compute_max_window_rms(pixels, decoded) <= 0.4 * step


@pytest.mark.parametrize("quality", [0, 45])
@pytest.mark.parametrize("color", [(255, 0, 0), (0, 255, 255), (90, 140, 201), (255, 255, 255)])
def test_flat_color_beside_a_photograph_stays_flat(photo, color, quality):
    pixels = photo.copy()
    pixels[:, :100] = color
    decoded = round_trip(pixels, quality=quality)
    assert np.abs(decoded[:, :96].astype(int) - color).max() <= 1


@pytest.mark.parametrize("step", [3, 30])
@pytest.mark.parametrize("shape", [(65, 191), (130, 65), (67, 133)], ids=str)
def test_bound_holds_in_partial_blocks_at_the_edges(photo, shape, step):
    pixels = photo[: shape[0], : shape[1]].copy()
    noise = make_noise(pixels.shape)
    pixels[-1], pixels[:, -1] = noise[-1], noise[:, -1]
    decoded = round_trip(pixels, step=step, use_lossless_fallback=False, use_patches=False)
    errors = np.square(decoded - pixels.astype(float)).mean(2)
    assert np.sqrt(block_reduce(errors, 64, np.nanmean, np.nan).max()) <= 0.4 * step
