"""Regions of interest (ROI): a map of each block's step relative to the finest one.

The network runs at the ROI's step, and the latents elsewhere are scaled down before rounding.
Scaling up within the ROI gains little, because at a coarse step the analysis discards the detail.
"""

import math
from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from rdcodec.bitstream.primitives import deflate, inflate
from rdcodec.common.arrays import Floats
from rdcodec.common.tiling import Rectangle, TileGrid
from rdcodec.errors import InvalidArgumentError, build_corruption_error
from rdcodec.image.raster import RasterImage

ROI_BLOCK_SIZE = 16
LEVELS_PER_OCTAVE, MAX_LEVEL = 4, 16
BACKGROUND_LEVEL = 6  # The step in a mask's black is 2.8 times that in its white.
MAX_LEVEL_DIFFERENCE = 2  # Between adjacent blocks, so that the ROI's border is invisible.


@dataclass(frozen=True, eq=False)
class RoiMap:
    """A block's step is 2 ** (level / 4) times the quantization step."""

    levels: NDArray[np.uint8] | None = None  # Per block of the padded image; None without an ROI.

    @classmethod
    def from_mask(cls, mask: RasterImage, grid: TileGrid) -> "RoiMap":
        """Return the map for `mask`, in which white marks the ROI."""
        if (mask.height, mask.width) != (grid.height, grid.width):
            raise InvalidArgumentError(
                f"the ROI mask is {mask.width}x{mask.height}, "
                f"but the image is {grid.width}x{grid.height}"
            )
        mask = mask.to_8_bit()
        weights = mask.samples[..., 0] if mask.mode == "L" else mask.color.max(2)
        weights = np.minimum(weights, mask.samples[..., -1]) if mask.has_alpha else weights
        height, width = grid.padded_shape
        weights = np.pad(weights, [(0, height - grid.height), (0, width - grid.width)])
        rows = weights.reshape(-1, ROI_BLOCK_SIZE, width).max(1)
        maxima = rows.reshape(len(rows), -1, ROI_BLOCK_SIZE).max(2)
        boosts = np.rint(maxima * (BACKGROUND_LEVEL / 255))
        for _ in range(BACKGROUND_LEVEL // MAX_LEVEL_DIFFERENCE):
            dilated = sliding_window_view(np.pad(boosts, 1), (3, 3)).max((2, 3))
            boosts = np.maximum(boosts, dilated - MAX_LEVEL_DIFFERENCE)
        return cls((BACKGROUND_LEVEL - boosts).astype(np.uint8) if boosts.any() else None)

    @classmethod
    def from_bytes(cls, payload: bytes, grid: TileGrid) -> "RoiMap":
        """Parse a chunk's `payload`, which is empty without an ROI."""
        if not payload:
            return cls()
        row_count, column_count = (length // ROI_BLOCK_SIZE for length in grid.padded_shape)
        levels = np.frombuffer(inflate(payload, row_count * column_count), np.uint8)
        if len(levels) != row_count * column_count:
            raise build_corruption_error(f"invalid ROI map length {len(levels)}")
        if levels.max() > MAX_LEVEL:
            raise build_corruption_error(f"ROI level {levels.max()} exceeds {MAX_LEVEL}")
        return cls(levels.reshape(row_count, column_count))

    def to_bytes(self) -> bytes:
        """Invert `from_bytes`."""
        return b"" if self.levels is None else deflate(self.levels.tobytes())

    def clamp_levels(self, background_step: float, finest_step: float) -> tuple["RoiMap", float]:
        """Return a map with no step below `finest_step`, and the step of its level 0."""
        octaves = math.log2(background_step / finest_step)
        level_count = min(BACKGROUND_LEVEL, int(LEVELS_PER_OCTAVE * octaves))
        if self.levels is None or level_count <= 0:
            return RoiMap(), background_step
        offset = BACKGROUND_LEVEL - level_count
        levels = np.maximum(self.levels, offset) - np.uint8(offset)
        return RoiMap(levels), background_step / 2 ** (level_count / LEVELS_PER_OCTAVE)

    def compute_gains(self, area: Rectangle, stride: int) -> Floats:
        """Return 2 ** (-level / 4) for each `stride` x `stride` square of `area`."""
        assert self.levels is not None
        rows, columns = (
            np.arange(axis.start + stride // 2, axis.stop, stride) // ROI_BLOCK_SIZE
            for axis in area
        )
        return np.exp2(self.levels[np.ix_(rows, columns)] / np.float32(-LEVELS_PER_OCTAVE))

    def compute_relative_gains(self, area: Rectangle, stride: int) -> Floats:
        """Return the gains relative to the background's."""
        background_gain = np.float32(2 ** (BACKGROUND_LEVEL / LEVELS_PER_OCTAVE))
        return self.compute_gains(area, stride) * background_gain
