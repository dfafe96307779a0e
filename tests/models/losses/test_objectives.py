"""The training objectives."""

import numpy as np
import pytest
import tensorflow as tf

from rdcodec.models.losses.objectives import Objective, compute_radogaga_loss
from rdcodec.models.network.architecture import Architecture, Level
from rdcodec.models.network.model import Network

LEVELS = (
    Level(4, 16, 3, (4, 4), 4, 2, 2, 4, 4, int8_context=True),
    *[Level(2, 12, 3, (9,), 4, 0, 0, 4, 4)] * 2,
    Level(2, 12, 0, (12,), 4, 0, 0, 4, 4),
)


@pytest.mark.parametrize("log_floor", [None, 1e-3])
def test_radogaga_in_one_linear_dimension(log_floor):
    """For z = a x and x_hat = b z with unit variance, the optimum has a closed form."""
    lambda1, lambda2, noise_variance = 4.0, 3.0, 1 / 12
    b, product = np.meshgrid(np.linspace(1, 2, 1001), np.linspace(0.6, 1.1, 1001))
    terms = np.log(product / b), (product - 1) ** 2, b**2 * noise_variance
    best = np.argmin(compute_radogaga_loss(*terms, lambda1, lambda2, log_floor))
    expected_product = 1 if log_floor else (1 + np.sqrt(1 - 2 / lambda1)) / 2
    assert product.flat[best] == pytest.approx(expected_product, abs=1e-3)
    assert b.flat[best] ** 2 == pytest.approx(1 / (2 * lambda2 * noise_variance), abs=5e-3)


@pytest.mark.parametrize("distortion", ["mse", "ssim", "perceptual"])
@pytest.mark.parametrize("phase", ["radogaga", "radogaga-log", "rounded"])
def test_every_weight_gets_a_finite_gradient(photo, distortion, phase):
    network = Network(Architecture(LEVELS, noise_channels=4, texture_channels=1))
    # A black crop has zero variance everywhere, where square roots have no derivative.
    pixels = tf.constant([photo[:64, :64], np.zeros((64, 64, 3))], tf.float32)
    objective = Objective(network, distortion)
    with tf.GradientTape() as tape:
        losses = objective(phase, pixels, tf.constant([30.0, 5.0]), tf.constant([0, 0]))
    gradients = tape.gradient(losses, network.weights.variables)
    assert all(np.isfinite(gradient).all() for gradient in gradients.values())
    for name in ("analysis.0.down", "context.3.0.neighbours1", "texture.bands", "texture.output"):
        assert np.any(gradients[f"{name}.kernel"]), name
