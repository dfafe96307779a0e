"""A network's ONNX graphs, whose constants refer to the stored weights."""

import copy
from collections.abc import Mapping
from typing import Any

import numpy as np

from rdcodec.bitstream.constants import RATE_CONDITION_SCALE
from rdcodec.entropy.frequency_table import SYMBOL_LIMIT
from rdcodec.inference.derived_constants import Array
from rdcodec.models.export.frequency_tables import TABLE_COUNT, TABLES_PER_LOG_UNIT
from rdcodec.models.export.preview_heads import HEAD_STRIDE, compute_preview_features
from rdcodec.models.network.context_model import HYPERLATENT_LIMIT
from rdcodec.models.network.model import MIN_LOG_SCALE, Network
from rdcodec.models.ops.fixed_point_ops import FixedPointValue
from rdcodec.models.ops.gradient_ops import GradientOps
from rdcodec.models.ops.graph_recorder import PER_IMAGE, RATE_INPUT, UINT8, ExportedGraph, Value
from rdcodec.models.ops.int8_ops import Int8Ops
from rdcodec.models.ops.moment_ops import MomentOps
from rdcodec.models.ops.moments import Moments
from rdcodec.models.ops.onnx_ops import Expression, OnnxOps
from rdcodec.models.ops.optimized_onnx_ops import OptimizedOnnxOps
from rdcodec.models.ops.protocol import SynthesisOps
from rdcodec.models.ops.symbolic_weights import SymbolicWeight

RATE_CONDITION = Value(RATE_INPUT, 1, stride=PER_IMAGE)


def _extract_graph(ops: OnnxOps, outputs: dict[str, Value]) -> ExportedGraph:
    return ops.recorder.extract_graphs([outputs])[0]


class GraphBuilder:
    """Builds the graphs of `network`, whose variables have the values in `stored_weights`."""

    def __init__(self, network: Network, stored_weights: Mapping[str, Array]) -> None:
        self._weights = {
            name: SymbolicWeight.from_stored(name, value) for name, value in stored_weights.items()
        }
        # A deep copy takes the objects in its memo as already copied, which replaces each variable.
        memo = {id(x): self._weights[name] for name, x in network.weights.variables.items()}
        self._analysis, self._hyperanalysis, self._synthesis, self._context = copy.deepcopy(
            (network.analysis, network.hyperanalysis, network.synthesis, network.context), memo
        )
        shapes = network.architecture.slice_shapes
        self._hyperlatent_channels = shapes[0][0]
        self._slices = [
            Value(f"latents{n}", channels, stride=stride)
            for n, (channels, stride) in enumerate(shapes[1:], 1)
        ]
        self._noise = Value("noise", network.architecture.noise_channels)

    def build_graphs(self, preview_slice_counts: Mapping[int, int]) -> dict[str, ExportedGraph]:
        """Return every graph by name, with one preview for each downscale factor given."""
        previews = preview_slice_counts.items()
        return {
            "analysis": self._build_analysis(),
            "synthesis": self._build_synthesis(),
            "gradient": self._build_gradient(),
            "uncertainty": self._build_uncertainty(),
            **{f"preview{factor}": self._build_preview(factor, n) for factor, n in previews},
            **{f"context{n}": graph for n, graph in enumerate(self._build_contexts(), 1)},
        }

    def _build_analysis(self) -> ExportedGraph:
        """From a normalized image to its slices."""
        ops = OptimizedOnnxOps()
        latents = self._analysis(ops, Value("picture", 3, stride=1), RATE_CONDITION)
        hyperlatents = self._hyperanalysis(ops, latents[-1])
        slices = [
            ops.clip(hyperlatents, -HYPERLATENT_LIMIT, HYPERLATENT_LIMIT),
            *self._context.to_slices(ops, latents),
        ]
        return _extract_graph(ops, {f"latents{n}": part for n, part in enumerate(slices)})

    def _synthesize(self, ops: SynthesisOps) -> Value:
        latents = self._context.from_slices(ops, self._slices)
        return self._synthesis(ops, latents, RATE_CONDITION, self._noise)

    def _build_synthesis(self) -> ExportedGraph:
        """From slices to a normalized image."""
        ops = OptimizedOnnxOps()
        return _extract_graph(ops, {"picture": self._synthesize(ops)})

    def _build_preview(self, factor: int, slice_count: int) -> ExportedGraph:
        """From the first `slice_count` slices to a normalized image downscaled by `factor`."""
        ops = OptimizedOnnxOps()
        kernel, rate_kernel, bias = (
            self._weights[f"preview{factor}.{name}"] for name in ("kernel", "rate_kernel", "bias")
        )
        latents = self._context.from_slices(ops, self._slices[: slice_count - 1])
        features = compute_preview_features(ops, self._synthesis, factor, latents, RATE_CONDITION)
        image = ops.add(
            ops.conv(features, kernel, bias, padded=False),
            ops.conv(RATE_CONDITION, rate_kernel, 0 * bias, padded=False),
        )
        return _extract_graph(ops, {"picture": ops.depth_to_space(image, HEAD_STRIDE)})

    def _build_gradient(self) -> ExportedGraph:
        """From slices and a gradient at the synthesis's output to the gradients at the slices."""
        backend = OptimizedOnnxOps()
        ops = GradientOps(backend, self._slices)
        gradients = ops.backpropagate(self._synthesize(ops), Value("pull", 3, stride=1))
        return _extract_graph(backend, {f"gradient{n}": x for n, x in enumerate(gradients, 1)})

    def _build_uncertainty(self) -> ExportedGraph:
        """From each latent's mean and variance to the variance of the synthesis's output."""
        backend = OnnxOps()  # Winograd's rounding errors could make a variance negative.
        ops = MomentOps(backend)
        slices = [
            Moments(*(Expression(name, x.channels, backend) for name in (x.name, f"variances{n}")))
            for n, x in enumerate(self._slices, 1)
        ]
        rate_condition, noise = (
            ops.constant(Expression(x.name, x.channels, backend))
            for x in (RATE_CONDITION, self._noise)
        )
        image = self._synthesis(ops, self._context.from_slices(ops, slices), rate_condition, noise)
        return _extract_graph(backend, {"variance": image.variance})

    def _build_contexts(self) -> list[ExportedGraph]:
        """For each slice from 1, the graph that predicts its means and table indices."""
        ops: Any = Int8Ops()  # The context model uses only part of the `Ops` in `ContextOps`.
        stages: list[dict[str, Value]] = []

        def add_symbols(channels: int) -> FixedPointValue:
            return ops.add_input(f"symbols{len(stages)}", channels, SYMBOL_LIMIT + 1)

        def code_slice(means: FixedPointValue, log_scales: FixedPointValue) -> FixedPointValue:
            zero_point, index = round(-MIN_LOG_SCALE * TABLES_PER_LOG_UNIT), len(stages) + 1
            log_scales = ops.float_ops.apply("Add", log_scales, 0.5)  # Ties then round up.
            codes = ops.to_uint8(log_scales, 1 / TABLES_PER_LOG_UNIT, zero_point)
            limits = np.uint8(0), np.uint8(TABLE_COUNT - 1)
            tables = ops.float_ops.apply("Clip", codes, *limits, output_type=UINT8)
            stages.append({f"means{index}": ops.to_float(means), f"tables{index}": tables})
            return add_symbols(means.channels)

        rate_condition = ops.add_input(RATE_INPUT, 1, 1, unit=1 / RATE_CONDITION_SCALE)
        self._context(ops, add_symbols(self._hyperlatent_channels), rate_condition, code_slice)
        return ops.float_ops.recorder.extract_graphs(stages)
