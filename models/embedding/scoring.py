"""The density that one checkpoint of an anomaly detector assigns to rows."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import tensorflow as tf

from rdcodec.common.arrays import Doubles
from rdcodec.models.embedding.autoencoder import Autoencoder, compute_squared_error
from rdcodec.models.embedding.priors import MIN_VARIANCE, GaussianMixture, MixtureEstimator

ERROR_FEATURE_COUNT = 2
NORM_OFFSET = 1e-3  # In the denominators of the error features.


def _compute_norm(rows: tf.Tensor) -> tf.Tensor:
    return tf.sqrt(tf.reduce_sum(tf.square(rows), 1) + 1e-12)  # The gradient at 0 is finite.


def append_error_features(latents: tf.Tensor, rows: tf.Tensor, decoded: tf.Tensor) -> tf.Tensor:
    """Return `latents` with DAGMM's two columns: relative distance, and (1 - cosine) / 2."""
    norm = _compute_norm(rows)
    distance = _compute_norm(rows - decoded) / (norm + NORM_OFFSET)
    cosine = tf.reduce_sum(rows * decoded, 1) / (norm * _compute_norm(decoded) + NORM_OFFSET)
    return tf.concat([latents, distance[:, None], (1 - cosine[:, None]) / 2], 1)


def _embed_rows(
    autoencoder: Autoencoder, rows: Doubles, use_error_features: bool
) -> tuple[tf.Tensor, tf.Tensor]:
    """Return the mixture's input and the squared reconstruction error of each row."""
    latents = autoencoder.encode(rows)
    decoded = autoencoder.decode(latents)
    points = append_error_features(latents, rows, decoded) if use_error_features else latents
    return points, compute_squared_error(rows, decoded)


@dataclass(frozen=True)
class DensityModel:
    """Frozen float64 weights, so that a row's score does not depend on its batch."""

    autoencoder: Autoencoder
    mixture: GaussianMixture
    mean_squared_error: float | None  # Of the training rows; None without error features.

    @classmethod
    def fit(
        cls,
        autoencoder: Autoencoder,
        estimator: MixtureEstimator,
        rows: Doubles,
        use_error_features: bool,
    ) -> Self:
        """Freeze the current weights, and fit the mixture and the error's mean to `rows`."""
        autoencoder = autoencoder.freeze_weights()
        points, errors = _embed_rows(autoencoder, rows, use_error_features)
        mixture = GaussianMixture(*map(np.array, estimator.estimate_mixture(points)))
        mean_error = float(np.mean(errors)) + MIN_VARIANCE
        return cls(autoencoder, mixture, mean_error if use_error_features else None)

    def compute_mixture_score(self, rows: Doubles) -> Doubles:
        """Return the log density of each row under the mixture alone: the papers' score."""
        points, _ = _embed_rows(self.autoencoder, rows, self.mean_squared_error is not None)
        return -self.mixture.compute_energy(points).numpy()

    def compute_score(self, rows: Doubles) -> Doubles:
        """Return the mixture's log density plus, with error features, that of the squared error.

        The error's distribution is exponential. The mixture alone gives a high density to a large
        error if some training rows share it.
        """
        mean_error = self.mean_squared_error
        points, errors = _embed_rows(self.autoencoder, rows, mean_error is not None)
        energies = self.mixture.compute_energy(points).numpy()
        if mean_error is not None:
            energies = energies + errors.numpy() / mean_error + np.log(mean_error)
        return -energies
