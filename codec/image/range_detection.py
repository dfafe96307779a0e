"""Detection of the part of the 16-bit range that an image uses."""

import math

import numpy as np

from rdcodec.common.arrays import Integers, Samples
from rdcodec.common.sample_range import SampleRange, get_full_range

MIN_FULL_RANGE_FRACTION = 0.9  # A range at least this wide counts as full: within 0.9 dB of it.
MAX_SAMPLED_CELLS = 1 << 18
TAIL_FRACTION = 0.001  # Of the 2x2 cells, at each end of the core range.
# In widths of the core range: a sample this far outside it shows that there are outliers, and
# outliers then start at about this distance.
DETECTION_DISTANCE, FENCE_DISTANCE = 1 / 2, 1 / 8
MIN_CORE_WIDTH = 64  # In sample values, for those distances.


def _estimate_core_range(
    color: Samples, alpha: Integers | None, extremes: SampleRange
) -> SampleRange:
    """Return a range that isolated pixels, small spots and no-data values do not affect."""
    height, width = color.shape[:2]
    stride = 2 * math.ceil(math.sqrt(height * width / 4 / MAX_SAMPLED_CELLS))
    phases = [
        np.s_[row : height - 1 + row : stride, column : width - 1 + column : stride]
        for row, column in np.ndindex(2, 2)
    ]
    cells = np.stack([color[phase] for phase in phases], -1)
    if alpha is not None:
        cells = cells[np.all([alpha[phase] for phase in phases], 0)]
    # The two middle values of a 2x2 cell exclude a hot or dead pixel. The extremes themselves may
    # be markers for saturation or missing data, in any number.
    values = np.sort(cells)[..., 1:3]
    values = values[(values > extremes.low) & (values < extremes.high)]
    if not values.size:
        return extremes
    return SampleRange(*map(int, np.quantile(values, [TAIL_FRACTION, 1 - TAIL_FRACTION])))


def _find_extremes(color: Samples, alpha: Integers | None, limits: SampleRange) -> SampleRange:
    """Return the extremes of the visible pixels whose samples are all within `limits`."""
    low, high = limits.high, limits.low
    for top in range(0, len(color), 64):
        strip = color[top : top + 64]
        if alpha is not None:
            strip = strip[alpha[top : top + 64] != 0]
        if strip.size and (strip.min() < limits.low or strip.max() > limits.high):
            strip = strip[~limits.find_outliers(strip)]
        low, high = int(strip.min(initial=low)), int(strip.max(initial=high))
    return SampleRange(low, high)


def detect_sample_range(color: Samples, alpha: Integers | None = None) -> SampleRange:
    """Return the range that `color` (rows, columns, channels) uses, apart from outliers.

    Pixels whose `alpha` (rows, columns) is 0 do not count. The result is the data type's full
    range for 8-bit samples, for a constant image, and if nearly all of the range is in use.
    """
    full_range = get_full_range(color)
    if color.itemsize == 1:
        return full_range
    extremes = _find_extremes(color, alpha, full_range)
    core = _estimate_core_range(color, alpha, extremes)
    width = max(core.high - core.low, MIN_CORE_WIDTH)
    # The fences are rounded outward, so that a decoded image usually gives the same ones.
    unit = 1 << int(math.log2(FENCE_DISTANCE * width))
    low, high = extremes
    if low < core.low - DETECTION_DISTANCE * width:
        low = math.floor((core.low - FENCE_DISTANCE * width) / unit) * unit
    if high > core.high + DETECTION_DISTANCE * width:
        high = math.ceil((core.high + FENCE_DISTANCE * width) / unit) * unit
    if (low, high) != extremes:
        low, high = _find_extremes(color, alpha, SampleRange(low, high))
    is_partial = 0 < high - low < MIN_FULL_RANGE_FRACTION * full_range.high
    return SampleRange(low, high) if is_partial else full_range
