"""The residual layer, which corrects the blocks in which the network exceeds the error bound.

A block is skipped, filled with one color, or given a residual under a 4x4 DCT. The entropy coding
does not depend on the synthesis output, which may differ by one code value between machines.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rdcodec.bitstream.primitives import decode_varint, inflate
from rdcodec.common.arrays import Floats, Integers, Samples
from rdcodec.common.blocks import build_dct_matrix, merge_blocks, split_into_blocks
from rdcodec.common.sample_range import SampleRange
from rdcodec.entropy.frequency_table import SYMBOL_LIMIT, FrequencyTable
from rdcodec.entropy.range_coder import SymbolReader
from rdcodec.errors import build_corruption_error

RESIDUAL_BLOCK_SIZE, TRANSFORM_SIZE = 32, 4
TRANSFORMS_PER_SIDE = RESIDUAL_BLOCK_SIZE // TRANSFORM_SIZE
# In the block modes from 1 to MODE_FINEST a block has a residual, whose step halves every two.
MODE_SKIP, MODE_FINEST, MODE_FILL = 0, 8, 255
# Added to a magnitude before truncation. Below 0.5, so that the quantization error of the latents
# seldom gives a nonzero symbol.
ROUNDING_OFFSET = 0.3


def has_residual(modes: Integers) -> NDArray[np.bool_]:
    """Return whether each of the block `modes` codes a residual."""
    return (modes != MODE_SKIP) & (modes != MODE_FILL)


@cache
def _build_basis(channel_count: int) -> Floats:
    """Return the DCT along (row, column, channel), with a basis function in each row."""
    spatial = np.kron(build_dct_matrix(TRANSFORM_SIZE), build_dct_matrix(TRANSFORM_SIZE))
    return np.kron(spatial, build_dct_matrix(channel_count))


@dataclass(frozen=True)
class ResidualQuantizer:
    """Blocks are (count, 32, 32, channels), symbols (count, 64, 16 * channels), modes (count,)."""

    nominal_step: float
    sample_range: SampleRange

    def _compute_steps(self, modes: Integers) -> Floats:
        steps = self.nominal_step * self.sample_range.scale * 2.0 ** ((1.0 - modes) / 2)
        return steps.astype(np.float32)[:, None, None]

    def quantize_residuals(self, source: Samples, base: Samples, modes: Integers) -> Integers:
        """Return the symbols for the difference between the blocks `source` and `base`."""
        errors = np.subtract(source, base, dtype=np.float32)
        shape = len(errors), TRANSFORMS_PER_SIDE, TRANSFORM_SIZE, TRANSFORMS_PER_SIDE, -1
        vectors = errors.reshape(shape).swapaxes(2, 3).reshape(len(errors), shape[1] ** 2, -1)
        coefficients = vectors @ _build_basis(base.shape[3]).T / self._compute_steps(modes)
        coefficients += np.copysign(np.float32(ROUNDING_OFFSET), coefficients)
        return coefficients.clip(-SYMBOL_LIMIT, SYMBOL_LIMIT).astype(np.int16)

    def add_residuals(self, base: Samples, symbols: Integers, modes: Integers) -> Samples:
        """Return the blocks `base` plus the residuals that `symbols` represent."""
        vectors = symbols * self._compute_steps(modes) @ _build_basis(base.shape[3])
        shape = len(base), TRANSFORMS_PER_SIDE, TRANSFORMS_PER_SIDE, TRANSFORM_SIZE, -1
        residuals = vectors.reshape(shape).swapaxes(2, 3).reshape(base.shape)
        return self.sample_range.round_and_clip(residuals + base).astype(base.dtype)


class _SideInformationReader:
    def __init__(self, data: bytes) -> None:
        self._remaining = memoryview(data)

    def read_array(self, count: int, dtype: Any = np.uint8) -> Integers:
        size = count * np.dtype(dtype).itemsize
        if size > len(self._remaining):
            raise build_corruption_error("the residual layer's side information is too short")
        data, self._remaining = self._remaining[:size], self._remaining[size:]
        return np.frombuffer(data, dtype)


def apply_residual_layer(
    samples: Samples, payload: bytes, quantizer: ResidualQuantizer, tables: Sequence[FrequencyTable]
) -> None:
    """Correct a tile's `samples` (rows, columns, channels) in place with a chunk's `payload`."""
    blocks, channel_count = split_into_blocks(samples, RESIDUAL_BLOCK_SIZE), samples.shape[2]
    block_count, band_count = blocks.shape[0] * blocks.shape[1], TRANSFORM_SIZE**2 * channel_count
    length, data = decode_varint(payload)
    side = _SideInformationReader(inflate(data[:length], 8 * block_count + 256 * band_count))
    modes = side.read_array(block_count).reshape(blocks.shape[:2])
    is_filled, is_coded = modes == MODE_FILL, has_residual(modes)
    colors = side.read_array(int(is_filled.sum()) * channel_count, samples.dtype.newbyteorder("<"))
    blocks[is_filled] = colors.reshape(-1, 1, 1, channel_count)
    if is_coded.any():
        classes = side.read_array(int(is_coded.sum()))
        indices = side.read_array((int(classes.max()) + 1) * band_count).reshape(-1, band_count)
        if indices.max() >= len(tables):
            raise build_corruption_error(f"invalid residual table index {indices.max()}")
        if modes[is_coded].max() > MODE_FINEST:
            raise build_corruption_error(f"invalid residual block mode {modes[is_coded].max()}")
        shape = len(classes), TRANSFORMS_PER_SIDE**2, band_count
        reader = SymbolReader(tables, data[length:])
        symbols = reader.read(np.broadcast_to(indices[classes, None], shape))
        blocks[is_coded] = quantizer.add_residuals(blocks[is_coded], symbols, modes[is_coded])
    samples[...] = merge_blocks(blocks, samples.shape)
