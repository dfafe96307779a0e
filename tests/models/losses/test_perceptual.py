"""The perceptual distortion's terms against the metrics and closed forms."""

import numpy as np
import pytest
import tensorflow as tf

from rdcodec.benchmarks.metrics import feature_distances
from rdcodec.benchmarks.metrics.ssimulacra2 import compute_ssimulacra2
from rdcodec.models.losses import features
from rdcodec.models.losses.perceptual import compute_periodic_error
from rdcodec.models.losses.ssimulacra import compute_ssimulacra_loss

from samples import load_photograph


def to_batch(pixels):
    return tf.constant(pixels[None], tf.float32)


def add_gray_noise(pixels, deviation, seed=0):
    noise = np.random.default_rng(seed).normal(0, deviation, (*pixels.shape[:2], 1))
    return np.clip(np.rint(pixels + noise), 0, 255).astype(np.uint8)


@pytest.fixture(scope="module")
def feature_network():
    return features.FeatureNetwork("float32")


def test_dists_equals_the_metric(feature_network, photo):
    original, noisy = photo[:64, :96], add_gray_noise(photo[:64, :96], 8)
    actual = features.compute_dists(*(feature_network(to_batch(x)) for x in (original, noisy)))
    assert actual.numpy() == pytest.approx(feature_distances.compute_dists(original, [noisy]), 0.01)


def test_wasserstein_distortion_prefers_another_sample_of_a_texture_to_its_mean(feature_network):
    flat = np.full((64, 64, 3), 128, np.uint8)
    images = add_gray_noise(flat, 12, seed=0), add_gray_noise(flat, 12, seed=1), flat
    original, resampled, blurred = (feature_network(to_batch(image)) for image in images)
    identical, near, far = (
        features.compute_wasserstein_distortion(original, other).numpy()
        for other in (original, resampled, blurred)
    )
    assert identical == 0
    assert 0 < near < far / 2


def test_ssimulacra_loss_maps_to_the_metric():
    original = load_photograph("astronaut", 512, 512)
    noisy = add_gray_noise(original, 6)
    error = 0.95624 * compute_ssimulacra_loss(to_batch(original), to_batch(noisy)).numpy()[0]
    score = 100 - 10 * np.polyval([6.2485e-5, -0.020885, 2.32677, 0], error) ** 0.62763
    assert score == pytest.approx(compute_ssimulacra2(original, noisy), abs=2)


def test_periodic_error_counts_a_pattern_fully_and_noise_barely():
    zeros = np.zeros((128, 128, 3))
    stripes = zeros + 3 * np.array([1, 1, -1, -1] * 32)[:, None]
    noise = np.random.default_rng(0).normal(0, 3, zeros.shape)
    # Each error has a variance of 9, and both periods count it.
    errors = [compute_periodic_error(to_batch(zeros), to_batch(x)) for x in (stripes, noise)]
    assert np.ravel(errors) == pytest.approx([2 * 9, 2 * 9 / 64], rel=0.1)
