"""Converting a file's samples to the full-range, unassociated form that `RasterImage` holds."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from rdcodec.common.arrays import Samples
from rdcodec.image.raster import map_strips, to_samples


def unpremultiply_alpha(samples: Samples) -> Samples:
    """Divide the color channels by the last channel, in place if `samples` is writable."""

    def divide(strip: Samples) -> Samples:
        alpha = strip[..., -1:]
        gain = np.float32(np.iinfo(strip.dtype).max) / np.maximum(alpha, 1)
        return np.concatenate([to_samples(strip[..., :-1] * gain, strip.dtype), alpha], 2)

    return map_strips(divide, samples, in_place=True)


def rescale_to_16_bit(samples: NDArray[Any], max_value: int) -> Samples:
    """Map 0..`max_value` to 0..65535 as native uint16, in place if `samples` allows it."""
    return _rescale_samples(samples, max_value, np.uint16)


def rescale_to_full_range(samples: NDArray[Any], max_value: int) -> Samples:
    """As `rescale_to_16_bit`, but to 0..255 as uint8 if `max_value` is at most 255."""
    return _rescale_samples(samples, max_value, np.uint16 if max_value > 255 else np.uint8)


def _rescale_samples(samples: NDArray[Any], max_value: int, dtype: Any) -> Samples:
    if max_value == np.iinfo(dtype).max:
        return samples.astype(dtype, copy=False)
    table = np.round(np.linspace(0, np.iinfo(dtype).max, max_value + 1)).astype(dtype)
    return map_strips(lambda strip: table.take(strip, mode="clip"), samples, in_place=True)
