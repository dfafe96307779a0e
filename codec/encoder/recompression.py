"""Limits generation loss, by recovering the symbols that an image was decoded from."""

import math

import numpy as np
from numpy.typing import NDArray

from rdcodec.coding.latent_coder import CodedTile
from rdcodec.coding.residual_layer import RESIDUAL_BLOCK_SIZE, ResidualQuantizer
from rdcodec.common.arrays import Floats, Samples
from rdcodec.common.blocks import merge_blocks, split_into_blocks
from rdcodec.encoder.error_map import MAX_RMS_ERROR
from rdcodec.encoder.tile_context import TileContext

# Lattice alignments above which a tile counts as decoded earlier, and as fully recovered.
DETECTION_ALIGNMENT, CONVERGED_ALIGNMENT = 0.08, 0.97
# The factor on each iteration's correction. Over-relaxation moves the symbols to which the
# analysis is barely sensitive.
RELAXATION_FACTORS = (1.0, 1.6, 1.3, 1.0)
# Below this nominal step not every symbol can be recovered, so a later generation gets a tighter
# bound: nine of them together then add less than half of the first one's squared error.
MIN_RECOVERABLE_STEP, RECOMPRESSION_RMS_ERROR = 5.3, 0.08
# A large residual layer has the same effect up to this nominal step, and lowers the alignment.
MIN_RELIABLE_STEP, MIN_RECOVERED_ALIGNMENT = 10.0, 0.78
# A block is assumed to have had mode 1, or 2, if that leaves less than this fraction of its error.
DETECTION_ERROR_RATIOS = (0.9, 0.6)


def recover_previous_symbols(context: TileContext, coded: CodedTile) -> CodedTile:
    """Return the tile coded with the symbols that it was decoded from, starting from `coded`.

    The analysis is not exactly the inverse of the synthesis, so plain rounding would add error in
    every generation. The previous latents are the fixed point of this iteration.
    """
    # At fine steps the residual layer dominates the correction, and over-relaxation diverges.
    max_factor = math.inf if context.plan.nominal_step > MIN_RELIABLE_STEP else 1.0
    for factor in RELAXATION_FACTORS:
        base, _ = context.reconstruct_samples(coded.decoded, use_all_taps=False)
        _, samples = detect_previous_residual(
            context.source.samples, base, context.plan.residual_quantizer
        )
        triples = zip(coded.decoded, context.latents, context.analyze_samples(samples), strict=True)
        slices = [
            decoded + min(factor, max_factor) * (expected - actual)
            for decoded, expected, actual in triples
        ]
        coded = context.encode_slices(slices, use_dead_zone=False)
        if coded.lattice_alignment > CONVERGED_ALIGNMENT:
            break
    return coded


def detect_previous_residual(
    source: Samples, base: Samples, quantizer: ResidualQuantizer
) -> tuple[NDArray[np.uint8], Samples]:
    """Return the block modes that probably produced `source` from `base`, and their result."""
    source_grid, base_grid = (split_into_blocks(x, RESIDUAL_BLOCK_SIZE) for x in (source, base))
    source_blocks, base_blocks = (x.reshape(-1, *x.shape[2:]) for x in (source_grid, base_grid))

    def compute_errors(blocks: Samples) -> Floats:
        return np.square(np.subtract(source_blocks, blocks, dtype=np.float32)).sum((1, 2, 3))

    modes, best_blocks = np.zeros(len(base_blocks), np.uint8), base_blocks.copy()
    best_errors = compute_errors(base_blocks)
    for mode, max_ratio in enumerate(DETECTION_ERROR_RATIOS, 1):
        trial_modes = np.full_like(modes, mode)
        symbols = quantizer.quantize_residuals(source_blocks, base_blocks, trial_modes)
        blocks = quantizer.add_residuals(base_blocks, symbols, trial_modes)
        errors = compute_errors(blocks)
        is_better = errors < max_ratio * best_errors
        modes[is_better], best_errors[is_better] = mode, errors[is_better]
        best_blocks[is_better] = blocks[is_better]
    result = merge_blocks(best_blocks.reshape(base_grid.shape), base.shape)
    return modes.reshape(base_grid.shape[:2]), result


def get_recompression_weight(nominal_step: float, lattice_alignment: float) -> float | None:
    """Return the error weight that tightens a recovered tile's bound, or None if it needs none."""
    is_aligned = lattice_alignment >= MIN_RECOVERED_ALIGNMENT
    if nominal_step >= (MIN_RECOVERABLE_STEP if is_aligned else MIN_RELIABLE_STEP):
        return None
    return (MAX_RMS_ERROR / RECOMPRESSION_RMS_ERROR) ** 2
