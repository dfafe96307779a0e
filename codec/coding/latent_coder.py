"""Conversion between a tile's latents and packets of range-coded symbols."""

import zlib
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from rdcodec.common.arrays import Floats, Integers
from rdcodec.common.tiling import Rectangle, count_blocks, round_up
from rdcodec.entropy.frequency_table import SYMBOL_LIMIT
from rdcodec.entropy.range_coder import SymbolReader, SymbolWriter
from rdcodec.errors import build_corruption_error
from rdcodec.inference.engine import Engine

# A truncated file decodes up to its last complete packet. Each packet costs about nine bytes.
MIN_PACKET_BYTES, PACKET_GROWTH = 1536, 0.1
LATTICE_SAMPLE_COUNT = 20_000
LATTICE_PSEUDOCOUNT = 50  # It keeps a few residuals that are integers by chance from scoring high.


@dataclass(frozen=True)
class CodedTile:
    """A tile's packets, and the slices that a decoder obtains from them."""

    packets: list[bytes]  # Each starts with the number of slices that it completes.
    decoded: list[Floats]
    # Near 1 if the latents already lay on the quantizer's lattice, and below 0 otherwise.
    lattice_alignment: float


def _update_checksum(checksum: int, symbols: Integers) -> int:
    return zlib.crc32(np.ascontiguousarray(symbols, "<i2").data, checksum)


def round_residuals(
    engine: Engine, residuals: Floats, table_indices: Integers, use_dead_zone: bool = True
) -> Integers:
    """Return the int16 symbols for `residuals` (latents minus means).

    With `use_dead_zone`, a magnitude rounds up only when its fractional part is at least 0.5 plus
    the dead-zone offset of its table.
    """
    if not use_dead_zone:
        return np.rint(residuals).clip(-SYMBOL_LIMIT, SYMBOL_LIMIT).astype(np.int16)
    shifted = np.copysign(
        engine.entropy_model.rounding_offsets.take(table_indices, mode="clip"), residuals
    )
    shifted += residuals
    return shifted.clip(-SYMBOL_LIMIT, SYMBOL_LIMIT).astype(np.int16)


def encode_tile(
    engine: Engine, slices: Sequence[Floats], rate_condition: int, use_dead_zone: bool = True
) -> CodedTile:
    """Quantize and range-code a tile's `slices`, each (channels, rows, columns)."""
    writer, checksum, end_offsets = SymbolWriter(engine.entropy_model.tables), 0, [0] * len(slices)
    large_residuals: list[Floats] = []

    def code_slice(index: int, rectangle: Rectangle, means: Floats, tables: Integers) -> Integers:
        nonlocal checksum
        residuals = slices[index][:, *rectangle] - means
        if index and sum(map(len, large_residuals)) < LATTICE_SAMPLE_COUNT:
            large_residuals.append(residuals[np.abs(residuals) > 0.5])
        symbols = round_residuals(engine, residuals, tables, use_dead_zone)
        writer.write(symbols, tables)
        checksum = _update_checksum(checksum, symbols)
        end_offsets[index] = writer.required_bytes
        return symbols

    stride = engine.config.slices[0][1]
    height, width = (length * stride for length in slices[0].shape[1:])
    decoded = engine.entropy_model.run_context_model(height, width, rate_condition, code_slice)
    writer.write_checksum(checksum)
    # Pad to the format's minimum of 1 byte per 64x64 block. The parser uses this minimum to reject
    # oversized header dimensions before it allocates the image.
    data = writer.finish().ljust(round_up(count_blocks(height, width), 4), b"\0")
    cosines = np.cos(2 * np.pi * np.concatenate(large_residuals))
    lattice_alignment = float(cosines.sum()) / (len(cosines) + LATTICE_PSEUDOCOUNT)
    return CodedTile(_split_into_packets(data, end_offsets), decoded, lattice_alignment)


def _split_into_packets(data: bytes, end_offsets: list[int]) -> list[bytes]:
    """Split `data` at some of the `end_offsets`, which are those of the slices."""
    packets, start = [], 0
    for slice_count, end in enumerate(end_offsets[:-1], 1):
        is_full = end - start >= max(MIN_PACKET_BYTES, PACKET_GROWTH * start)
        if is_full and end + MIN_PACKET_BYTES < len(data):
            packets.append(bytes([slice_count]) + data[start:end])
            start = end
    return [*packets, bytes([len(end_offsets)]) + data[start:]]


def count_available_slices(engine: Engine, packets: Sequence[bytes]) -> int:
    """Return the number of slices that a tile's `packets` hold."""
    counts = [packet[0] if packet else 0 for packet in packets]
    is_increasing = counts == sorted(set(counts) - {0})
    if not is_increasing or counts[-1] > len(engine.config.slices):
        raise build_corruption_error(
            f"a tile's slice counts must increase from 1 to at most {len(engine.config.slices)}"
        )
    return counts[-1]


def decode_tile(
    engine: Engine,
    packets: Sequence[bytes],
    shape: tuple[int, int],
    rate_condition: int,
    slice_count: int | None = None,
) -> list[Floats]:
    """Return the slices of a tile of `shape` (height, width), or only the first `slice_count`.

    Slices that `packets` do not hold are set to their predicted means. The symbols' checksum is
    verified only if all slices are decoded.
    """
    available_count, checksum = count_available_slices(engine, packets), 0
    reader = SymbolReader(engine.entropy_model.tables, b"".join(packet[1:] for packet in packets))

    def code_slice(index: int, _: Rectangle, means: Floats, tables: Integers) -> Integers:
        nonlocal checksum
        symbols = (
            reader.read(tables) if index < available_count else np.zeros(means.shape, np.int16)
        )
        checksum = _update_checksum(checksum, symbols)
        return symbols

    decoded = engine.entropy_model.run_context_model(
        *shape, rate_condition, code_slice, slice_count
    )
    if available_count == len(decoded) == len(engine.config.slices):
        reader.verify_checksum(checksum)
    return decoded
