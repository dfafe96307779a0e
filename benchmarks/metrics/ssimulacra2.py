"""SSIMULACRA 2.1 (Sneyers, 2023): three error maps of XYB planes at six scales."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rdcodec.common.arrays import Doubles, Floats, Samples
from rdcodec.metrics import ssim
from rdcodec.metrics.ssimulacra_constants import (
    ERROR_WEIGHTS,
    OPSIN_BIAS,
    OPSIN_MATRIX,
    STRUCTURE_CONSTANT,
)

MIN_SIZE = 8
LUMA_OFFSET = 0.01 - OPSIN_BIAS ** (1 / 3)
# The impulse response, from the center out, of JPEG XL's recursive Gaussian with sigma 1.5.
BLUR_TAPS = (0.264621105, 0.212928592, 0.109335373, 0.036011115, 0.009414368, 0.0)
BLUR_RADIUS = len(BLUR_TAPS) - 1
# The score is 100 - 10 * polynomial(ERROR_SCALE * weighted error) ** SCORE_EXPONENT.
ERROR_SCALE, SCORE_EXPONENT = 0.9562382616834844, 0.6276336467831387
SCORE_POLYNOMIAL = (6.248496625763138e-05, -0.020884521182843837, 2.326765642916932, 0.0)
STRIP_HEIGHT = 64

_BLUR_MATRIX = ssim.build_blur_matrix(ssim.SEGMENT_LENGTH, np.r_[BLUR_TAPS[:0:-1], BLUR_TAPS])
_CODES = np.arange(256) / 255
_SRGB_TO_LINEAR = np.where(
    _CODES <= 0.04045, _CODES / 12.92, ((_CODES + 0.055) / 1.055) ** 2.4
).astype(np.float32)

# (3, rows, columns): uint8 sRGB at the first scale, to save memory, and linear floats after it.
Planes = NDArray[Any]


def _to_linear(planes: Planes) -> Floats:
    return _SRGB_TO_LINEAR.take(planes) if planes.dtype == np.uint8 else planes


def _downsample(planes: Planes) -> Floats:
    strips = (planes[:, top : top + STRIP_HEIGHT] for top in range(0, len(planes[0]), STRIP_HEIGHT))
    padded = (np.pad(x, [(0, 0), (0, len(x[0]) % 2), (0, x.shape[2] % 2)], "edge") for x in strips)
    return np.concatenate([ssim.downsample_planes(_to_linear(strip)) for strip in padded], 1)


def _iter_xyb_strips(planes: Planes) -> Iterator[Floats]:
    """Yield strips of the scaled XYB planes, with BLUR_RADIUS of context or of zeros around."""
    height = planes.shape[1]
    for top in range(-BLUR_RADIUS, height - BLUR_RADIUS, STRIP_HEIGHT):
        bottom = min(top + STRIP_HEIGHT + BLUR_RADIUS, height) + BLUR_RADIUS
        linear = _to_linear(planes[:, max(top, 0) : bottom])
        mixed = np.einsum("ij,jrc->irc", OPSIN_MATRIX.astype(np.float32), linear) + OPSIN_BIAS
        long, medium, short = np.exp(np.log(mixed) / 3)  # Vectorized, unlike np.cbrt.
        luma = (long + medium) / 2
        xyb = [7 * (long - medium) + 0.42, luma + LUMA_OFFSET, short - luma + 0.55]
        rows = max(-top, 0), max(bottom - height, 0)
        yield np.pad(xyb, [(0, 0), rows, (BLUR_RADIUS, BLUR_RADIUS)])


def _compute_error_norms(reference: Planes, distorted: Planes) -> Doubles:
    """Return (channel, 1-norm and 4-norm, map) of the SSIM error, added edges and lost edges."""
    sums = np.zeros((3, 2, 3))
    interior = slice(None), *[slice(BLUR_RADIUS, -BLUR_RADIUS)] * 2
    for x, y in zip(_iter_xyb_strips(reference), _iter_xyb_strips(distorted), strict=True):
        maps = np.stack([x, y, np.square(x - y), x * x + y * y])
        x_mean, y_mean, error_power, total_power = ssim.blur_planes(maps, _BLUR_MATRIX)
        bias = np.square(x_mean - y_mean)
        variance = total_power - x_mean * x_mean - y_mean * y_mean
        ssim_error = bias + (1 - bias) * (error_power - bias) / (variance + STRUCTURE_CONSTANT)
        x_edges, y_edges = np.abs(x[interior] - x_mean), np.abs(y[interior] - y_mean)
        edge_gain = (y_edges - x_edges) / (1 + x_edges)
        for index, signed in enumerate((ssim_error, edge_gain, -edge_gain)):
            error = np.maximum(signed, 0).reshape(3, -1)
            sums[:, 0, index] += error.sum(1)
            np.square(error, out=error)
            sums[:, 1, index] += np.einsum("cp,cp->c", error, error)
    return (sums / reference[0].size) ** np.array([[1], [1 / 4]])


def compute_ssimulacra2(reference: Samples, distorted: Samples) -> float:
    """Return the score of two uint8 sRGB images (rows, columns, 3): 100 if equal, lower is worse.

    The result is NaN if a side is under MIN_SIZE pixels.
    """
    if min(reference.shape[:2]) < MIN_SIZE:
        return np.nan
    x, y = reference.transpose(2, 0, 1), distorted.transpose(2, 0, 1)
    scales = [_compute_error_norms(x, y)]
    while len(scales) < ERROR_WEIGHTS.shape[1] and min(x.shape[1:]) >= MIN_SIZE:
        x, y = _downsample(x), _downsample(y)
        scales.append(_compute_error_norms(x, y))
    # With fewer than six scales, the authors' code also takes the first weights in flat order.
    norms = np.stack(scales, 1).ravel()
    error = np.polyval(SCORE_POLYNOMIAL, ERROR_SCALE * norms @ ERROR_WEIGHTS.ravel()[: len(norms)])
    return float(100 - 10 * error**SCORE_EXPONENT)
