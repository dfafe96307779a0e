"""Conversion of a format 1 model to a format 2 model that decodes the same bitstreams."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np
import onnx

from rdcodec.common.arrays import Floats, Integers
from rdcodec.entropy.frequency_table import SYMBOL_LIMIT
from rdcodec.errors import InvalidArgumentError, InvalidModelError
from rdcodec.inference.engine import Engine
from rdcodec.inference.model_config import MODEL_FORMAT
from rdcodec.inference.model_file import ModelFile
from rdcodec.models.export.calibration import calibrate_network
from rdcodec.models.export.graph_builders import GraphBuilder
from rdcodec.models.export.model_import import import_network
from rdcodec.models.export.packing import pack_model, round_to_float16
from rdcodec.models.ops.graph_recorder import ExportedGraph
from rdcodec.models.ops.symbolic_weights import SymbolicWeight

MAX_SYNTHESIS_ERROR = 1e-5  # Relative to the output's largest magnitude.


def _is_gamma(weight: SymbolicWeight) -> bool:
    if weight.operator == "weight":
        return weight.parameter.endswith(".gamma_root")
    return any(map(_is_gamma, weight.operands))


def _match_gamma_precision(graph: ExportedGraph, original: bytes) -> ExportedGraph:
    """Round GDN's gamma to float16 in `graph`, if the `original` graph has float16 kernels."""
    initializers = onnx.load_model_from_string(original).graph.initializer
    if all(tensor.data_type != onnx.TensorProto.FLOAT16 for tensor in initializers):
        return graph
    rounded = {
        name: weight.apply("cast", "float16").apply("cast", "float32")
        for name, weight in graph.constants.items()
        if _is_gamma(weight)
    }
    return replace(graph, constants=graph.constants | rounded)


def _decode_random_symbols(
    engine: Engine, rate_condition: int, values: list[int]
) -> tuple[list[Floats], list[Integers]]:
    """Return the slices and table indices for symbols that are drawn from `values`."""
    recorded, rng = [], np.random.default_rng(0)

    def code_slice(_index: int, _rectangle: Any, _means: Floats, tables: Integers) -> Integers:
        recorded.append(tables)
        return rng.choice(values, tables.shape)

    return engine.entropy_model.run_context_model(256, 256, rate_condition, code_slice), recorded


def _check_equivalence(original: Engine, upgraded: Engine) -> None:
    for rate_condition, values in (
        (-256, [-SYMBOL_LIMIT, -40, 0, 7, SYMBOL_LIMIT + 1]),
        (3, [-9, -2, -1, 0, 1, 3]),
        (256, [-1, *[0] * 20, 1]),
    ):
        slices, tables = _decode_random_symbols(original, rate_condition, values)
        new_slices, new_tables = _decode_random_symbols(upgraded, rate_condition, values)
        if not all(map(np.array_equal, [*slices, *tables], [*new_slices, *new_tables])):
            raise InvalidModelError("the model's context graphs do not match its weights")
    expected, actual = (x.synthesize(slices, rate_condition) for x in (original, upgraded))
    if not np.abs(actual - expected).max() <= MAX_SYNTHESIS_ERROR * np.abs(expected).max():
        raise InvalidModelError("the model's synthesis graph does not match its weights")


def upgrade_model(model: ModelFile, batches: Iterable[tuple[Any, Any]]) -> bytes:
    """Return `model` with its weights and tables, current graphs, and previews.

    The previews are fitted to `batches` of (pixels, quantization steps).
    """
    if (version := model.config.format_version) != 1:
        raise InvalidArgumentError(f"the model must have format 1, got format {version}")
    network = import_network(model)
    calibration = calibrate_network(network, batches)
    weights = model.read_weights() | round_to_float16(calibration.preview_weights)
    graphs = GraphBuilder(network, weights).build_graphs(calibration.preview_slice_counts)
    for name in ("analysis", "synthesis", "gradient"):
        graphs[name] = _match_gamma_precision(graphs[name], model.read_member(f"{name}.onnx"))
    config = replace(
        model.config,
        format_version=MODEL_FORMAT,
        preview_slice_counts=calibration.preview_slice_counts,
    )
    data = pack_model(config, graphs, weights)
    _check_equivalence(Engine(model), Engine(ModelFile(data)))
    return data
