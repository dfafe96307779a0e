"""The checkpoint: the weights, optimizer state and progress of a run, in one safetensors file."""

import json
from collections.abc import Mapping
from typing import Any

import safetensors
import safetensors.numpy
from numpy.typing import NDArray

from rdcodec.common.filesystem import write_atomically
from rdcodec.errors import CorruptDataError, FileAccessError, InvalidArgumentError, wrap_errors
from rdcodec.models.training.config import TrainingConfig
from rdcodec.models.training.state import TrainingState

# The options that a resumed run must not change.
FIXED_KEYS = ("trade_off", "distortion", "objective", "rv", "optimiser", "seed")

Arrays = Mapping[str, NDArray[Any]]


def save_checkpoint(config: TrainingConfig, variables: Arrays, state: TrainingState) -> None:
    """Replace `config.checkpoint_path` atomically."""
    flat_variables = {name: array.reshape(-1) for name, array in variables.items()}
    metadata = {"state": json.dumps(vars(state)), "job": json.dumps(config.to_record(FIXED_KEYS))}
    write_atomically(config.checkpoint_path, safetensors.numpy.save(flat_variables, metadata))


def load_checkpoint(config: TrainingConfig) -> tuple[Arrays, TrainingState]:
    """Return the variables, as flat arrays, and the state in `config.checkpoint_path`."""
    path = config.checkpoint_path
    if not path.exists():
        raise FileAccessError(f"{path}: there is no checkpoint to resume from")
    with wrap_errors(f"{path}: invalid checkpoint", CorruptDataError):
        with safetensors.safe_open(path, "numpy") as file:
            metadata = file.metadata()
        if json.loads(metadata["job"]) != config.to_record(FIXED_KEYS):
            raise InvalidArgumentError(
                f"{path}: the run was started with other options: {metadata['job']}"
            )
        return safetensors.numpy.load_file(path), TrainingState(**json.loads(metadata["state"]))


def select_variables(arrays: Arrays, shapes: Mapping[str, Any]) -> dict[str, NDArray[Any]]:
    """Return the entries of `arrays` that `shapes` names, reshaped to those shapes."""
    with wrap_errors("the stored variables do not match the network", InvalidArgumentError):
        return {name: arrays[name].reshape(shape) for name, shape in shapes.items()}
