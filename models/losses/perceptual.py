"""The terms that the perceptual distortion adds to MSE and MS-SSIM."""

import tensorflow as tf

from rdcodec.common.quality import REFERENCE_STEP, get_distortion_weights
from rdcodec.models.losses.distortion import average_pool
from rdcodec.models.losses.features import (
    FeatureNetwork,
    compute_dists,
    compute_wasserstein_distortion,
)
from rdcodec.models.losses.ssimulacra import compute_ssimulacra_loss

# Bits per pixel for a unit of each term, at REFERENCE_STEP.
TERM_WEIGHTS = {"ssimulacra": 0.02, "wasserstein": 1.0, "dists": 1.0}
# These terms grow more slowly with the step than MSE does, so their weights fall more slowly.
WEIGHT_EXPONENT = 1.7
DISTS_TRAINING_CONSTANT = 1e-4
PERIODIC_ERROR_WEIGHT = 16.0  # Relative to MSE.
PERIODS, PERIODS_PER_WINDOW = (4, 8), 8


def compute_periodic_error(original: tf.Tensor, decoded: tf.Tensor) -> tf.Tensor:
    """Return the mean square of the part of the error that repeats with each of PERIODS, summed.

    A constant in a subband is a free periodic pattern, which feature statistics accept as texture.
    Such a pattern counts fully here; white noise counts 1 / PERIODS_PER_WINDOW ** 2.
    """
    terms = []
    for period in PERIODS:
        phases = average_pool(tf.nn.space_to_depth(decoded - original, period), PERIODS_PER_WINDOW)
        phases = tf.reshape(phases, (original.shape[0], -1, period**2, original.shape[-1]))
        terms.append(tf.reduce_mean(tf.math.reduce_variance(phases, 2), (1, 2)))
    return tf.add_n(terms)


class PerceptualLoss:
    """Unless `accelerated`, the feature network sees only the central quarter of each crop."""

    def __init__(self, precision: str, accelerated: bool) -> None:
        self.feature_network, self._accelerated = FeatureNetwork(precision), accelerated

    def _crop_center(self, pixels: tf.Tensor) -> tf.Tensor:
        # The largest margins that leave a multiple of 64 pixels, and at least half the side.
        top, left = (0 if self._accelerated else side // 128 * 32 for side in pixels.shape[1:3])
        return pixels[:, top : pixels.shape[1] - top, left : pixels.shape[2] - left]

    def compute_terms(self, original: tf.Tensor, decoded: tf.Tensor) -> dict[str, tf.Tensor]:
        """Return the (batch,) value of each of TERM_WEIGHTS, for pixels in 0..255."""
        expected, actual = (self.feature_network(self._crop_center(x)) for x in (original, decoded))
        return {
            "ssimulacra": compute_ssimulacra_loss(original, decoded),
            "wasserstein": compute_wasserstein_distortion(expected, actual),
            "dists": compute_dists(expected, actual, DISTS_TRAINING_CONSTANT),
        }

    def __call__(
        self, original: tf.Tensor, decoded: tf.Tensor, quantization_steps: tf.Tensor
    ) -> tf.Tensor:
        """Return the weighted sum for each image, in bits per pixel."""
        terms = self.compute_terms(original, decoded)
        total = tf.add_n([TERM_WEIGHTS[name] * value for name, value in terms.items()])
        mse_weight, _ = get_distortion_weights(quantization_steps, "perceptual")
        periodic = PERIODIC_ERROR_WEIGHT * mse_weight * compute_periodic_error(original, decoded)
        return (REFERENCE_STEP / quantization_steps) ** WEIGHT_EXPONENT * total + periodic
