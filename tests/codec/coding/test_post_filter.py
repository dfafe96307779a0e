"""The post-filter, with its fitting and its gradient."""

import numpy as np
import pytest

import rdcodec
from rdcodec.bitstream.chunks import Chunk, ChunkType, iter_chunks, serialize_chunks
from rdcodec.coding.post_filter import apply_post_filter
from rdcodec.encoder.filter_fitting import FilterTarget, backpropagate_filter, fit_post_filter
from rdcodec.errors import CorruptDataError

import reference
from round_trips import compress
from samples import load_photograph

STEP = 20.0


def to_planes(samples):
    return np.ascontiguousarray(samples.transpose(2, 0, 1), np.float32)


def make_coefficients(tap_count, channel_count):
    rng = np.random.default_rng(tap_count)
    return rng.integers(-40, 40, tap_count * channel_count**2, np.int8).tobytes()


def replace_coefficients(data, coefficients):
    return serialize_chunks(
        Chunk(chunk.chunk_type, chunk.payload[:1] + coefficients)
        if chunk.chunk_type == ChunkType.POST_FILTER
        else chunk
        for chunk in iter_chunks(data)
    )


@pytest.mark.parametrize("shape", [(1, 1, 3), (3, 2, 1), (70, 45, 3), (33, 64, 1)], ids=str)
@pytest.mark.parametrize("tap_count", [1, 6, 16])
def test_filter_matches_the_reference(photo, shape, tap_count):
    samples = photo[: shape[0], : shape[1], : shape[2]].astype(float)
    coefficients = make_coefficients(tap_count, shape[2])
    strips = [strip for _, strip in apply_post_filter(to_planes(samples), coefficients, STEP)]
    expected = reference.apply_filter(samples, coefficients, STEP)
    assert np.allclose(np.concatenate(strips, 1), to_planes(expected), atol=1e-3)


@pytest.mark.parametrize("channel_count", [1, 3])
@pytest.mark.parametrize("tap_count", [0, 6, 16])
def test_gradient_matches_finite_differences(tap_count, channel_count):
    rng, coefficients = np.random.default_rng(0), make_coefficients(tap_count, channel_count)
    samples, direction, output_gradient = rng.normal(0, STEP / 4, (3, 70, 45, channel_count))
    output_gradient = np.pad(output_gradient[4:-4, 4:-4], [(4, 4), (4, 4), (0, 0)])
    above, below = (
        reference.apply_filter(samples + shift * direction, coefficients, STEP)
        for shift in (1e-7, -1e-7)
    )
    gradient = backpropagate_filter(
        to_planes(samples), coefficients, STEP, to_planes(output_gradient)
    )
    expected = np.sum(output_gradient * (above - below)) / 2e-7
    assert np.sum(gradient * to_planes(direction)) == pytest.approx(expected, rel=1e-3)


@pytest.mark.parametrize(
    ("tap_count", "use_all_taps"), [(0, True), (4, False), (6, False), (12, True)]
)
def test_fitting_recovers_known_coefficients(tap_count, use_all_taps):
    samples = np.random.default_rng(0).normal(128, STEP / 3, (320, 400, 3))
    coefficients = make_coefficients(tap_count, 3)
    target = FilterTarget(reference.apply_filter(samples, coefficients, STEP), 1.0)
    assert fit_post_filter(to_planes(samples), target, STEP, use_all_taps) == coefficients


def test_fitting_ignores_pixels_with_zero_gain():
    samples = np.random.default_rng(0).normal(128, STEP / 3, (128, 128, 3))
    coefficients, gains = make_coefficients(4, 3), np.ones((128, 128), np.float32)
    filtered = reference.apply_filter(samples, coefficients, STEP)
    filtered[:, 64:], gains[:, 64:] = 0, 0
    target = FilterTarget(filtered, 1.0, gains)
    assert fit_post_filter(to_planes(samples), target, STEP, True) == coefficients


@pytest.mark.parametrize("max_tile_size", [1024, 256])
@pytest.mark.parametrize("scale", [np.uint8(1), np.uint16(257)], ids=["8-bit", "16-bit"])
def test_filters_save_more_bits_than_they_cost(max_tile_size, scale):
    pixels = load_photograph("coffee", 256, 448)
    data = compress(pixels * scale, max_tile_size, step=STEP, tune="psnr")
    filtered_errors, unfiltered_errors = (
        np.square(rdcodec.decompress_array(x) / scale - pixels)
        for x in (data, replace_coefficients(data, b""))
    )
    saved_bits = 26 / STEP**2 * (unfiltered_errors - filtered_errors).mean(2).sum()
    assert saved_bits > 8 * rdcodec.info(data)["sections"]["filter"]


@pytest.mark.parametrize("length", [4, 17 * 9])
def test_invalid_filter_length_is_rejected(photo, length):
    data = rdcodec.compress(photo, 70, tune="psnr")
    with pytest.raises(CorruptDataError, match=f"post-filter length {length}"):
        rdcodec.decompress(replace_coefficients(data, bytes(length)))
