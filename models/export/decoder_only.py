"""Reduction of a superseded model to what its bitstreams need for decoding."""

import safetensors.numpy

from rdcodec.errors import InvalidArgumentError
from rdcodec.inference.derived_constants import CONSTANTS_MEMBER
from rdcodec.inference.model_config import CONFIG_MEMBER
from rdcodec.inference.model_file import WEIGHTS_MEMBER, ModelFile
from rdcodec.models.export.packing import write_archive


def strip_encoder(model: ModelFile) -> bytes:
    """Return `model` with only the decoder's graphs, unchanged, and the weights that they use."""
    if model.config.format_version == 1:
        raise InvalidArgumentError(
            "a format 1 model must be upgraded before its encoder is removed"
        )
    graph_names = [
        "synthesis",
        *(f"preview{factor}" for factor in model.config.preview_slice_counts),
        *(f"context{index}" for index in range(1, len(model.config.slices))),
    ]
    weights = model.constant_table.get_used_weights(graph_names)
    names = CONFIG_MEMBER, CONSTANTS_MEMBER, *(f"{name}.onnx" for name in graph_names)
    members = {name: model.read_member(name) for name in names}
    return write_archive(members | {WEIGHTS_MEMBER: safetensors.numpy.save(weights)})
