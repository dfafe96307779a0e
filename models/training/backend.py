"""The interface between the training loop and the framework that computes the gradients."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np

from rdcodec.models.training.checkpoint import Arrays


class TrainingInputs(NamedTuple):
    """The inputs of one forward and backward pass, as NumPy or device arrays."""

    pixels: Any  # uint8, (batch, rows, columns, 3).
    quantization_steps: Any  # float32, (batch,).
    noise_seed: Any  # int32, (2,).
    learning_rate: Any  # float32 scalar.
    gradient_scale: Any  # float32 scalar: 1 / the number of batches in the iteration.
    is_last_batch: Any  # bool scalar. If false, the gradient is only accumulated.

    @classmethod
    def create_zeros(cls, batch_shape: tuple[int, ...]) -> "TrainingInputs":
        """Return inputs with the right shapes and types, for tracing and compilation."""
        return cls(
            np.zeros(batch_shape, np.uint8),
            np.zeros(batch_shape[0], np.float32),
            np.zeros(2, np.int32),
            np.zeros((), np.float32),
            np.zeros((), np.float32),
            np.zeros((), bool),
        )


class TrainingBackend(Protocol):
    """Holds the variables and runs the weight update."""

    is_chief: bool  # Whether this worker writes the output files.
    is_asynchronous: bool  # Whether `train_batch` returns before the device has finished.
    architecture: dict[str, Any]  # As in a model's description.
    weight_names: Sequence[str]  # The variables that are not optimizer state.

    def prepare_phases(self, phases: set[str]) -> None:
        """Block until `phases` can be trained without further compilation."""

    def transfer_batch(self, batch: tuple[Any, Any]) -> tuple[Any, Any]:
        """Copy (pixels, quantization steps) to the device. Called on a background thread."""

    def train_batch(self, phase: str, inputs: TrainingInputs) -> tuple[Any, Any]:
        """Return two scalars: the loss, and whether the accumulated gradient is finite."""

    def validate_batch(self, pixels: Any, quantization_steps: Any) -> Any:
        """Return the scalar loss of the rounded phase."""

    def update_eigenbases(self, blocking: bool) -> None:
        """Recompute SOAP's eigenbases. Unless `blocking`, they may take effect later."""

    def broadcast_elapsed_time(self, seconds: float) -> float:
        """Return the chief's value of `seconds`, so that all workers follow one schedule."""

    def capture_variables(self) -> Callable[[], Arrays]:
        """Copy all variables, and return a function that fetches the copy on any thread."""

    def set_variables(self, variables: Arrays) -> None:
        """Assign all variables from arrays that may be flat."""
