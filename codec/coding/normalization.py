"""Conversion between samples and the network's planes, (code value - 128) / quantization step."""

import numpy as np

from rdcodec.common.arrays import Floats, Samples
from rdcodec.common.sample_range import SampleRange, get_full_range


def normalize_samples(
    samples: Samples,
    shape: tuple[int, int],
    quantization_step: float,
    sample_range: SampleRange | None = None,
) -> Floats:
    """Return (3, *shape) planes for `samples` (rows, columns, 1 or 3), padded by replication."""
    sample_range = sample_range or get_full_range(samples)
    planes, (height, width) = np.empty((3, *shape), np.float32), samples.shape[:2]
    planes[:, :height, :width] = samples.transpose(2, 0, 1)
    planes[:, :height, width:] = planes[:, :height, width - 1 : width]
    planes[:, height:] = planes[:, height - 1 : height]
    planes -= sample_range.center
    planes *= np.float32(1 / (quantization_step * sample_range.scale))
    return planes


def denormalize_planes(
    planes: Floats, quantization_step: float, sample_range: SampleRange, channel_count: int = 3
) -> Floats:
    """Return (channel_count, rows, columns) of clipped, unrounded samples. Overwrites `planes`."""
    if channel_count == 1:
        planes = planes.mean(0, keepdims=True)
    planes *= quantization_step * sample_range.scale
    planes += sample_range.center
    return planes.clip(*sample_range, out=planes)
