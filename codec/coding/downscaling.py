"""Downscaling by an integer factor with a box filter."""

import numpy as np

from rdcodec.common.arrays import Floats, Samples
from rdcodec.common.tiling import divide_up

STRIP_HEIGHT = 64  # A multiple of every factor. Bounds the size of the float32 copies.


def sum_boxes(values: Samples | Floats, factor: int) -> Floats:
    """Sum (rows, columns, channels) over boxes. Those at the right and bottom may be partial."""
    for _ in range(2):
        sums = values[::factor].astype(np.float32)
        for offset in range(1, factor):
            addend = values[offset::factor]
            sums[: len(addend)] += addend
        values = sums.swapaxes(0, 1)
    return values


def downscale_samples(samples: Samples, factor: int, has_alpha: bool = False) -> Samples:
    """Return the mean of each `factor` x `factor` box of `samples` (rows, columns, channels).

    With `has_alpha`, the last channel weights the others, so that invisible pixels have no effect.
    """
    if factor == 1:
        return samples
    height, width, channel_count = samples.shape
    shape = divide_up(height, factor), divide_up(width, factor), channel_count
    result = np.empty(shape, samples.dtype)
    for top in range(0, height, STRIP_HEIGHT):
        strip = samples[top : top + STRIP_HEIGHT]
        sums = sum_boxes(strip, factor)
        rows, columns = (np.minimum(factor, n - np.arange(0, n, factor)) for n in strip.shape[:2])
        means = sums / np.outer(rows, columns).astype(np.float32)[..., None]
        if has_alpha:
            premultiplied = np.multiply(strip[..., :-1], strip[..., -1:], dtype=np.float32)
            alpha = sums[..., -1:]
            np.divide(sum_boxes(premultiplied, factor), alpha, means[..., :-1], where=alpha > 0)
        result[top // factor :][: len(means)] = np.rint(means)
    return result


def upscale_samples(samples: Samples, factor: int, shape: tuple[int, int]) -> Samples:
    """Repeat each pixel `factor` times along both axes, and crop the result to `shape`."""
    if factor == 1:
        return samples
    return samples.repeat(factor, 1)[:, : shape[1]].repeat(factor, 0)[: shape[0]]
