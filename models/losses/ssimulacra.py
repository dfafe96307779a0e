"""A differentiable form of SSIMULACRA 2."""

import numpy as np
import tensorflow as tf

from rdcodec.metrics.ssimulacra_constants import (
    ERROR_WEIGHTS,
    OPSIN_BIAS,
    OPSIN_MATRIX,
    STRUCTURE_CONSTANT,
)
from rdcodec.models.losses.distortion import average_pool, compute_local_statistics

SCALE_COUNT = 5  # At the metric's sixth scale, a training crop is smaller than the window.
NORM_GAIN = 100.0  # Keeps fourth powers of small errors above the guard against a zero root.


def _to_linear(pixels: tf.Tensor) -> tf.Tensor:
    x = pixels / 255
    return tf.where(x <= 0.04045, x / 12.92, ((tf.maximum(x, 0.04) + 0.055) / 1.055) ** 2.4)


def _to_xyb_planes(linear: tf.Tensor) -> tf.Tensor:
    """The planes are centered near zero: no error map depends on a constant offset."""
    channels = tf.unstack(linear, axis=-1)
    long, medium, short = (
        tf.maximum(sum(x * gain for x, gain in zip(channels, row, strict=True)) + OPSIN_BIAS, 1e-4)
        ** (1 / 3)
        for row in OPSIN_MATRIX.tolist()
    )
    luma = (long + medium) / 2
    return tf.stack([7 * (long - medium), luma - 0.55, short - luma], 1)


def compute_ssimulacra_loss(original: tf.Tensor, decoded: tf.Tensor) -> tf.Tensor:
    """Return each image's weighted error sum, which the metric then maps to its score.

    Images are (batch, rows, columns, 3) in 0..255. A sum of 4.1 is a score of about 60.
    """
    images, terms = [_to_linear(original), _to_linear(decoded)], []
    for scale in range(SCALE_COUNT):
        if scale:
            images = [average_pool(x, 2) for x in images]
        a, b = map(_to_xyb_planes, images)
        mean_sum, mean_error, structure = compute_local_statistics(a, b, STRUCTURE_CONSTANT)
        edges_a, edges_b = a - (mean_sum + mean_error) / 2, b - (mean_sum - mean_error) / 2
        edge_gain = (1 + tf.abs(edges_b)) / (1 + tf.abs(edges_a)) - 1
        ssim_error = 1 - (1 - tf.square(mean_error)) * structure
        errors = tf.nn.relu(tf.stack([ssim_error, edge_gain, -edge_gain], 2))
        fourth_powers = tf.reduce_mean(tf.square(tf.square(NORM_GAIN * errors)), (3, 4))
        norms = [tf.reduce_mean(errors, (3, 4)), (fourth_powers + 1e-12) ** 0.25 / NORM_GAIN]
        weights = ERROR_WEIGHTS[:, scale].astype(np.float32)
        terms.append(tf.reduce_sum(tf.stack(norms, 2) * weights, (1, 2, 3)))
    return tf.add_n(terms)
