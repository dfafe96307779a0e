"""Operations on the blocks and channels of an image."""

from functools import reduce
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rdcodec.common.arrays import Floats, Samples


def split_into_blocks(samples: Samples, block_size: int) -> Samples:
    """Return a copy as (block row, block column, row, column, channel), padded by replication."""
    padding = [(0, -length % block_size) for length in samples.shape[:2]]
    padded = np.pad(samples, [*padding, (0, 0)], "edge")
    shape = -1, block_size, padded.shape[1] // block_size, block_size, padded.shape[2]
    return padded.reshape(shape).swapaxes(1, 2)


def merge_blocks(blocks: Samples, shape: tuple[int, ...]) -> Samples:
    """Invert `split_into_blocks` for an image of `shape` (rows, columns, channels)."""
    padded = blocks.swapaxes(1, 2).reshape(blocks.shape[0] * blocks.shape[2], -1, shape[2])
    return padded[: shape[0], : shape[1]]


def sum_blocks(values: NDArray[Any], block_height: int, block_width: int) -> NDArray[Any]:
    """Return the sum of each block of a 2-D array whose sides are multiples of the block's."""
    rows = values.reshape(-1, block_height, values.shape[1]).sum(1)
    # A matrix product is faster than a reduction over a short last axis.
    return rows.reshape(len(rows), -1, block_width) @ np.ones(block_width, rows.dtype)


def merge_channel_masks(masks: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """Return `masks.any(-1)`, which NumPy computes slowly for a short last axis."""
    return reduce(np.logical_or, np.moveaxis(masks, -1, 0))


def build_dct_matrix(size: int) -> Floats:
    """Return the orthonormal DCT-II matrix, with a basis function in each row."""
    cosines = np.cos(np.pi / size * np.outer(np.arange(size), np.arange(size) + 0.5))
    return (cosines / np.linalg.norm(cosines, axis=1, keepdims=True)).astype(np.float32)
