"""Detection of screen content: text, line art and flat areas, as opposed to photographs."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from rdcodec.common.arrays import Integers, Samples
from rdcodec.common.blocks import merge_channel_masks, sum_blocks

Mask = NDArray[np.bool_]

# A sharp edge is a difference of at least this many code values, next to a run of equal pixels.
EDGE_CONTRAST, RUN_LENGTH = 48, 4
SAMPLED_ROW_STRIDE, MIN_EDGE_DENSITY = 11, 0.0002
BLOCK_SIZE = 8
MAX_NOISE_AMPLITUDE = 10  # In code values.
# A block is photographic if this fraction of its pixels is noisy, or novel.
MIN_NOISY_FRACTION, MIN_NOVEL_FRACTION = 0.12, 0.8


def _compute_differences(samples: Samples, axis: int) -> Integers:
    """Return each pixel's largest absolute difference from its predecessor along `axis`."""
    planes = np.moveaxis(samples, 2, 0).astype(np.int16, order="C")
    return np.abs(np.diff(planes, axis=axis + 1, prepend=planes.take([0], axis + 1))).max(0)


def has_sharp_edges(samples: Samples) -> bool:
    """Return whether a sample of rows has enough edges that only rendering produces."""
    differences = _compute_differences(samples[SAMPLED_ROW_STRIDE // 2 :: SAMPLED_ROW_STRIDE], 1)
    # Antialiasing spreads an edge over two pixels.
    is_edge = differences[:, RUN_LENGTH:-1] + differences[:, RUN_LENGTH + 1 :] >= EDGE_CONTRAST
    is_edge &= differences[:, RUN_LENGTH:-1] > 0
    for offset in range(RUN_LENGTH):
        is_edge &= differences[:, offset : offset - RUN_LENGTH - 1] == 0
    return bool(np.count_nonzero(is_edge) > MIN_EDGE_DENSITY * differences.size)


def _compute_block_fractions(mask: Mask) -> NDArray[np.float32]:
    padded = np.pad(mask, [(0, -length % BLOCK_SIZE) for length in mask.shape], "edge")
    return sum_blocks(padded.astype(np.float32), BLOCK_SIZE, BLOCK_SIZE) / BLOCK_SIZE**2


def _count_neighbors(blocks: Mask, size: int) -> Integers:
    return sliding_window_view(np.pad(blocks, size // 2, "edge"), (size, size)).sum((2, 3))


def _expand_blocks(blocks: Mask, shape: tuple[int, ...]) -> Mask:
    return blocks.repeat(BLOCK_SIZE, 0).repeat(BLOCK_SIZE, 1)[: shape[0], : shape[1]]


def find_screen_content(samples: Samples) -> tuple[Mask, Mask]:
    """Return, for 8-bit (rows, columns, channels), which pixels are screen content and novel.

    A novel pixel differs from its left, upper and upper left neighbors.
    """
    vertical, horizontal = (_compute_differences(samples, axis) for axis in (0, 1))
    is_novel = (vertical > 0) & (horizontal > 0)
    is_novel[1:, 1:] &= merge_channel_masks(samples[1:, 1:] != samples[:-1, :-1])
    is_noisy = is_novel & (np.maximum(vertical, horizontal) <= MAX_NOISE_AMPLITUDE)
    is_photographic = _compute_block_fractions(is_noisy) >= MIN_NOISY_FRACTION
    is_photographic |= _compute_block_fractions(is_novel) >= MIN_NOVEL_FRACTION
    # Drop isolated blocks, then fill holes and add the blocks that a photograph's border crosses.
    is_photographic &= _count_neighbors(is_photographic, 5) >= 8
    is_near = _count_neighbors(is_photographic, 3) > 0
    is_interior = (_count_neighbors(is_near, 3) == 9) & (_count_neighbors(is_photographic, 5) > 15)
    # At that border, the background consists of the rows and columns that are flat in a block.
    is_background = np.zeros_like(is_novel)
    for differences, result in ((horizontal, is_background), (vertical.T, is_background.T)):
        padded = np.pad(differences, [(0, 0), (0, -differences.shape[1] % BLOCK_SIZE)])
        is_flat = sum_blocks((padded > 0).astype(np.float32), 1, BLOCK_SIZE) == 0
        result |= is_flat.repeat(BLOCK_SIZE, 1)[:, : differences.shape[1]]
    is_background &= ~_expand_blocks(is_interior, samples.shape)
    return ~_expand_blocks(is_near, samples.shape) | is_background, is_novel
