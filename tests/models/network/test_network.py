"""The network's layers, its initial transform and its resizing."""

from dataclasses import replace

import numpy as np
import pytest
import tensorflow as tf
import tensorflow_compression as tfc
from scipy.stats import logistic

from rdcodec.models.network.architecture import TEXTURE_LEVEL, Architecture, Level
from rdcodec.models.network.layers import Conv, Gdn
from rdcodec.models.network.model import Network, compute_logistic_bits
from rdcodec.models.network.parameters import ParameterStore
from rdcodec.models.ops.tensorflow_ops import TensorFlowOps

from samples import compute_psnr

STEPS = tf.constant([30.0])
COMPLETE_LEVELS = (
    Level(4, 48, 3, (45,), 8, 0, 0, 8, 8),
    *[Level(2, 12, 3, (9,), 8, 0, 0, 8, 8)] * 2,
    Level(2, 12, 0, (12,), 8, 0, 0, 8, 8),
)


@pytest.fixture
def pixels(photo):
    return photo[None, :64, :128].astype(np.float32)


def test_a_complete_untrained_pyramid_is_invertible_up_to_the_edges(pixels):
    network = Network(Architecture(COMPLETE_LEVELS))
    assert compute_psnr(network.synthesize(network.analyze(pixels, STEPS), STEPS), pixels) > 55


def test_gdn_equals_that_of_tensorflow_compression():
    layer, x = Gdn(ParameterStore(0), "gdn", 5), tf.random.stateless_normal((1, 3, 3, 5), (0, 0))
    layer.gamma_root.assign(tf.random.stateless_normal((5, 5), (0, 1)))
    reference = tfc.GDN(beta_parameter=layer.beta, gamma_parameter=layer.gamma)
    assert np.allclose(layer(TensorFlowOps(), x), reference(x), atol=1e-6)


def test_logistic_bits_match_scipy_far_into_the_tail():
    values, scales = np.array([0, 0, 1, -3, 20, 900.0]), np.array([0.04, 90, 0.3, 2, 0.1, 50])
    lower, upper = (logistic.sf(abs(values) + offset, scale=scales) for offset in (-0.5, 0.5))
    expected = -np.log2(lower - upper)
    assert np.allclose(compute_logistic_bits(values, np.log(scales)), expected, rtol=1e-6)


@pytest.mark.parametrize("channels", [2, 5])
def test_resizing_keeps_the_leading_channels_of_each_group(channels):
    stores = ParameterStore(0), ParameterStore(1)
    source, resized = (
        Conv(store, "layer", 2 * count, 2 * count, channel_group_counts=(2, 2))
        for store, count in zip(stores, (3, channels), strict=True)
    )
    stores[1].resize_from(stores[0].get_values())
    shared = min(3, channels)
    expected = source.kernel.numpy().reshape(2, 3, 2, 3)[:, :shared, :, :shared]
    actual = resized.kernel.numpy().reshape(2, channels, 2, channels)
    assert np.array_equal(actual[:, :shared, :, :shared], expected)
    assert np.all(np.abs(actual[:, shared:, :, :shared]) < 0.02)


def test_texture_latents_start_as_a_measure_of_uncoded_noise():
    levels = list(COMPLETE_LEVELS)
    levels[TEXTURE_LEVEL] = replace(levels[TEXTURE_LEVEL], trunk_channels=13, groups=(9, 1))
    network = Network(Architecture(tuple(levels), noise_channels=4, texture_channels=1))
    noise = np.random.default_rng(0).standard_normal((1, 64, 64, 3), np.float32)
    means = [
        np.mean(network.analyze(128 + deviation * noise, STEPS)[TEXTURE_LEVEL][..., -1])
        for deviation in (0, 2, 8)
    ]
    assert np.round(means[0]) == 0
    assert np.all(np.diff(means) > 1)


def test_partial_slices_merge_to_the_coarse_levels(pixels):
    network = Network(Architecture(COMPLETE_LEVELS))
    latents = network.analyze(pixels, STEPS)
    slices = list(network.context.to_slices(network.ops, latents))
    shapes = [(part.shape[3], 64 // part.shape[1]) for part in slices]
    assert shapes == network.architecture.slice_shapes[1:]
    merged = network.context.from_slices(network.ops, slices[:8])
    assert all(np.array_equal(a, b) for a, b in zip(merged, latents[2:], strict=True))
