"""The parts of a model that are fitted to sample images after training."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import tensorflow as tf

from rdcodec.common.arrays import Doubles
from rdcodec.models.export import preview_heads
from rdcodec.models.export.frequency_tables import SymbolHistogram
from rdcodec.models.network.model import Network
from rdcodec.models.ops.tracing import trace_function

MAX_PREVIEW_PIXELS = 8_000_000  # The heads have a few thousand weights, so more data adds nothing.


@dataclass(frozen=True)
class Calibration:
    """The latents' frequency tables, and the preview heads' weights by stored name."""

    latent_tables: list[list[int]]
    preview_slice_counts: dict[int, int]  # By downscale factor; empty if there were no images.
    preview_weights: dict[str, Doubles]


def calibrate_network(network: Network, batches: Iterable[tuple[Any, Any]]) -> Calibration:
    """Fit the frequency tables and preview heads to `batches` of (pixels, quantization steps)."""
    levels = preview_heads.get_preview_levels(network.architecture)

    @trace_function
    def quantize(pixels: tf.Tensor, steps: tf.Tensor) -> tuple[Any, ...]:
        quantized = network.quantize(network.analyze(tf.cast(pixels, tf.float32), steps), steps)
        return quantized.symbols, quantized.log_scales, quantized.decoded

    @trace_function
    def compute_equations(steps: tf.Tensor, *latents: tf.Tensor) -> dict[int, tf.Tensor]:
        ops, synthesis = network.ops, network.synthesis
        condition = network.compute_rate_condition(steps)
        images = synthesis(ops, latents, condition, network.sample_noise(latents[0], (0, 0)))
        return {
            factor: preview_heads.compute_normal_equations(
                preview_heads.compute_preview_features(
                    ops, synthesis, factor, latents[n + 1 :], condition
                ),
                condition,
                images,
                steps,
            )
            for factor, n in levels.items()
        }

    histogram, pixel_count = SymbolHistogram(), 0
    equations: dict[int, Doubles] = {}
    for pixels, steps in batches:
        symbols, log_scales, latents = quantize(pixels, steps)
        histogram.add(symbols.numpy(), log_scales.numpy())
        if pixel_count < MAX_PREVIEW_PIXELS:
            pixel_count += int(tf.size(pixels)) // 3
            for factor, terms in compute_equations(steps, *latents).items():
                equations[factor] = equations.get(factor, 0) + terms.numpy()
    weights: dict[str, Doubles] = {}
    for factor, total in equations.items():
        weights |= preview_heads.solve_preview_head(factor, total)
    slice_counts = {
        factor: preview_heads.count_preview_slices(network.architecture, levels[factor])
        for factor in equations
    }
    return Calibration(histogram.fit_tables(), slice_counts, weights)
