"""SSIM (Wang et al., 2004) and MS-SSIM (Wang et al., 2003): window, constants and scores."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rdcodec.common.arrays import Doubles, Floats
from rdcodec.common.sample_range import FULL_16_BIT_RANGE, SampleRange

WINDOW = np.exp(-((np.arange(11) - 5) ** 2) / (2 * 1.5**2))
WINDOW /= WINDOW.sum()
WINDOW_OVERLAP = len(WINDOW) - 1
LUMINANCE_CONSTANT, CONTRAST_CONSTANT = (0.01 * 255) ** 2, (0.03 * 255) ** 2
SCALE_WEIGHTS = (0.0448, 0.2856, 0.3001, 0.2363, 0.1333)
STRIP_HEIGHT = 32  # A strip's intermediate arrays fit in the cache.
SEGMENT_LENGTH = 16  # Outputs of one matrix product: too few for BLAS to start its threads.


def build_blur_matrix(output_count: int, window: Doubles = WINDOW) -> Floats:
    """Return the (output_count + WINDOW_OVERLAP, output_count) matrix that applies `window`."""
    shape = output_count + WINDOW_OVERLAP, output_count
    diagonals = [np.eye(*shape, -index) * tap for index, tap in enumerate(window)]
    return np.sum(diagonals, 0).astype(np.float32)


_BLUR_MATRIX = build_blur_matrix(SEGMENT_LENGTH)


def _iter_segments(length: int, blur_matrix: Floats) -> Iterator[tuple[slice, slice, Floats]]:
    """Yield the input range, output range and blur matrix of each segment of an axis."""
    for start in range(0, length - WINDOW_OVERLAP, SEGMENT_LENGTH):
        count = min(SEGMENT_LENGTH, length - WINDOW_OVERLAP - start)
        matrix = blur_matrix[: count + WINDOW_OVERLAP, :count]
        yield slice(start, start + count + WINDOW_OVERLAP), slice(start, start + count), matrix


def blur_planes(planes: NDArray[Any], blur_matrix: Floats = _BLUR_MATRIX) -> NDArray[Any]:
    """Convolve the last two axes with WINDOW, without padding: each loses WINDOW_OVERLAP.

    For another window of that length, pass `build_blur_matrix(SEGMENT_LENGTH, window)`.
    """
    *leading, height, width = planes.shape
    vertical = np.empty((*leading, height - WINDOW_OVERLAP, width), planes.dtype)
    for inputs, outputs, matrix in _iter_segments(height, blur_matrix):
        np.matmul(matrix.T, planes[..., inputs, :], out=vertical[..., outputs, :])
    rows = vertical.reshape(len(vertical), -1, width)
    blurred = np.empty((*rows.shape[:2], width - WINDOW_OVERLAP), planes.dtype)
    for inputs, outputs, matrix in _iter_segments(width, blur_matrix):
        np.matmul(rows[..., inputs], matrix, out=blurred[..., outputs])
    return blurred.reshape(*leading, height - WINDOW_OVERLAP, -1)


def pad_for_window(planes: NDArray[Any]) -> NDArray[Any]:
    """Pad (channels, rows, columns) symmetrically, so that `blur_planes` restores the shape."""
    return np.pad(planes, [(0, 0), *[(WINDOW_OVERLAP // 2,) * 2] * 2], "symmetric")


def downsample_planes(planes: NDArray[Any]) -> NDArray[Any]:
    """Return the 2x2 means of (channels, rows, columns) with even sides, as floats."""
    rows = np.add(planes[:, ::2], planes[:, 1::2], dtype=np.result_type(planes, np.float32))
    return (rows[..., ::2] + rows[..., 1::2]) / 4


def iter_code_values(
    image: NDArray[Any], sample_range: SampleRange, overlap: int = 0
) -> Iterator[Floats]:
    """Yield (channels, rows, columns) in 8-bit code values, for strips that share `overlap` rows.

    `image` is (rows, columns, channels): uint16 with `sample_range`, or else in code values.
    """
    for top in range(0, len(image) - overlap, STRIP_HEIGHT):
        strip = image[top : top + STRIP_HEIGHT + overlap]
        planes = strip.transpose(2, 0, 1).astype(np.float32, order="C")
        if image.dtype == np.uint16:
            planes -= sample_range.low
            planes /= sample_range.scale
        yield planes


def _iter_clipped_strips(
    image: NDArray[Any], sample_range: SampleRange, overlap: int
) -> Iterator[Floats]:
    # Far outside the sample range, float32 variances would lose all precision.
    for planes in iter_code_values(image, sample_range, overlap):
        yield planes.clip(-255, 510, out=planes) if image.dtype == np.uint16 else planes


def _compute_mean_terms(a: NDArray[Any], b: NDArray[Any], sample_range: SampleRange) -> Doubles:
    """Return (2, channels): the mean SSIM, and the mean of its contrast-structure factor."""
    height, width, channel_count = a.shape
    sums = np.zeros((2, channel_count))
    strips = (_iter_clipped_strips(image, sample_range, WINDOW_OVERLAP) for image in (a, b))
    for x, y in zip(*strips, strict=True):
        # The sum and the difference give the same terms with four blurs instead of five.
        maps = np.empty((4, *x.shape), np.float32)
        maps[0], maps[1] = x + y - 256, x - y
        np.square(maps[:2], out=maps[2:])
        sum_mean, error_mean, sum_power, error_power = blur_planes(maps)
        bias = error_mean**2
        variance = error_power - bias
        contrast = 1 - 2 * variance / (sum_power - sum_mean**2 + variance + 2 * CONTRAST_CONSTANT)
        luminance = 1 - 2 * bias / ((sum_mean + 256) ** 2 + bias + 2 * LUMINANCE_CONSTANT)
        sums += [(luminance * contrast).sum((1, 2)), contrast.sum((1, 2))]
    return sums / ((height - WINDOW_OVERLAP) * (width - WINDOW_OVERLAP))


def _downsample_image(image: NDArray[Any], sample_range: SampleRange) -> Floats:
    strips = [
        downsample_planes(np.pad(x, [(0, 0), (0, x.shape[1] % 2), (0, x.shape[2] % 2)], "edge"))
        for x in _iter_clipped_strips(image, sample_range, 0)
    ]
    return np.concatenate(strips, 1).transpose(1, 2, 0)


def compute_ssim_scores(
    a: NDArray[Any], b: NDArray[Any], sample_range: SampleRange = FULL_16_BIT_RANGE
) -> tuple[float | None, float | None]:
    """Return the SSIM and MS-SSIM of two images as `iter_code_values` takes them.

    A score is None if a side is too short for it: under 11 pixels for SSIM, 161 for MS-SSIM.
    """
    if min(a.shape[:2]) <= WINDOW_OVERLAP:
        return None, None
    scales = [_compute_mean_terms(a, b, sample_range)]
    ssim = float(scales[0][0].mean())
    if min(a.shape[:2]) <= WINDOW_OVERLAP << len(SCALE_WEIGHTS) - 1:
        return ssim, None
    for _ in SCALE_WEIGHTS[1:]:
        a, b = _downsample_image(a, sample_range), _downsample_image(b, sample_range)
        scales.append(_compute_mean_terms(a, b, sample_range))
    factors = np.maximum([*(scale[1] for scale in scales[:-1]), scales[-1][0]], 0)
    return ssim, float(np.prod(factors.T**SCALE_WEIGHTS, 1).mean())
