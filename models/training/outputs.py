"""Writes a run's checkpoint, snapshot and loss history without blocking the training loop."""

from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace

from rdcodec.common.filesystem import write_atomically
from rdcodec.models.training.backend import TrainingBackend
from rdcodec.models.training.checkpoint import Arrays, save_checkpoint
from rdcodec.models.training.config import TrainingConfig
from rdcodec.models.training.reporting import format_loss_table, render_loss_plot
from rdcodec.models.training.snapshot import Snapshot
from rdcodec.models.training.state import TrainingState


class OutputWriter:
    """Writes on one background thread. A write error is raised by the next call."""

    def __init__(self, config: TrainingConfig, backend: TrainingBackend, image_count: int) -> None:
        self._config, self._backend, self._image_count = config, backend, image_count
        self._executor = ThreadPoolExecutor(1)
        self._pending_write: Future[None] | None = None

    def start_write(self, state: TrainingState, include_plot: bool) -> None:
        """Capture `state` and the backend's variables, and start writing them."""
        self.wait_for_write()
        if self._backend.is_chief:
            state = replace(
                state, losses=[*state.losses], validation_losses=[*state.validation_losses]
            )
            self._pending_write = self._executor.submit(
                self._write_files, self._backend.capture_variables(), state, include_plot
            )

    def wait_for_write(self) -> None:
        """Block until the last write has finished."""
        if self._pending_write:
            self._pending_write.result()

    def _write_files(
        self, fetch_variables: Callable[[], Arrays], state: TrainingState, include_plot: bool
    ) -> None:
        config, variables = self._config, fetch_variables()
        weights = {name: variables[name] for name in self._backend.weight_names}
        records = state.build_records(config, self._image_count)
        Snapshot(weights, self._backend.architecture, records).write(config.snapshot_path)
        save_checkpoint(config, variables, state)
        write_atomically(config.loss_table_path, format_loss_table(state))
        if include_plot and state.losses:
            write_atomically(config.loss_plot_path, render_loss_plot(state))
