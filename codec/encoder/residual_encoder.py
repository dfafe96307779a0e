"""Encoding of one tile's residual layer, for given block modes.

`source` and `base` are the tile's (rows, columns, channels) samples before coding and after
synthesis. `modes` is (block rows, block columns).
"""

from collections.abc import Sequence

import numpy as np

from rdcodec.bitstream.primitives import deflate, encode_varint
from rdcodec.coding.residual_layer import (
    MODE_FILL,
    RESIDUAL_BLOCK_SIZE,
    ResidualQuantizer,
    has_residual,
)
from rdcodec.common.arrays import Integers, Samples
from rdcodec.common.blocks import merge_blocks, split_into_blocks
from rdcodec.entropy.frequency_table import FREQUENCY_TOTAL, FrequencyTable
from rdcodec.entropy.range_coder import SymbolWriter


def encode_residual_layer(
    source: Samples,
    base: Samples,
    modes: Integers,
    quantizer: ResidualQuantizer,
    tables: Sequence[FrequencyTable],
) -> bytes:
    """Return the payload of the tile's chunk."""
    source_blocks, is_coded = split_into_blocks(source, RESIDUAL_BLOCK_SIZE), has_residual(modes)
    colors = source_blocks[modes == MODE_FILL][:, 0, 0].astype(source.dtype.newbyteorder("<"))
    side_information, writer = [modes.tobytes(), colors.tobytes()], SymbolWriter(tables)
    if is_coded.any():
        base_blocks = split_into_blocks(base, RESIDUAL_BLOCK_SIZE)[is_coded]
        symbols = quantizer.quantize_residuals(
            source_blocks[is_coded], base_blocks, modes[is_coded]
        )
        classes, indices = _select_tables(symbols, tables)
        side_information += [classes.tobytes(), indices.tobytes()]
        writer.write(symbols, np.broadcast_to(indices[classes, None], symbols.shape))
    deflated = deflate(b"".join(side_information))
    return encode_varint(len(deflated)) + deflated + writer.finish()


def simulate_residual_layer(
    source: Samples, base: Samples, modes: Integers, quantizer: ResidualQuantizer
) -> Samples:
    """Return the samples that the decoder would reconstruct, without entropy coding."""
    source_blocks, blocks = (split_into_blocks(x, RESIDUAL_BLOCK_SIZE) for x in (source, base))
    blocks[modes == MODE_FILL] = source_blocks[modes == MODE_FILL]
    if (is_coded := has_residual(modes)).any():
        base_blocks = blocks[is_coded]
        symbols = quantizer.quantize_residuals(
            source_blocks[is_coded], base_blocks, modes[is_coded]
        )
        blocks[is_coded] = quantizer.add_residuals(base_blocks, symbols, modes[is_coded])
    return merge_blocks(blocks, base.shape)


def _select_tables(
    symbols: Integers, tables: Sequence[FrequencyTable]
) -> tuple[Integers, Integers]:
    """Return each block's class, by mean magnitude, and the table of each class and band."""
    magnitudes = np.abs(symbols).mean(1)
    _, classes = np.unique(np.round(1.5 * np.log2(magnitudes.mean(1) + 0.02)), return_inverse=True)
    means = np.stack([magnitudes[classes == index].mean(0) for index in range(classes.max() + 1)])
    table_means = [
        np.abs(np.arange(len(table.frequencies)) - table.radius)
        @ table.frequencies
        / FREQUENCY_TOTAL
        for table in tables
    ]
    distances = np.abs(np.log(means[..., None] + 1e-3) - np.log(np.add(table_means, 1e-3)))
    return classes.astype(np.uint8), distances.argmin(-1).astype(np.uint8)
