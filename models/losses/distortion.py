"""Differentiable MSE, SSIM and MS-SSIM.

Images are (batch, rows, columns, channels) in 0..255, and each function returns shape (batch,).
"""

import numpy as np
import tensorflow as tf

from rdcodec.metrics.ssim import (
    CONTRAST_CONSTANT,
    LUMINANCE_CONSTANT,
    SCALE_WEIGHTS,
    WINDOW_OVERLAP,
    build_blur_matrix,
)


def compute_mse(a: tf.Tensor, b: tf.Tensor) -> tf.Tensor:
    """Return the mean squared error."""
    return tf.reduce_mean(tf.square(a - b), (1, 2, 3))


def average_pool(x: tf.Tensor, size: int) -> tf.Tensor:
    """Return the means of non-overlapping `size` x `size` windows, which must tile the sides."""
    _, height, width, channels = x.shape
    windows = tf.reshape(x, (-1, height // size, size, width // size, size, channels))
    return tf.reduce_mean(windows, (2, 4))


def blur_planes(planes: tf.Tensor) -> tf.Tensor:
    """Apply the SSIM window to (batch, channels, rows, columns), as two matrix products.

    Depthwise convolutions are very slow on a CPU. Unlike the metric, this reflects the edges:
    otherwise the coarse scales would see only a crop's center, and borders would be neglected.
    """
    for _ in range(2):
        side, margins = planes.shape[-1], [(0, 0), (WINDOW_OVERLAP // 2,) * 2]
        reflection = np.pad(np.eye(side, dtype=np.float32), margins, "symmetric")
        planes = tf.einsum("ncyx,xv->ncvy", planes, reflection @ build_blur_matrix(side))
    return planes


def compute_local_statistics(
    a: tf.Tensor, b: tf.Tensor, contrast_constant: float
) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
    """Return the local means of a + b and of a - b, and SSIM's contrast-structure term.

    The arguments are (batch, channels, rows, columns), near zero. Working on the sum and the
    difference avoids subtracting two large, nearly equal numbers.
    """
    mean_sum, mean_error = blur_planes(a + b), blur_planes(a - b)
    sum_variance = blur_planes(tf.square(a + b)) - tf.square(mean_sum)
    error_variance = blur_planes(tf.square(a - b)) - tf.square(mean_error)
    structure = 1 - error_variance / ((sum_variance + error_variance) / 2 + contrast_constant)
    return mean_sum, mean_error, structure


def _compute_channel_ssim(a: tf.Tensor, b: tf.Tensor, with_luminance: bool) -> tf.Tensor:
    a, b = (tf.transpose(x - 128, (0, 3, 1, 2)) for x in (a, b))
    mean_sum, mean_error, score = compute_local_statistics(a, b, CONTRAST_CONSTANT)
    if with_luminance:
        brightness = (tf.square(mean_sum + 256) + tf.square(mean_error)) / 2
        score *= 1 - tf.square(mean_error) / (brightness + LUMINANCE_CONSTANT)
    return tf.reduce_mean(score, (2, 3))


def compute_ssim_loss(a: tf.Tensor, b: tf.Tensor) -> tf.Tensor:
    """Return 1 - SSIM."""
    return 1 - tf.reduce_mean(_compute_channel_ssim(a, b, with_luminance=True), 1)


def compute_ms_ssim_loss(a: tf.Tensor, b: tf.Tensor) -> tf.Tensor:
    """Return 1 - MS-SSIM. The sides must be multiples of 16."""
    score = 1.0
    for index, weight in enumerate(SCALE_WEIGHTS):
        if index:
            a, b = average_pool(a, 2), average_pool(b, 2)
        ssim = _compute_channel_ssim(a, b, with_luminance=index + 1 == len(SCALE_WEIGHTS))
        score *= tf.maximum(ssim, 1e-3) ** weight
    return 1 - tf.reduce_mean(score, 1)
