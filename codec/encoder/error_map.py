"""Error accounting: finds the blocks in which a reconstruction exceeds the error bound."""

from itertools import product
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rdcodec.coding.residual_layer import RESIDUAL_BLOCK_SIZE
from rdcodec.common.arrays import Floats, Samples
from rdcodec.common.blocks import sum_blocks
from rdcodec.common.tiling import BLOCK_SIZE, round_up

# The error bound: no window of this size has an RMS error above this many nominal steps.
BOUND_WINDOW_SIZE, MAX_RMS_ERROR = 64, 0.4
SUBBLOCK_SIZE = 4  # Squared errors are summed over subblocks of this size.
SUBBLOCKS_PER_BLOCK = RESIDUAL_BLOCK_SIZE // SUBBLOCK_SIZE
# At any offset, a window lies within this many subblocks per side, so bounding those suffices.
SUBBLOCKS_PER_WINDOW = BOUND_WINDOW_SIZE // SUBBLOCK_SIZE + 1
BAND_HEIGHT, BAND_OVERLAP = 256, SUBBLOCKS_PER_WINDOW - 1  # In subblocks.


def compute_squared_errors(source: Samples, reconstruction: Samples, scale: float) -> Floats:
    """Return each subblock's sum of squared errors, averaged over channels, in 8-bit code values.

    `scale` is the number of sample values per code value.
    """
    height, width, channel_count = source.shape
    shape = round_up(height, SUBBLOCK_SIZE), round_up(width, SUBBLOCK_SIZE), channel_count
    errors = np.zeros(shape, np.float32)
    np.subtract(source, reconstruction, out=errors[:height, :width], dtype=np.float32)
    errors *= errors
    sums = sum_blocks(errors.reshape(len(errors), -1), SUBBLOCK_SIZE, SUBBLOCK_SIZE * channel_count)
    sums /= channel_count * scale**2
    return sums


def _sum_windows(values: NDArray[Any], window_shape: tuple[int, ...]) -> NDArray[Any]:
    """Return the sum of every window that fits in the 2-D array `values`."""
    for length in window_shape:
        totals = np.cumsum(values, 0, np.float64)
        values = totals[length - 1 :].copy()
        values[1:] -= totals[:-length]
        values = values.T
    return values


def _find_blocks_over_limit(errors: Floats, limit: float) -> NDArray[np.bool_] | bool:
    """Return whether each residual block overlaps a window whose `errors` sum to over `limit`."""
    shape = tuple(min(SUBBLOCKS_PER_WINDOW, length) for length in errors.shape)
    is_failing = _sum_windows(errors, shape) > limit
    if not is_failing.any():
        return False
    counts = _sum_windows(np.pad(is_failing, [(length - 1,) * 2 for length in shape]), shape)
    return sum_blocks(counts, SUBBLOCKS_PER_BLOCK, SUBBLOCKS_PER_BLOCK) > 0


class ErrorMap:
    """The squared error of each subblock of an image, and its weight against the bound."""

    def __init__(
        self, height: int, width: int, nominal_step: float, weights: Floats | float
    ) -> None:
        self._shape, self._nominal_step = (height, width), nominal_step
        shape = [round_up(length, BLOCK_SIZE) // SUBBLOCK_SIZE for length in (height, width)]
        self.squared_errors = np.zeros(shape, np.float32)
        self.weights = np.full(shape, weights, np.float32)

    def compute_block_errors(self) -> Floats:
        """Return the weighted mean squared error of each residual block."""
        sums = sum_blocks(self.squared_errors * self.weights, *[SUBBLOCKS_PER_BLOCK] * 2)
        heights, widths = (
            (length - RESIDUAL_BLOCK_SIZE * np.arange(count)).clip(1, RESIDUAL_BLOCK_SIZE)
            for length, count in zip(self._shape, sums.shape, strict=True)
        )
        return sums / np.outer(heights, widths).astype(np.float32)

    def find_failing_blocks(self) -> NDArray[np.bool_]:
        """Return whether each residual block overlaps a window that exceeds the bound.

        The strips of partial 64x64 blocks at the right and bottom edges, and the corner that they
        share, are also checked separately, with windows of their own height and width.
        """
        is_failing = np.zeros(
            [length // SUBBLOCKS_PER_BLOCK for length in self.weights.shape], bool
        )
        starts = (
            {0, (length - 1) // BOUND_WINDOW_SIZE * BOUND_WINDOW_SIZE} for length in self._shape
        )
        for top, left in product(*starts):
            height, width = np.minimum(BOUND_WINDOW_SIZE, np.subtract(self._shape, (top, left)))
            limit = (MAX_RMS_ERROR * self._nominal_step) ** 2 * height * width
            row, columns = top // SUBBLOCK_SIZE, slice(left // SUBBLOCK_SIZE, None)
            # Overlapping bands bound the memory of the float64 sums.
            for start in range(row, max(row + 1, len(self.weights) - BAND_OVERLAP), BAND_HEIGHT):
                band = slice(start, start + BAND_HEIGHT + BAND_OVERLAP), columns
                errors = self.squared_errors[band] * self.weights[band]
                view = is_failing[start // SUBBLOCKS_PER_BLOCK :, left // RESIDUAL_BLOCK_SIZE :]
                view[: len(errors) // SUBBLOCKS_PER_BLOCK] |= _find_blocks_over_limit(errors, limit)
        return is_failing
