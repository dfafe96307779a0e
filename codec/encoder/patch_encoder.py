"""Coding of screen content in the patch layer, with a palette that depends on the step."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from rdcodec.coding.patch_layer import encode_patch_layer
from rdcodec.common.arrays import Samples
from rdcodec.common.tiling import Rectangle
from rdcodec.encoder.image_encoder import ImageEncoder
from rdcodec.encoder.lossy_source import LossySource
from rdcodec.encoder.palette_tree import PaletteTree
from rdcodec.encoder.screen_detection import find_screen_content, has_sharp_edges

MIN_NOVEL_FRACTION = 0.0005  # With fewer novel pixels, the screen content is only flat areas.


@dataclass(frozen=True)
class PatchEncoder:
    """The screen content of an image."""

    image_encoder: ImageEncoder
    is_patch: NDArray[np.bool_]  # (rows, columns)
    palettes: dict[int, PaletteTree]  # By tile index.

    def encode_patches(self, samples: Samples, distortion_weight: float) -> dict[int, bytes]:
        """Draw the quantized patches on the image `samples`, and return each tile's payload.

        `distortion_weight` is in bits per squared error of a pixel.
        """
        workers, tiles = self.image_encoder.workers, list(self.image_encoder.grid)

        def encode_tile(index: int) -> tuple[int, bytes]:
            view, is_patch = samples[tiles[index]], self.is_patch[tiles[index]]
            view[is_patch] = self.palettes[index].quantize_pixels(distortion_weight)
            effort = self.image_encoder.jpegxl_effort
            return index, encode_patch_layer(view, is_patch, effort, workers.threads_per_worker)

        return dict(workers.map(encode_tile, self.palettes))


def detect_patches(image_encoder: ImageEncoder, source: LossySource) -> PatchEncoder | None:
    """Return the encoder for the screen content in `source`, or None if there is none."""
    grid, samples = image_encoder.grid, source.samples
    if samples.itemsize != 1 or not any(has_sharp_edges(samples[tile]) for tile in grid):
        return None
    is_patch, novel_counts = np.zeros(samples.shape[:2], bool), []

    def build_palette(tile: Rectangle) -> PaletteTree | None:
        is_screen, is_novel = find_screen_content(samples[tile])
        if source.mask is not None:
            is_screen &= source.mask[tile] != 0
        if not is_screen.any():
            return None
        is_patch[tile] = is_screen
        novel_counts.append(np.count_nonzero(is_novel & is_screen))
        return PaletteTree(samples[tile][is_screen], is_novel[is_screen])

    trees = enumerate(image_encoder.workers.map(build_palette, grid))
    palettes = {index: tree for index, tree in trees if tree}
    if sum(novel_counts) <= MIN_NOVEL_FRACTION * is_patch.size:
        return None
    return PatchEncoder(image_encoder, is_patch, palettes)
