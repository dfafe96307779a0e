"""Dither for rounding to 8 bits, which prevents banding. It depends only on pixel position."""

from functools import cache

import numpy as np

from rdcodec.common.arrays import Floats
from rdcodec.common.tiling import Rectangle

DITHER_PERIOD = 256  # In pixels, along both axes.


@cache
def _build_dither_table() -> Floats:
    hashes = np.arange(DITHER_PERIOD**2, dtype=np.uint32)
    for _ in range(3):
        hashes *= np.uint32(0x9E3779B1)
        hashes ^= hashes >> np.uint32(15)
    return (((hashes >> 24) + 0.5) / 256 - 0.5).astype(np.float32).reshape(DITHER_PERIOD, -1)


def get_dither(area: Rectangle) -> Floats:
    """Return the (rows, columns) offsets for `area`, uniformly distributed in (-0.5, 0.5)."""
    rows, columns = area
    period = _build_dither_table().take(np.arange(rows.start, rows.stop), 0, mode="wrap")
    repeated = np.tile(
        period, (columns.stop - 1) // DITHER_PERIOD - columns.start // DITHER_PERIOD + 1
    )
    return repeated[:, columns.start % DITHER_PERIOD :][:, : columns.stop - columns.start]
