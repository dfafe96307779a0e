"""The loss history as TensorBoard events."""

from pathlib import Path

import tensorflow as tf

from rdcodec.errors import FileAccessError, wrap_errors
from rdcodec.models.training.state import TrainingState


class TensorBoardLog:
    """Replaces the event files in `directory`, so that a resumed run shows each iteration once."""

    def __init__(self, directory: Path) -> None:
        with wrap_errors(f"cannot write {directory}", FileAccessError):
            for path in directory.glob("events.out.tfevents.*"):
                path.unlink()
            self._writer = tf.summary.create_file_writer(str(directory), max_queue=1000)
        self._last_iterations = {"loss/training": -1, "loss/validation": -1}

    def append_losses(self, state: TrainingState) -> None:
        """Write the losses in `state` that have not been written yet."""
        series = enumerate(state.losses, 1), state.validation_losses
        with self._writer.as_default():
            for tag, points in zip(self._last_iterations, series, strict=True):
                for iteration, loss in points:
                    if iteration > self._last_iterations[tag]:
                        tf.summary.scalar(tag, loss, iteration)
                        self._last_iterations[tag] = iteration
        self._writer.flush()
