"""From a parsed bitstream to the samples of an image, or of a rectangle in it."""

import math
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from itertools import chain

import numpy as np

from rdcodec.bitstream.chunks import ChunkType
from rdcodec.bitstream.container import Bitstream
from rdcodec.coding.downscaling import downscale_samples, upscale_samples
from rdcodec.coding.latent_coder import count_available_slices, decode_tile
from rdcodec.coding.outlier_layer import apply_outlier_layer
from rdcodec.coding.post_filter import get_filter_radius
from rdcodec.coding.reconstruction import Reconstructor, SynthesisWindow
from rdcodec.coding.residual_layer import ResidualQuantizer, apply_residual_layer
from rdcodec.coding.roi_map import RoiMap
from rdcodec.common.arrays import Floats, Samples
from rdcodec.common.parallel import WorkerPool
from rdcodec.common.sample_range import SampleRange
from rdcodec.common.tiling import (
    Rectangle,
    downscale_rectangle,
    expand_rectangle,
    get_origin,
    get_shape,
    intersect_rectangles,
    to_relative,
)
from rdcodec.errors import CodecWarning, build_corruption_error
from rdcodec.inference.engine import Engine

# Updates a tile's samples in place, given them and the payload of one of the tile's chunks.
TileLayer = Callable[[Samples, bytes], None]


def decode_samples(
    bitstream: Bitstream,
    engine: Engine | None,
    workers: WorkerPool,
    crop: Rectangle,
    downscale: int,
) -> Samples:
    """Return the pixels in `crop` as (rows, columns, channels), reduced by the factor `downscale`.

    `engine` runs the model that the header names. A lossless bitstream needs none.
    """
    header = bitstream.header
    has_alpha = header.mode.endswith("A")
    preview_factor = _select_preview_factor(engine, crop, downscale) if engine else 1
    # The post-filter, which previews omit, reads beyond the crop.
    is_filtered = preview_factor == 1 and bitstream.tile_chunks[ChunkType.POST_FILTER]
    region = header.grid.clip_to_image(
        expand_rectangle(crop, get_filter_radius() if is_filtered else 0)
    )
    decoder = _RegionDecoder(bitstream, workers, region, preview_factor)
    if engine:
        samples = decoder.decode_lossy(engine)
    else:
        samples = decoder.allocate_samples()
        decoder.decode_lossless(samples[..., : len(header.mode) - has_alpha], ChunkType.LOSSLESS)
    if has_alpha:
        decoder.decode_lossless(samples[..., -1:], ChunkType.ALPHA)
    samples = samples[decoder.get_sample_area(crop)]
    return np.ascontiguousarray(downscale_samples(samples, downscale // preview_factor, has_alpha))


def _select_preview_factor(engine: Engine, crop: Rectangle, downscale: int) -> int:
    """Return the factor of the smallest preview whose pixels align with the result's, or 1."""
    alignment = math.gcd(downscale, *get_origin(crop))
    return max((x for x in engine.config.preview_slice_counts if alignment % x == 0), default=1)


class _RegionDecoder:
    """Decodes the layers of `bitstream` into arrays that cover `region`, reduced by `downscale`."""

    def __init__(
        self, bitstream: Bitstream, workers: WorkerPool, region: Rectangle, downscale: int
    ) -> None:
        self._bitstream, self._header = bitstream, bitstream.header
        self._workers, self._region, self._downscale = workers, region, downscale

    def get_sample_area(self, rectangle: Rectangle) -> Rectangle:
        """Return the index into the arrays of `rectangle`, which is in the image's pixels."""
        return downscale_rectangle(to_relative(rectangle, self._region), self._downscale)

    def allocate_samples(self) -> Samples:
        dtype = np.uint16 if self._header.bit_depth == 16 else np.uint8
        shape = get_shape(self.get_sample_area(self._region))
        return np.empty((*shape, len(self._header.mode)), dtype)

    def decode_lossless(self, samples: Samples, chunk_type: ChunkType) -> None:
        from rdcodec.coding.lossless import decode_lossless  # Slow to import, and seldom needed.

        layer = partial(decode_lossless, threads=self._workers.threads_per_worker)
        self._apply_layer(samples, chunk_type, layer, chunk_type.name.lower())

    def decode_lossy(self, engine: Engine) -> Samples:
        """Return the samples, with any alpha channel uninitialized."""
        header, region = self._header, self._region
        assert header.latents
        sample_range = SampleRange(
            *header.sample_range or SampleRange.from_bit_depth(header.bit_depth)
        )
        roi_map = RoiMap.from_bytes(self._bitstream.roi_map, header.grid)
        reconstructor = Reconstructor(engine, header.grid, header.latents, roi_map, sample_range)
        tiles = header.grid.select_tiles(expand_rectangle(region, engine.config.margin))
        latents = self._decode_latents(reconstructor, tiles)
        # If the header overstates the image's size, this fails before the samples are allocated.
        latents = chain([next(latents)], latents)
        samples = self.allocate_samples()
        is_gray = header.is_grayscale_rgb or header.mode.startswith("L")
        color = samples[..., : 1 if is_gray else 3]
        filters = self._bitstream.tile_chunks[ChunkType.POST_FILTER]

        def reconstruct_window(window: SynthesisWindow) -> None:
            output = color[self.get_sample_area(window.output)]
            if self._downscale > 1:
                reconstructor.write_preview(output, window, self._downscale)
                return
            planes = reconstructor.synthesize_window(window, color.shape[2])
            coefficients = b"".join(filters.get(window.tile_index, []))
            reconstructor.write_samples(output, planes, coefficients, get_origin(window.output))

        windows = reconstructor.iter_windows(tiles, latents, region)
        self._workers.run(reconstruct_window, windows, "decoding")
        if self._bitstream.tile_chunks[ChunkType.PATCHES]:
            from rdcodec.coding.patch_layer import apply_patch_layer  # Imports JPEG XL.

            threads = self._workers.threads_per_worker
            self._apply_layer(color, ChunkType.PATCHES, partial(apply_patch_layer, threads=threads))
        quantizer = ResidualQuantizer(header.nominal_step, sample_range)
        tables = engine.entropy_model.scale_tables
        layer = partial(apply_residual_layer, quantizer=quantizer, tables=tables)
        self._apply_layer(color, ChunkType.RESIDUAL, layer)
        self._apply_layer(color, ChunkType.OUTLIERS, apply_outlier_layer)
        if header.is_grayscale_rgb and header.mode.startswith("RGB"):
            samples[..., 1] = samples[..., 2] = samples[..., 0]
        return samples

    def _decode_latents(
        self, reconstructor: Reconstructor, tiles: dict[int, Rectangle]
    ) -> Iterator[list[Floats]]:
        engine, packets = reconstructor.engine, self._bitstream.tile_chunks[ChunkType.LATENTS]
        available = min(count_available_slices(engine, x) for x in packets.values())
        summary = f"{available} of {len(engine.config.slices)} slices"
        if not self._bitstream.is_complete:
            message = f"the file is truncated: this is a partial image, from {summary}"
            warnings.warn(message, CodecWarning, stacklevel=2)
        elif available < len(engine.config.slices):
            raise build_corruption_error(f"a tile has only {summary}")

        slice_count = engine.config.preview_slice_counts.get(self._downscale)

        def decode_latents(index: int) -> list[Floats]:
            rate_condition = reconstructor.latents.rate_condition
            return decode_tile(
                engine, packets[index], get_shape(tiles[index]), rate_condition, slice_count
            )

        return self._workers.map(decode_latents, tiles)

    def _apply_layer(
        self, samples: Samples, chunk_type: ChunkType, layer: TileLayer, stage: str | None = None
    ) -> None:
        """Apply `layer` to each tile in the region that has a chunk of `chunk_type`."""
        grid, payloads = self._header.grid, self._bitstream.tile_chunks[chunk_type]
        tiles = grid.select_tiles(self._region)

        def apply_to_tile(index: int) -> None:
            tile = grid.clip_to_image(tiles[index])
            overlap = intersect_rectangles(tile, self._region)
            view = samples[self.get_sample_area(overlap)]
            if overlap == tile and self._downscale == 1:
                layer(view, payloads[index][0])
                return
            # A layer's result at a pixel does not depend on the other pixels' samples.
            tile_samples = np.zeros((*get_shape(tile), samples.shape[2]), samples.dtype)
            full_size = tile_samples[to_relative(overlap, tile)]
            full_size[...] = upscale_samples(view, self._downscale, get_shape(overlap))
            layer(tile_samples, payloads[index][0])
            view[...] = downscale_samples(full_size, self._downscale)

        self._workers.run(apply_to_tile, [index for index in tiles if index in payloads], stage)
