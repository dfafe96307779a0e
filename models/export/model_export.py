"""Conversion of a trained network to a model file."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np

from rdcodec.inference.entropy_model import EntropyModel
from rdcodec.inference.model_config import ModelConfig
from rdcodec.inference.model_file import ModelFile
from rdcodec.inference.session import SessionConfig
from rdcodec.models.export.calibration import calibrate_network
from rdcodec.models.export.frequency_tables import LOG_SCALES, TABLE_COUNT, build_hyperlatent_tables
from rdcodec.models.export.graph_builders import GraphBuilder
from rdcodec.models.export.packing import pack_model, round_to_float16
from rdcodec.models.network.architecture import PHASE_COUNT
from rdcodec.models.network.model import Network, compute_dead_zone_offsets

MARGIN = 64


def export_model(
    network: Network,
    batches: Iterable[tuple[Any, Any]] = (),
    default_step: float | None = None,
    training: Iterable[dict[str, Any]] = (),
) -> bytes:
    """Return the model file of `network`, whose weights are first rounded to float16 in place.

    Args:
        batches: Pairs of (batch, rows, columns, 3) pixels and (batch,) quantization steps, to which
            the frequency tables and previews are fitted.
        default_step: The quantization step of a model that was trained for one lambda.
        training: The record of each run behind the weights, oldest first.
    """
    architecture, records = network.architecture, list(training)
    weights = round_to_float16(network.weights.get_values())
    network.weights.assign(weights)
    calibration = calibrate_network(network, batches)
    weights |= round_to_float16(calibration.preview_weights)
    graphs = GraphBuilder(network, weights).build_graphs(calibration.preview_slice_counts)
    hyperlatent_tables = build_hyperlatent_tables(network)
    table_indices = TABLE_COUNT + np.arange(len(hyperlatent_tables))
    config = ModelConfig(
        slices=architecture.slice_shapes,
        margin=MARGIN,
        finest_step=architecture.min_quantization_step,
        coarsest_step=architecture.max_quantization_step,
        default_step=default_step,
        distortion=records[-1]["distortion"] if records else "mse",
        tables=calibration.latent_tables + hyperlatent_tables,
        dead_zone_offsets=compute_dead_zone_offsets(LOG_SCALES).numpy().round(4).tolist(),
        hyperlatent_tables=table_indices.reshape(architecture.rate_classes, -1).tolist(),
        self_test_checksum=0,
        int8_slice_count=PHASE_COUNT
        * sum(len(level.groups) for level in architecture.levels if level.int8_context),
        noise_channels=architecture.noise_channels,
        noise_stride=architecture.levels[0].stride,
        preview_slice_counts=calibration.preview_slice_counts,
        architecture=architecture.to_json(),
        training=records,
    )
    draft = ModelFile(pack_model(config, graphs, weights))
    checksum = EntropyModel(draft, SessionConfig(optimize=False)).compute_self_test_checksum()
    return pack_model(replace(config, self_test_checksum=checksum), graphs, weights)
