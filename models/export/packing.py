"""Writing of the model archive."""

import io
import zipfile
from collections.abc import Container, Mapping

import numpy as np
import safetensors.numpy

from rdcodec.errors import InvalidModelError
from rdcodec.inference.derived_constants import CONSTANTS_MEMBER, Array
from rdcodec.inference.model_config import CONFIG_MEMBER, ModelConfig, serialize_config
from rdcodec.inference.model_file import WEIGHTS_MEMBER
from rdcodec.models.ops.graph_recorder import ExportedGraph
from rdcodec.models.ops.symbolic_weights import serialize_constants


def round_to_float16(weights: Mapping[str, Array]) -> dict[str, Array]:
    """Return `weights` as they are stored, and raise an error if any is out of range."""
    for name, values in weights.items():
        if not (largest := np.abs(values).max()) <= np.finfo(np.float16).max:
            raise InvalidModelError(
                f"the weights {name} have diverged to {largest:g}; train with a lower learning rate"
            )
    return {name: values.astype(np.float16) for name, values in weights.items()}


def pack_model(
    config: ModelConfig,
    graphs: Mapping[str, ExportedGraph],
    weights: Mapping[str, Array],
) -> bytes:
    """Return the model file that holds `config`, and `graphs` and `weights` by name."""
    for name, graph in graphs.items():
        if not all(np.isfinite(constant.value).all() for constant in graph.constants.values()):
            raise InvalidModelError(f"the graph {name} has a constant that is not finite")
    members = {
        CONFIG_MEMBER: serialize_config(config),
        CONSTANTS_MEMBER: serialize_constants({name: x.constants for name, x in graphs.items()}),
        WEIGHTS_MEMBER: safetensors.numpy.save(dict(weights)),
        **{f"{name}.onnx": graph.model.SerializeToString() for name, graph in graphs.items()},
    }
    # Deflate would save 7% of the weights, and lengthen the start of every command.
    return write_archive(members, uncompressed_names={WEIGHTS_MEMBER})


def write_archive(members: Mapping[str, bytes], uncompressed_names: Container[str] = ()) -> bytes:
    """Return the zip archive of `members`, by name."""
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as archive:
        for name, data in members.items():
            method = zipfile.ZIP_STORED if name in uncompressed_names else zipfile.ZIP_DEFLATED
            # A bare ZipInfo has a fixed date, so that equal models have equal hashes.
            archive.writestr(zipfile.ZipInfo(name), data, method)
    return packed.getvalue()
