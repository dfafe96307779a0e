"""The properties of a model file that are known without loading its graphs."""

from pathlib import Path
from typing import Any, TypedDict

from rdcodec.inference.model_registry import open_model


class ModelSummary(TypedDict):
    """What `rdcodec info` prints for a model file. Its keys are public."""

    model: str  # The hash that its bitstreams store.
    bytes: int
    distortion: str
    finest_step: float  # Quantization steps.
    coarsest_step: float
    default_step: float | None  # Set in a model that was trained for one lambda.
    preview_downscales: list[int]
    architecture: dict[str, Any]  # In the form that `train --architecture` reads.
    training: list[dict[str, Any]]  # One record for each run, oldest first.


def summarize_model(path: Path) -> ModelSummary:
    """Return the properties of the model file at `path`."""
    model = open_model(path)
    config = model.config
    return ModelSummary(
        model=model.hash.hex(),
        bytes=path.stat().st_size,
        distortion=config.distortion,
        finest_step=config.finest_step,
        coarsest_step=config.coarsest_step,
        default_step=config.default_step,
        preview_downscales=sorted(config.preview_slice_counts),
        architecture=config.architecture,
        training=config.training,
    )
