"""From decoded latents to samples, one window at a time.

Tiles partition only the entropy coding. Both transforms read a margin beyond each tile, so the
latents form one map for the whole image and tile boundaries are invisible.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from rdcodec.bitstream.header import LatentParameters
from rdcodec.coding.dither import get_dither
from rdcodec.coding.normalization import denormalize_planes, normalize_samples
from rdcodec.coding.post_filter import apply_post_filter
from rdcodec.coding.roi_map import RoiMap
from rdcodec.common.arrays import Floats, Samples
from rdcodec.common.quality import DISTORTIONS
from rdcodec.common.sample_range import SampleRange
from rdcodec.common.tiling import (
    BLOCK_SIZE,
    Rectangle,
    TileGrid,
    downscale_rectangle,
    expand_rectangle,
    get_origin,
    get_shape,
    intersect_rectangles,
    make_rectangle,
    to_relative,
)
from rdcodec.inference.engine import Engine


@dataclass(frozen=True)
class SynthesisWindow:
    """The latents that cover `extent`, from which the pixels of `output` are synthesized."""

    tile_index: int
    output: Rectangle
    extent: Rectangle
    slices: list[Floats]


@dataclass(frozen=True, eq=False)
class Reconstructor:
    """The mapping between an image's samples and its latents, as its header defines it."""

    engine: Engine
    grid: TileGrid
    latents: LatentParameters
    roi_map: RoiMap
    sample_range: SampleRange

    @cached_property
    def strides(self) -> list[int]:
        """The distance in pixels between the latents of each slice."""
        return [stride for _, stride in self.engine.config.slices]

    @property
    def synthesizes_texture(self) -> bool:
        """Whether the model was trained to reproduce texture statistics."""
        return DISTORTIONS[self.engine.config.distortion].synthesizes_texture

    @property
    def sample_step(self) -> float:
        """The quantization step in sample values."""
        return self.latents.quantization_step * self.sample_range.scale

    def normalize_samples(self, samples: Samples, shape: tuple[int, int]) -> Floats:
        """Return the network's input for `samples`, padded to `shape`."""
        return normalize_samples(samples, shape, self.latents.quantization_step, self.sample_range)

    def apply_roi_gains(self, slices: list[Floats], tile: Rectangle, power: int) -> list[Floats]:
        """Scale a tile's latents by the ROI gains to the `power`: 1 before rounding, -1 after."""
        if self.roi_map.levels is None:
            return slices
        gains = {
            stride: self.roi_map.compute_gains(tile, stride) ** power
            for stride in set(self.strides)
        }
        pairs = zip(slices[1:], self.strides[1:], strict=False)
        return [slices[0], *(latents * gains[stride] for latents, stride in pairs)]

    def crop_slices(
        self, slices: list[Floats], rectangle: Rectangle, extent: Rectangle
    ) -> list[Floats]:
        """Return views of the latents in `rectangle`, given those that cover `extent`."""
        relative = to_relative(rectangle, extent)
        pairs = zip(slices, self.strides, strict=False)
        return [latents[:, *downscale_rectangle(relative, stride)] for latents, stride in pairs]

    def get_output_area(self, tile: Rectangle) -> Rectangle:
        """Return `tile` moved up and left by the margin, which needs no latents of later tiles."""
        margin = self.engine.config.margin
        rows, columns = (
            slice(axis.start - margin, length if axis.stop >= length else axis.stop - margin)
            for axis, length in zip(tile, get_shape(self.grid.bounds), strict=True)
        )
        return self.grid.clip_to_image((rows, columns))

    def iter_windows(
        self, tiles: dict[int, Rectangle], tile_latents: Iterable[list[Floats]], region: Rectangle
    ) -> Iterator[SynthesisWindow]:
        """Yield the windows whose outputs partition `region`.

        `tiles` are those within the margin of `region`, and `tile_latents` yields the decoded
        slices of each. Only the latents that later windows need stay in memory.
        """
        margin = self.engine.config.margin
        overlaps = [2 * margin // stride for stride in self.strides]
        first_top, first_left = get_origin(next(iter(tiles.values())))
        left_neighbor: list[Floats] = []
        upper_neighbors: dict[int, list[Floats]] = {}
        for (index, tile), decoded in zip(tiles.items(), tile_latents, strict=True):
            (top, left), slices = get_origin(tile), self.apply_roi_gains(decoded, tile, -1)
            if left > first_left:
                slices = _concatenate_slices(left_neighbor, slices, axis=2)
            left_neighbor = [x[:, :, -n:] for x, n in zip(slices, overlaps, strict=False)]
            if top > first_top:
                slices = _concatenate_slices(upper_neighbors[left], slices, axis=1)
            upper_neighbors[left] = [
                x[:, -n:].copy() for x, n in zip(slices, overlaps, strict=False)
            ]
            available = (
                slice(max(first_top, top - 2 * margin), tile[0].stop),
                slice(max(first_left, left - 2 * margin), tile[1].stop),
            )
            output = intersect_rectangles(self.get_output_area(tile), region)
            if all(get_shape(output)):
                extent = expand_rectangle(output, margin, BLOCK_SIZE)
                extent = intersect_rectangles(extent, available)
                slices = self.crop_slices(slices, extent, available)
                yield SynthesisWindow(index, output, extent, slices)

    def synthesize_window(self, window: SynthesisWindow, channel_count: int) -> Floats:
        """Return the window's output as (channel_count, rows, columns) of unrounded samples."""
        planes = self.engine.synthesize(
            window.slices, self.latents.rate_condition, origin=get_origin(window.extent)
        )
        planes = planes[:, *to_relative(window.output, window.extent)]
        return denormalize_planes(
            planes, self.latents.quantization_step, self.sample_range, channel_count
        )

    def write_preview(self, samples: Samples, window: SynthesisWindow, downscale: int) -> None:
        """Write the window's output, reduced by the model's preview head, to `samples`."""
        planes = self.engine.synthesize_preview(
            window.slices, self.latents.rate_condition, downscale
        )
        area = downscale_rectangle(to_relative(window.output, window.extent), downscale)
        planes = denormalize_planes(
            planes[:, *area], self.latents.quantization_step, self.sample_range, samples.shape[2]
        )
        samples[...] = np.rint(planes).transpose(1, 2, 0)

    def write_samples(
        self, samples: Samples, planes: Floats, filter_coefficients: bytes, origin: tuple[int, int]
    ) -> None:
        """Filter and round `planes`, which are overwritten, into (rows, columns, channels).

        `origin` is the (top, left) of `samples` in the image.
        """
        is_dithered = self.synthesizes_texture and samples.itemsize == 1
        for rows, strip in apply_post_filter(planes, filter_coefficients, self.sample_step):
            if is_dithered:
                _, height, width = strip.shape
                strip += get_dither(
                    make_rectangle(height, width, origin[0] + rows.start, origin[1])
                )
            rounded = self.sample_range.round_and_clip(strip).astype(samples.dtype)
            for channel, plane in enumerate(rounded):
                samples[rows, :, channel] = plane


def _concatenate_slices(first: list[Floats], second: list[Floats], axis: int) -> list[Floats]:
    return [np.concatenate(pair, axis) for pair in zip(first, second, strict=True)]
