"""One tile in its context window: analysis, entropy coding and trial reconstruction."""

from functools import cached_property

import numpy as np

from rdcodec.coding.latent_coder import CodedTile, encode_tile
from rdcodec.coding.reconstruction import SynthesisWindow
from rdcodec.common.arrays import Floats, Samples
from rdcodec.common.tiling import (
    Rectangle,
    expand_rectangle,
    get_shape,
    intersect_rectangles,
    make_rectangle,
)
from rdcodec.encoder.analysis_cache import AnalysisCache
from rdcodec.encoder.lossy_source import LossySource
from rdcodec.encoder.quantization_plan import QuantizationPlan


class TileContext:
    """Analyzes `tile` of the image `source` together with the margin around it.

    Slices that methods take or return cover the tile and include the ROI gains, unless stated
    otherwise. In the margin, unrounded latents substitute for those of the neighboring tiles.
    """

    def __init__(
        self,
        plan: QuantizationPlan,
        source: LossySource,
        tile: Rectangle,
        cache: AnalysisCache | None = None,
    ) -> None:
        self.plan, self.engine, self.tile = plan, plan.engine, tile
        self._reconstructor = plan.reconstructor
        padded = make_rectangle(*plan.reconstructor.grid.padded_shape)
        self.extent = intersect_rectangles(
            expand_rectangle(tile, self.engine.config.margin), padded
        )
        self.source = source.crop(self.extent)  # Without the padding.
        slices = cache.find_slices(tile, plan.latents) if cache else None
        if slices is None:
            slices = self.engine.analyze(self.source_planes, plan.latents.rate_condition)
            if cache:
                cache.store_slices(tile, plan.latents, slices)
        self._window_latents = slices
        self.latents = self.extract_tile(self._window_latents)

    @cached_property
    def source_planes(self) -> Floats:
        """The network's input for the window."""
        return self.normalize_samples(self.source.samples)

    def normalize_samples(self, samples: Samples) -> Floats:
        """Return the network's input for the window's `samples`."""
        return self._reconstructor.normalize_samples(samples, get_shape(self.extent))

    def analyze_samples(self, samples: Samples) -> list[Floats]:
        """Return the tile's slices for the window's `samples`."""
        planes = self.normalize_samples(samples)
        return self.extract_tile(self.engine.analyze(planes, self.plan.latents.rate_condition))

    def extract_tile(self, window_slices: list[Floats], gain_power: int = 1) -> list[Floats]:
        """Return the tile's part of the window's slices, times the ROI gains to `gain_power`."""
        slices = self._reconstructor.crop_slices(window_slices, self.tile, self.extent)
        return self._reconstructor.apply_roi_gains(slices, self.tile, gain_power)

    def embed_tile(self, slices: list[Floats]) -> list[Floats]:
        """Return the window's slices, without ROI gains, with `slices` as the tile's part."""
        window_slices = [latents.copy() for latents in self._window_latents]
        views = self._reconstructor.crop_slices(window_slices, self.tile, self.extent)
        restored = self._reconstructor.apply_roi_gains(slices, self.tile, -1)
        for view, latents in zip(views, restored, strict=True):
            view[...] = latents
        return window_slices

    def encode_slices(self, slices: list[Floats], use_dead_zone: bool) -> CodedTile:
        """Quantize and entropy code `slices`."""
        return encode_tile(self.engine, slices, self.plan.latents.rate_condition, use_dead_zone)

    def reconstruct_samples(
        self, slices: list[Floats], use_all_taps: bool
    ) -> tuple[Samples, bytes]:
        """Return the window's samples before the residual layer, and their filter coefficients."""
        output = self._reconstructor.grid.clip_to_image(self.extent)
        window = SynthesisWindow(0, output, self.extent, self.embed_tile(slices))
        samples = np.empty(self.source.samples.shape, self.source.samples.dtype)
        return samples, self.plan.reconstruct_window(window, self.source, samples, use_all_taps)
