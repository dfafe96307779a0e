"""Smooth inpainting of the pixels whose values do not matter, so that they cost few bits."""

from collections.abc import Iterator

import numpy as np

from rdcodec.coding.downscaling import sum_boxes
from rdcodec.common.arrays import Floats, Integers, Samples
from rdcodec.common.tiling import Rectangle, TileGrid, divide_up, downscale_rectangle
from rdcodec.image.raster import get_sample_scale

CHUNK_SIZE = 256  # In pixels per side. Bounds the size of the float32 copies.


def _iter_chunks(mask: Integers) -> Iterator[Rectangle]:
    grid = TileGrid(mask.shape[0], mask.shape[1], CHUNK_SIZE, CHUNK_SIZE)
    return (grid.clip_to_image(chunk) for chunk in grid)


def _upsample_bilinear(coarse: Samples, area: Rectangle) -> Floats:
    """Return `area` of `coarse` at twice its resolution."""
    indices = [
        np.arange(axis.start - 1, axis.stop + 1).clip(0, length - 1)
        for axis, length in zip(downscale_rectangle(area, 2), coarse.shape, strict=False)
    ]
    values = coarse[indices[0]][:, indices[1]].astype(np.float32)
    for axis in area:
        centers = 0.75 * values[1:-1]
        phases = np.stack([centers + 0.25 * values[:-2], centers + 0.25 * values[2:]], 1)
        values = phases.reshape(-1, *values.shape[1:])[: axis.stop - axis.start].swapaxes(0, 1)
    return values


def inpaint_samples(samples: Samples, is_known: Integers) -> None:
    """Overwrite `samples` (rows, columns, channels) wherever `is_known` (rows, columns) is 0.

    This is push-pull interpolation: the means of the known pixels form a pyramid, and each level's
    gaps are interpolated from the next coarser level. Results lie within the known values' range.
    """
    if is_known.all():
        return
    if is_known.size == 1:
        samples[...] = 128 * get_sample_scale(samples)  # Mid-gray, whose latents are 0.
        return
    shape = [divide_up(length, 2) for length in is_known.shape]
    coarse = np.empty((*shape, samples.shape[2]), samples.dtype)
    is_coarse_known = np.empty(shape, bool)
    for chunk in _iter_chunks(is_known):
        weights, area = (is_known[chunk] != 0)[..., None], downscale_rectangle(chunk, 2)
        counts = sum_boxes(weights, 2)
        coarse[area] = np.rint(sum_boxes(samples[chunk] * weights, 2) / np.maximum(counts, 1))
        is_coarse_known[area] = counts[..., 0]
    inpaint_samples(coarse, is_coarse_known)
    for chunk in _iter_chunks(is_known):
        if (is_unknown := is_known[chunk] == 0).any():
            values = np.rint(_upsample_bilinear(coarse, chunk))
            np.copyto(samples[chunk], values, "unsafe", is_unknown[..., None])
