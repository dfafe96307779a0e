"""Selection of the residual layer's block modes, so that the error bound holds."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from rdcodec.coding.residual_layer import MODE_FILL, MODE_FINEST, RESIDUAL_BLOCK_SIZE
from rdcodec.common.arrays import Samples
from rdcodec.common.parallel import WorkerPool
from rdcodec.common.tiling import TileGrid, downscale_rectangle
from rdcodec.encoder.error_map import MAX_RMS_ERROR, SUBBLOCK_SIZE, ErrorMap, compute_squared_errors
from rdcodec.encoder.flat_blocks import compute_ripple, find_flat_blocks
from rdcodec.encoder.quantization_plan import QuantizationPlan
from rdcodec.encoder.recompression import detect_previous_residual, get_recompression_weight
from rdcodec.encoder.residual_encoder import encode_residual_layer, simulate_residual_layer

BlockModes = NDArray[np.uint8]  # One for each residual block of the padded image.

# Blocks are refined in order of their error, since the worst ones alone may be enough. The error
# threshold starts at this fraction of the bound, and its square decays by this factor.
INITIAL_THRESHOLD, THRESHOLD_DECAY = 0.9, 0.7


@dataclass(frozen=True)
class ResidualLayer:
    """The result of enforcing the error bound."""

    payloads: dict[int, bytes]  # By tile index, for the tiles that need a chunk.
    modes: BlockModes
    squared_error: float  # Summed over pixels and averaged over channels, in 8-bit code values.


def enforce_error_bound(
    source: Samples,
    base: Samples,
    grid: TileGrid,
    plan: QuantizationPlan,
    error_weights: NDArray[np.float32] | float,
    workers: WorkerPool,
    recovered_tiles: Mapping[int, float] | None = None,
    min_modes: BlockModes | None = None,
) -> ResidualLayer:
    """Return the residual layer that brings the synthesized `base` within the bound of `source`.

    `error_weights` scales each subblock's squared error. `recovered_tiles` maps the index of each
    tile whose symbols were recovered from an earlier generation to its lattice alignment.
    `min_modes` are used whether or not the bound needs them.
    """
    search = _BlockModeSearch(source, base, grid, plan, error_weights)
    workers.run(lambda item: search.restore_modes(*item), (recovered_tiles or {}).items())
    if min_modes is not None:
        np.maximum(search.modes, min_modes, out=search.modes)
    indices = range(grid.tile_count)
    workers.run(search.fill_flat_blocks, indices)
    search.refine_modes(workers)
    payloads = {index: x for index, x in enumerate(workers.map(search.encode_tile, indices)) if x}
    squared_error = float(search.errors.squared_errors.sum(dtype=np.float64))
    return ResidualLayer(payloads, search.modes, squared_error)


class _BlockModeSearch:
    def __init__(
        self,
        source: Samples,
        base: Samples,
        grid: TileGrid,
        plan: QuantizationPlan,
        error_weights: NDArray[np.float32] | float,
    ) -> None:
        self._source, self._base, self._plan = source, base, plan
        self._quantizer = plan.residual_quantizer
        self._tiles = [grid.clip_to_image(tile) for tile in grid]
        self.errors = ErrorMap(grid.height, grid.width, plan.nominal_step, error_weights)
        self.modes = np.zeros([n // RESIDUAL_BLOCK_SIZE for n in grid.padded_shape], np.uint8)

    def _get_tile(self, index: int) -> tuple[Samples, Samples, BlockModes]:
        tile = self._tiles[index]
        modes = self.modes[downscale_rectangle(tile, RESIDUAL_BLOCK_SIZE)]
        return self._source[tile], self._base[tile], modes

    def restore_modes(self, index: int, lattice_alignment: float) -> None:
        source, base, modes = self._get_tile(index)
        modes[...] = detect_previous_residual(source, base, self._quantizer)[0]
        if weight := get_recompression_weight(self._plan.nominal_step, lattice_alignment):
            self.errors.weights[downscale_rectangle(self._tiles[index], SUBBLOCK_SIZE)] = weight

    def fill_flat_blocks(self, index: int) -> None:
        source, base, modes = self._get_tile(index)
        if (is_flat := find_flat_blocks(source)).any():
            ripple = compute_ripple(source, base, is_flat)
            # Dither would turn any error into noise.
            is_dithered = self._plan.reconstructor.synthesizes_texture
            max_ripple = 0 if is_dithered else self._quantizer.sample_range.scale
            modes[is_flat] = MODE_FILL * (ripple > max_ripple)

    def refine_modes(self, workers: WorkerPool) -> None:
        workers.run(self._measure_errors, range(len(self._tiles)))
        max_rms_error = MAX_RMS_ERROR * self._plan.nominal_step
        threshold = (INITIAL_THRESHOLD * max_rms_error) ** 2
        while (is_failing := self.errors.find_failing_blocks()).any():
            errors = self.errors.compute_block_errors() * (is_failing & (self.modes < MODE_FINEST))
            if not errors.any():
                break  # MODE_FINEST meets the bound, but may miss one that weights tighten.
            while threshold >= errors.max():
                threshold *= THRESHOLD_DECAY
            is_refined = errors > threshold
            self.modes += is_refined
            changed = [
                index
                for index, tile in enumerate(self._tiles)
                if is_refined[downscale_rectangle(tile, RESIDUAL_BLOCK_SIZE)].any()
            ]
            workers.run(self._measure_errors, changed)
            threshold *= THRESHOLD_DECAY

    def _measure_errors(self, index: int) -> None:
        source, result, modes = self._get_tile(index)
        if modes.any():
            result = simulate_residual_layer(source, result, modes, self._quantizer)
        errors = compute_squared_errors(source, result, self._quantizer.sample_range.scale)
        self.errors.squared_errors[downscale_rectangle(self._tiles[index], SUBBLOCK_SIZE)] = errors

    def encode_tile(self, index: int) -> bytes:
        source, base, modes = self._get_tile(index)
        if not modes.any():
            return b""
        tables = self._plan.engine.entropy_model.scale_tables
        return encode_residual_layer(source, base, modes, self._quantizer, tables)
