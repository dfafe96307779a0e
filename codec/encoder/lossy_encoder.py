"""Lossy coding of one image with one model, at any nominal step."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from rdcodec.bitstream.chunks import ChunkType
from rdcodec.bitstream.container import TileChunk
from rdcodec.coding.latent_coder import CodedTile
from rdcodec.coding.reconstruction import SynthesisWindow
from rdcodec.coding.roi_map import RoiMap
from rdcodec.common.arrays import Floats, Samples
from rdcodec.common.sample_range import get_full_range
from rdcodec.common.tiling import Rectangle, make_rectangle
from rdcodec.encoder.analysis_cache import AnalysisCache
from rdcodec.encoder.error_bound import BlockModes, enforce_error_bound
from rdcodec.encoder.image_encoder import ImageEncoder
from rdcodec.encoder.latent_optimization import optimize_latents
from rdcodec.encoder.lossy_source import LossySource
from rdcodec.encoder.patch_encoder import PatchEncoder
from rdcodec.encoder.quantization_plan import QuantizationPlan
from rdcodec.encoder.recompression import DETECTION_ALIGNMENT, recover_previous_symbols
from rdcodec.encoder.tile_context import TileContext
from rdcodec.inference.engine import Engine
from rdcodec.metrics.scores import mse_to_psnr

MAX_CACHED_TILES = 4  # The latents of a larger image are not kept between the trials of a search.


@dataclass(frozen=True)
class QuantizedTile:
    """A tile's coded latents, and how they were chosen."""

    coded: CodedTile
    is_recovered: bool = False  # They are the symbols that the source was decoded from.
    is_optimized: bool = False


@dataclass(frozen=True)
class EncodedImage:
    """A lossy bitstream, and what rate control needs to know about it."""

    data: bytes
    nominal_step: float
    psnr: float
    rd_cost: float  # In bits: the size, plus the squared error weighted by the plan's lambda.
    block_modes: BlockModes
    residual_size: int  # In bytes.


@dataclass
class BaseLayer:
    """Every tile's coded latents, post-filter and patches, and the samples that they decode to."""

    plan: QuantizationPlan
    samples: Samples
    filters: dict[int, bytes] = field(default_factory=dict)
    patches: dict[int, bytes] = field(default_factory=dict)
    packets: list[list[bytes]] = field(default_factory=list)
    is_optimized: list[bool] = field(default_factory=list)
    recovered_alignments: dict[int, float] = field(default_factory=dict)

    def record_tiles(self, tiles: Iterable[QuantizedTile]) -> Iterator[list[Floats]]:
        """Record each of `tiles`, and yield its decoded slices."""
        for index, tile in enumerate(tiles):
            self.packets.append(tile.coded.packets)
            self.is_optimized.append(tile.is_optimized)
            if tile.is_recovered:
                self.recovered_alignments[index] = tile.coded.lattice_alignment
            yield tile.coded.decoded


class LossyEncoder:
    """Codes `source`, which is prepared from the image of `image_encoder`.

    The network does not code the pixels that `patch_encoder` does.
    """

    def __init__(
        self,
        image_encoder: ImageEncoder,
        source: LossySource,
        engine: Engine,
        roi_map: RoiMap,
        patch_encoder: PatchEncoder | None = None,
    ) -> None:
        self.image_encoder, self.engine = image_encoder, engine
        self._roi_map = roi_map
        self.grid, self._workers = image_encoder.grid, image_encoder.workers
        is_small = self.grid.tile_count <= MAX_CACHED_TILES
        self._analysis_cache = AnalysisCache() if is_small else None
        image, self.reference, self.patch_encoder = image_encoder.image, source, patch_encoder
        self.source = source.exclude_pixels(patch_encoder.is_patch) if patch_encoder else source
        is_full_range = source.sample_range == get_full_range(image.samples)
        self._header = replace(
            image_encoder.header,
            is_grayscale_rgb=source.samples.shape[2] < image.color.shape[2],
            sample_range=None if is_full_range else source.sample_range,
        )
        self._visible_count = image.height * image.width
        if image.has_alpha:
            self._visible_count = max(1, np.count_nonzero(image.samples[..., -1]))

    def omit_patches(self) -> "LossyEncoder":
        """Return the encoder in which the network codes the screen content too."""
        return LossyEncoder(self.image_encoder, self.reference, self.engine, self._roi_map)

    def create_plan(self, nominal_step: float) -> QuantizationPlan:
        """Return the parameters for coding the image at `nominal_step`."""
        return QuantizationPlan(
            self.engine, self.grid, self._roi_map, self.source.sample_range, nominal_step
        )

    def quantize_tiles(self, plan: QuantizationPlan, effort: int) -> Iterator[QuantizedTile]:
        """Yield the coded latents of each tile, in raster order."""

        def quantize_tile(tile: Rectangle) -> QuantizedTile:
            context = TileContext(plan, self.source, tile, self._analysis_cache)
            coded = context.encode_slices(context.latents, use_dead_zone=True)
            if coded.lattice_alignment > DETECTION_ALIGNMENT:
                return QuantizedTile(recover_previous_symbols(context, coded), is_recovered=True)
            best = optimize_latents(context, coded, effort) if effort > 1 else coded
            return QuantizedTile(best, is_optimized=best is not coded)

        return self._workers.map(quantize_tile, self.grid)

    def serialize_file(
        self,
        plan: QuantizationPlan,
        packets: list[list[bytes]],
        corrections: Mapping[ChunkType, Mapping[int, bytes]] | None = None,
    ) -> bytes:
        """Return the bitstream with each tile's `packets`, and the `corrections` by tile index."""
        header = replace(self._header, nominal_step=plan.nominal_step, latents=plan.latents)
        chunks = _interleave_packets(packets)
        layers = {**(corrections or {}), ChunkType.OUTLIERS: self.source.outlier_payloads}
        for chunk_type, payloads in layers.items():
            chunks += [TileChunk(chunk_type, index, x) for index, x in payloads.items() if x]
        # Patches come first, so that a truncated file never shows the inpainting beneath them.
        chunks.sort(key=lambda chunk: chunk.chunk_type != ChunkType.PATCHES)
        roi_map = plan.reconstructor.roi_map.to_bytes()
        return self.image_encoder.serialize_file(header, chunks, roi_map)

    def encode_base_layer(
        self, plan: QuantizationPlan, tiles: Iterable[QuantizedTile] | None = None
    ) -> BaseLayer:
        """Code and reconstruct the latents. `tiles` are those of `quantize_tiles`, if known."""
        source, grid = self.source, self.grid
        layer = BaseLayer(plan, np.empty(source.samples.shape, source.samples.dtype))

        def reconstruct_window(window: SynthesisWindow) -> tuple[int, bytes]:
            index, area = window.tile_index, window.output
            return index, plan.reconstruct_window(
                window, source.crop(area), layer.samples[area], layer.is_optimized[index]
            )

        latents = layer.record_tiles(tiles or self.quantize_tiles(plan, self.image_encoder.effort))
        windows = plan.reconstructor.iter_windows(dict(enumerate(grid)), latents, grid.bounds)
        layer.filters.update(self._workers.map(reconstruct_window, windows, "encoding"))
        if self.patch_encoder:
            self.reference.copy_masked_pixels(layer.samples)
            layer.patches = self.patch_encoder.encode_patches(layer.samples, plan.rd_lambda)
        return layer

    def complete_bitstream(
        self, base: BaseLayer, nominal_step: float, min_modes: BlockModes | None = None
    ) -> EncodedImage:
        """Add the residual layer for the bound of `nominal_step`, with at least `min_modes`."""
        plan, grid = base.plan.replace_nominal_step(nominal_step), self.grid
        residual = enforce_error_bound(
            self.reference.samples,
            base.samples,
            grid,
            plan,
            plan.compute_error_weights(make_rectangle(*grid.padded_shape)),
            self._workers,
            base.recovered_alignments,
            min_modes,
        )
        corrections = {
            ChunkType.PATCHES: base.patches,
            ChunkType.POST_FILTER: base.filters,
            ChunkType.RESIDUAL: residual.payloads,
        }
        data = self.serialize_file(plan, base.packets, corrections)
        psnr = mse_to_psnr(residual.squared_error / self._visible_count)
        residual_size = sum(map(len, residual.payloads.values()))
        rd_cost = 8 * len(data) + plan.rd_lambda * residual.squared_error
        return EncodedImage(data, plan.nominal_step, psnr, rd_cost, residual.modes, residual_size)

    def encode_image(self, nominal_step: float) -> EncodedImage:
        """Return the bitstream for `nominal_step`."""
        base = self.encode_base_layer(self.create_plan(nominal_step))
        return self.complete_bitstream(base, nominal_step)


def _interleave_packets(packets: list[list[bytes]]) -> list[TileChunk]:
    """Order the tiles' packets by the slice that each starts with, coarsest first."""
    ordered = sorted(
        (tile_packets[index - 1][0] if index else 0, tile_index, packet)
        for tile_index, tile_packets in enumerate(packets)
        for index, packet in enumerate(tile_packets)
    )
    return [TileChunk(ChunkType.LATENTS, tile_index, packet) for _, tile_index, packet in ordered]
