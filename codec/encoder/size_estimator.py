"""Estimates of a bitstream's size that cost less than encoding it."""

from functools import cached_property

import numpy as np

from rdcodec.coding.roi_map import RoiMap
from rdcodec.common.arrays import Integers, Samples
from rdcodec.common.parallel import WorkerPool
from rdcodec.common.quality import MAX_STEP, compute_bpp, to_nominal_step
from rdcodec.common.tiling import BLOCK_SIZE, TileGrid
from rdcodec.encoder.filter_fitting import get_filter_size
from rdcodec.encoder.image_encoder import ImageEncoder
from rdcodec.encoder.lossy_encoder import MAX_CACHED_TILES, LossyEncoder, QuantizedTile
from rdcodec.encoder.lossy_source import LossySource
from rdcodec.encoder.rate_model import RateModel
from rdcodec.image.raster import RasterImage

MOSAIC_CROPS_PER_SIDE, MOSAIC_CROP_SIZE = 6, 128
MAX_FILTER_FRACTION = 0.005  # In a smaller file, a post-filter seldom lowers the RD cost.
MIN_STEP_WITHOUT_RESIDUAL = 6.0  # Below this nominal step, the residual layer is usually large.


def _sample_mosaic(source: Samples) -> Samples:
    def get_indices(length: int) -> Integers:
        centers = (np.arange(MOSAIC_CROPS_PER_SIDE) + 0.5) * length / MOSAIC_CROPS_PER_SIDE
        starts = (centers - MOSAIC_CROP_SIZE / 2).astype(int) // BLOCK_SIZE * BLOCK_SIZE
        return (starts[:, None] + np.arange(MOSAIC_CROP_SIZE)).ravel().clip(0, length - 1)

    return source[np.ix_(*map(get_indices, source.shape[:2]))]


class SizeEstimator:
    """Relates the nominal step to the size in bytes of the bitstream that `encoder` writes."""

    def __init__(self, encoder: LossyEncoder) -> None:
        self._encoder, self._distortion = encoder, encoder.engine.config.distortion
        is_tiled = encoder.grid.tile_count > 1
        self._mosaic = (
            _sample_mosaic(encoder.reference.samples) if is_tiled else encoder.reference.samples
        )
        self._rate_model = RateModel(self._mosaic, encoder.source.sample_range, self._distortion)
        self._overhead = len(encoder.serialize_file(encoder.create_plan(MAX_STEP), []))
        self._cached_step, self._cached_tiles = 0.0, list[QuantizedTile]()
        self._correction = 0.0

    def estimate_step(self, size: float) -> float:
        """Return the nominal step at which a typical image with this spectrum has `size` bytes."""
        # The step must keep rising as `size` falls, even below the overhead.
        latent_size = max(size - self._overhead, size / self._overhead)
        bpp = compute_bpp(latent_size, self._encoder.grid.height, self._encoder.grid.width)
        return float(to_nominal_step(self._rate_model.estimate_step(bpp), self._distortion))

    def can_estimate_size(self, nominal_step: float) -> bool:
        """Return whether `estimate_size` is accurate at `nominal_step`."""
        is_large = self._encoder.grid.tile_count > MAX_CACHED_TILES
        is_accurate = is_large or nominal_step > MIN_STEP_WITHOUT_RESIDUAL
        return is_accurate and not self._encoder.patch_encoder

    def estimate_size(self, nominal_step: float) -> float:
        """Return the size at effort 1: from a mosaic, or else from the coded latents."""
        encoder = self._encoder
        if encoder.grid.tile_count > MAX_CACHED_TILES:
            fraction = self._mosaic.size / encoder.reference.samples.size
            mosaic = self._mosaic_encoder.encode_image(nominal_step)
            return self._overhead + len(mosaic.data) / fraction
        plan = encoder.create_plan(nominal_step)
        if nominal_step != self._cached_step:
            self._cached_step = nominal_step
            self._cached_tiles = list(encoder.quantize_tiles(plan, effort=1))
        size = len(
            encoder.serialize_file(plan, [tile.coded.packets for tile in self._cached_tiles])
        )
        filter_count = plan.uses_post_filter * len(self._cached_tiles)
        filter_size = filter_count * get_filter_size(self._mosaic.shape[2])
        return size + min(filter_size, MAX_FILTER_FRACTION * size) + self._correction

    def calibrate_estimate(self, nominal_step: float, actual_size: int) -> None:
        """Offset later estimates, so that the one for `nominal_step` is `actual_size`."""
        self._correction += actual_size - self.estimate_size(nominal_step)

    def get_cached_tiles(self, nominal_step: float) -> list[QuantizedTile] | None:
        """Return the latents for `nominal_step`, if the last estimate has coded them."""
        is_cached = nominal_step == self._cached_step and self._encoder.image_encoder.effort == 1
        return self._cached_tiles if is_cached else None

    @cached_property
    def _mosaic_encoder(self) -> LossyEncoder:
        image = RasterImage.from_array(self._mosaic)
        grid = TileGrid.from_size(*self._mosaic.shape[:2])
        source = LossySource(self._mosaic, self._encoder.source.sample_range)
        image_encoder = ImageEncoder(image, grid, WorkerPool())
        return LossyEncoder(image_encoder, source, self._encoder.engine, RoiMap())
