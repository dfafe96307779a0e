"""Detection of blocks of one color, which must be reconstructed within one code value."""

import numpy as np
from numpy.typing import NDArray

from rdcodec.coding.residual_layer import RESIDUAL_BLOCK_SIZE
from rdcodec.common.arrays import Samples
from rdcodec.common.blocks import split_into_blocks


def find_flat_blocks(samples: Samples) -> NDArray[np.bool_]:
    """Return whether each residual block of `samples` (rows, columns, channels) has one color."""
    size, (height, width) = RESIDUAL_BLOCK_SIZE, samples.shape[:2]
    first_pixels = samples[::size, ::size]
    last_rows, last_columns = (
        np.arange(size - 1, length + size - 1, size).clip(max=length - 1)
        for length in (height, width)
    )
    is_flat = (first_pixels == samples[np.ix_(last_rows, last_columns)]).all(2)
    for row, column in np.argwhere(is_flat):
        block = samples[row * size : (row + 1) * size, column * size : (column + 1) * size]
        is_flat[row, column] = (block == first_pixels[row, column]).all()
    return is_flat


def compute_ripple(source: Samples, base: Samples, is_flat: NDArray[np.bool_]) -> NDArray[np.int32]:
    """Return the peak-to-peak error of `base`, including zero, in each flat block of `source`."""
    colors = source[::RESIDUAL_BLOCK_SIZE, ::RESIDUAL_BLOCK_SIZE][is_flat].astype(np.int32)
    blocks = split_into_blocks(base, RESIDUAL_BLOCK_SIZE)[is_flat]
    # Reducing the rows first is fast, because the inner loop is then long.
    highest, lowest = blocks.max(1).max(1), blocks.min(1).min(1)
    return (np.maximum(highest, colors) - np.minimum(lowest, colors)).max(1)
