"""The MS-SSIM term that latent optimization minimizes, and its gradient."""

import numpy as np

from rdcodec.common.arrays import Floats
from rdcodec.metrics.ssim import (
    CONTRAST_CONSTANT,
    SCALE_WEIGHTS,
    blur_planes,
    downsample_planes,
    pad_for_window,
)


def _blur_padded(planes: Floats) -> Floats:
    """With symmetric padding, this linear map is its own transpose."""
    return blur_planes(pad_for_window(planes))


class MsSsimLoss:
    """1 - MS-SSIM to first order in its scales' terms, without luminance, summed over pixels.

    `target` is (channels, rows, columns) in 8-bit code values minus 128, with sides divisible by
    16. `pixel_weights` is (rows, columns).
    """

    def __init__(self, target: Floats, pixel_weights: Floats) -> None:
        self._scales = []
        weights = pixel_weights[None] / np.float32(len(target))
        for index, scale_weight in enumerate(SCALE_WEIGHTS):
            if index:
                target, weights = downsample_planes(target), 4 * downsample_planes(weights)
            mean = _blur_padded(target)
            contrast = _blur_padded(target**2) - mean**2 + np.float32(CONTRAST_CONSTANT)
            self._scales.append((target, mean, contrast, np.float32(scale_weight) * weights))

    def __call__(self, planes: Floats) -> tuple[float, Floats]:
        """Return the loss of `planes`, which is shaped like the target, and its gradient."""
        loss, gradients = 0.0, list[Floats]()
        for target, target_mean, contrast, weights in self._scales:
            planes = downsample_planes(planes) if gradients else planes
            error, mean = planes - target, _blur_padded(planes)
            error_mean = mean - target_mean
            denominator = contrast + _blur_padded(planes**2) - mean**2
            ratio = (_blur_padded(error**2) - error_mean**2) / denominator
            loss += float(np.sum(weights * ratio, dtype=float))
            numerator_gradient = 2 * weights / denominator
            denominator_gradient = numerator_gradient * ratio
            gradients.append(
                error * _blur_padded(numerator_gradient)
                - planes * _blur_padded(denominator_gradient)
                - _blur_padded(numerator_gradient * error_mean - denominator_gradient * mean)
            )
        gradient = gradients.pop()
        while gradients:
            gradient = gradients.pop() + (gradient / 4).repeat(2, 1).repeat(2, 2)
        return loss, gradient
