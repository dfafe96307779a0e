"""Least-squares fitting of the post-filter, and the filter's gradient.

The network suits the average image; the filter adapts its output to one image's sharpness, noise
and color edges. Planes and `sample_step` are as in `coding.post_filter`.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rdcodec.bitstream.chunks import get_chunk_size
from rdcodec.coding.post_filter import (
    COEFFICIENT_SCALE,
    FILTER_TAPS,
    STRIP_HEIGHT,
    compute_features,
    parse_coefficients,
)
from rdcodec.common.arrays import Doubles, Floats

FAST_TAP_COUNT, FAST_PIXEL_COUNT = 6, 50_000  # The size of a fit without `use_all_taps`.
SAMPLED_STRIP_HEIGHT = 4
RIDGE_WEIGHT = 1e-3  # In bits per squared coefficient. Makes the Gram matrix positive definite.


@dataclass(frozen=True)
class FilterTarget:
    """The samples that a filter's output should approximate."""

    samples: NDArray[Any]  # (rows, columns, channels)
    distortion_weight: float  # In bits per squared sample value of error, for one sample.
    gains: Floats | None = None  # (rows, columns): a factor on each pixel's error.


def get_filter_size(channel_count: int, tap_count: Any = FAST_TAP_COUNT) -> Any:
    """Return the bytes that a filter adds to a file, for one or an array of tap counts."""
    return get_chunk_size(1) + channel_count**2 * tap_count


def _build_normal_equations(
    planes: Floats, target: FilterTarget, sample_step: float, use_all_taps: bool
) -> tuple[Doubles, Doubles]:
    """Return the Gram matrix G and cross-correlation c. Coefficients w save 2 w'c - w'Gw bits."""
    channel_count, height, width = planes.shape
    tap_count = len(FILTER_TAPS) if use_all_taps else FAST_TAP_COUNT
    # An odd spacing samples every phase of the network's blocks.
    spacing = 1 if use_all_taps else height * width // FAST_PIXEL_COUNT | 1
    strip_height = SAMPLED_STRIP_HEIGHT if spacing > 1 else STRIP_HEIGHT
    size, row_count = tap_count * channel_count, 0
    gram, correlation = np.zeros((size, size)), np.zeros((size, channel_count))
    for top in range(0, height, strip_height * spacing):
        rows = slice(top, min(top + strip_height, height))
        features = compute_features(planes, rows, tap_count, sample_step)
        errors = target.samples[rows] - planes[:, rows].transpose(1, 2, 0)
        if target.gains is not None:
            features *= target.gains[rows, None]
            errors *= target.gains[rows, :, None]
        gram += (features @ features.swapaxes(1, 2)).sum(0, float)
        correlation += (features @ errors).sum(0, float)
        row_count += len(errors)
    weight = target.distortion_weight * height / row_count
    gram *= weight * COEFFICIENT_SCALE**2
    # The relative term covers the rounding error of the float32 sums.
    gram += np.diag(RIDGE_WEIGHT + 1e-5 * gram.diagonal())
    return gram, correlation * weight * COEFFICIENT_SCALE


def fit_post_filter(
    planes: Floats, target: FilterTarget, sample_step: float, use_all_taps: bool
) -> bytes:
    """Return the coefficients with the lowest rate-distortion cost, which may be none."""
    channel_count = len(planes)
    gram, correlation = _build_normal_equations(planes, target, sample_step, use_all_taps)
    cholesky = np.linalg.cholesky(gram)
    whitened = np.linalg.solve(cholesky, correlation)  # A row's square is its feature's saving.
    savings = np.square(whitened).reshape(-1, channel_count**2).sum(1).cumsum()
    bit_costs = 8 * get_filter_size(channel_count, np.arange(1, len(savings) + 1))
    best = int(np.argmax(savings - bit_costs))
    coefficients = np.zeros(((best + 1) * channel_count, channel_count), np.int8)
    # The features are correlated, so each coefficient compensates for the rounding of later ones.
    for row in reversed(range(len(coefficients))):
        coefficients[row] = np.rint(whitened[row] / cholesky[row, row]).clip(-128, 127)
        whitened[: row + 1] -= cholesky[row, : row + 1, None] * coefficients[row]
    rounding_loss = np.square(whitened[: len(coefficients)]).sum()
    return coefficients.tobytes() if savings[best] - rounding_loss > bit_costs[best] else b""


def backpropagate_filter(
    planes: Floats, coefficients: bytes, sample_step: float, output_gradient: Floats
) -> Floats:
    """Return the gradient with respect to the input `planes`. It is approximate at the edges."""
    channel_count, height, width = planes.shape
    weights = parse_coefficients(coefficients, channel_count)
    inputs, outputs = (np.ascontiguousarray(x.swapaxes(0, 1)) for x in (planes, output_gradient))
    gradient = outputs.copy()
    for top in range(0, height, STRIP_HEIGHT):
        for matrix, (row_offset, column_offset, limit) in zip(weights, FILTER_TAPS, strict=False):
            bottom = min(top + STRIP_HEIGHT, height - row_offset)
            left, right = max(0, -column_offset), width - max(0, column_offset)
            center = np.s_[top:bottom, :, left:right]
            rows = slice(top + row_offset, bottom + row_offset)
            neighbor = np.s_[rows, :, left + column_offset : right + column_offset]
            term = matrix @ (outputs[neighbor] - outputs[center])
            if limit:
                term *= np.abs(inputs[neighbor] - inputs[center]) < limit * sample_step
            gradient[center] += term
            gradient[neighbor] -= term
    return gradient.swapaxes(0, 1)
