"""Densities of latent vectors. An energy is a negative log density, in nats."""

from typing import NamedTuple

import numpy as np
import tensorflow as tf
import tensorflow_compression as tfc

from rdcodec.models.embedding.autoencoder import Perceptron
from rdcodec.models.network.parameters import ParameterStore

MIN_VARIANCE = 1e-6
RELATIVE_RIDGE = 1e-5  # Added to each variance, so that the Cholesky factor exists in float32.
ESTIMATOR_HIDDEN_SIZE = 10


class FactorizedPrior:
    """The codec's entropy bottleneck: a learned density per latent, convolved with the noise."""

    def __init__(self, parameters: ParameterStore, latent_size: int) -> None:
        self.density = parameters.register_prior(
            "prior", lambda: tfc.NoisyDeepFactorized(batch_shape=(latent_size,))
        )

    def compute_energy(self, latents: tf.Tensor) -> tf.Tensor:
        """Return the energy of each row of `latents`."""
        return -tf.reduce_sum(self.density.log_prob(latents), 1)


class GaussianMixture(NamedTuple):
    """A mixture with full covariance matrices."""

    weights: tf.Tensor  # (components,)
    means: tf.Tensor  # (components, size)
    covariances: tf.Tensor  # (components, size, size)

    def compute_energy(self, points: tf.Tensor) -> tf.Tensor:
        """Return the energy of each row of `points`."""
        factors = tf.linalg.cholesky(self.covariances)
        identity = tf.eye(points.shape[1], batch_shape=factors.shape[:1], dtype=factors.dtype)
        whitening = tf.linalg.triangular_solve(factors, identity)
        whitened = tf.matmul(points - self.means[:, None], whitening, transpose_b=True)
        scales = np.sqrt(2 * np.pi) * tf.linalg.diag_part(factors)
        log_peaks = tf.math.log(self.weights) - tf.reduce_sum(tf.math.log(scales), 1)
        log_densities = log_peaks[:, None] - tf.reduce_sum(tf.square(whitened), 2) / 2
        return -tf.reduce_logsumexp(log_densities, 0)


class MixtureEstimator:
    """DAGMM's estimation network (Zong et al., 2018), which assigns points to components."""

    def __init__(
        self,
        parameters: ParameterStore,
        point_size: int,
        component_count: int,
        dropout_rate: float,
        inverse_temperature: float,
    ) -> None:
        self._dropout_rate, self._inverse_temperature = dropout_rate, inverse_temperature
        self._hidden_layer = Perceptron.create(
            parameters, "estimator.hidden", (point_size, ESTIMATOR_HIDDEN_SIZE)
        )
        self._output_layer = Perceptron.create(
            parameters, "estimator.choice", (ESTIMATOR_HIDDEN_SIZE, component_count)
        )

    def estimate_mixture(self, points: tf.Tensor, seed: tf.Tensor | None = None) -> GaussianMixture:
        """Return the mixture of `points` under soft assignments. A `seed` enables dropout."""
        hidden = tf.tanh(self._hidden_layer(tf.cast(points, tf.float32)))
        if seed is not None and self._dropout_rate:
            hidden = tf.nn.experimental.stateless_dropout(hidden, self._dropout_rate, seed)
        logits = tf.cast(self._inverse_temperature * self._output_layer(hidden), points.dtype)
        responsibilities = tf.transpose(tf.nn.softmax(logits)) + 1e-9
        point_weights = responsibilities / tf.reduce_sum(responsibilities, 1, keepdims=True)
        means = point_weights @ points
        offsets = points - means[:, None]
        covariances = tf.matmul(point_weights[..., None] * offsets, offsets, transpose_a=True)
        ridge = tf.linalg.diag(RELATIVE_RIDGE * tf.linalg.diag_part(covariances) + MIN_VARIANCE)
        return GaussianMixture(tf.reduce_mean(responsibilities, 1), means, covariances + ridge)
