"""The training loop: schedule, validation and checkpoints. It does not import TensorFlow."""

import math
import sys
import time
from collections import deque
from collections.abc import Callable, Generator, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import partial
from itertools import count, islice
from typing import Any

import numpy as np
from tqdm import tqdm

from rdcodec.errors import CodecError
from rdcodec.models.optimizers.eigenbasis import UPDATE_INTERVAL, is_eigenbasis_update_due
from rdcodec.models.optimizers.schedule import compute_learning_rate_scale
from rdcodec.models.training.backend import TrainingBackend, TrainingInputs
from rdcodec.models.training.batches import BatchSource
from rdcodec.models.training.config import TrainingConfig
from rdcodec.models.training.outputs import OutputWriter
from rdcodec.models.training.prefetch import BatchPrefetcher
from rdcodec.models.training.reporting import format_status
from rdcodec.models.training.state import TrainingState
from rdcodec.models.training.termination import defer_sigterm

CHECKPOINT_INTERVAL_SECONDS = 60.0
MAX_VALIDATION_COUNT = 20
MAX_CONSECUTIVE_SKIPS = 50
MAX_PENDING_ITERATIONS = 3  # How far the host runs ahead of an asynchronous device.
BAR_FORMAT = "{desc} {percentage:3.0f}%|{bar}| {elapsed}<{remaining}{postfix}"
TERMINAL_INTERVAL_SECONDS, LOG_INTERVAL_SECONDS = 1.0, 10.0  # Between progress bar updates.


class TrainingLoop:
    """Trains the variables of `backend` on `source`, from `state` to the end of the schedule."""

    def __init__(
        self,
        config: TrainingConfig,
        backend: TrainingBackend,
        source: BatchSource,
        state: TrainingState,
    ) -> None:
        self.config, self.backend, self.source, self.state = config, backend, source, state
        self._pending_results: deque[list[tuple[Any, Any]]] = deque()  # One list per iteration.
        self._consecutive_skips = 0

    @property
    def progress(self) -> float:
        """The completed fraction of the run, in 0..1."""
        return self.state.compute_progress(self.config)

    def run(self, on_checkpoint: Callable[[TrainingState], None] = lambda state: None) -> None:
        """Train, and write the outputs periodically and at the end. SIGTERM writes them and exits.

        `on_checkpoint` is called with the state after each periodic or final write has started.
        """
        self.backend.prepare_phases(self.config.get_phases(self.progress))
        writer = OutputWriter(self.config, self.backend, self.source.image_count)

        def save_outputs(is_final: bool = False) -> None:
            self._collect_results()
            # Plotting holds the GIL long enough to starve an accelerator.
            writer.start_write(self.state, is_final or not self.backend.is_asynchronous)
            on_checkpoint(self.state)

        with defer_sigterm() as termination, closing(self._iter_batches()) as batches:
            self._train(batches, save_outputs, termination.is_set)
            if not termination.is_set():
                self.validate()
            save_outputs(is_final=True)
            writer.wait_for_write()

    def _train(
        self,
        batches: Iterator[Any],
        save_outputs: Callable[[], None],
        should_stop: Callable[[], bool],
    ) -> None:
        state, last_time = self.state, None
        next_save_time = next_status_time = -math.inf
        with tqdm(total=1.0, initial=self.progress, bar_format=BAR_FORMAT) as bar:
            is_terminal = sys.stderr.isatty()
            while self.progress < 1 and not should_stop():
                if len(state.validation_losses) <= self.progress * self._validation_count:
                    self.validate()
                self.train_iteration(batches)
                # The clock starts after the first iteration, which includes one-time setup.
                now = time.monotonic()
                duration, last_time = now - (last_time or now), now
                state.elapsed_seconds += self.backend.broadcast_elapsed_time(duration)
                if now >= next_save_time:
                    save_outputs()
                    next_save_time = now + CHECKPOINT_INTERVAL_SECONDS
                if now >= next_status_time or self.progress == 1:
                    bar.n = self.progress
                    bar.set_description_str(self.config.get_phase(bar.n), refresh=False)
                    bar.set_postfix_str(format_status(state))
                    interval = TERMINAL_INTERVAL_SECONDS if is_terminal else LOG_INTERVAL_SECONDS
                    next_status_time = now + interval

    def _iter_batches(self) -> Generator[tuple[Any, Any], None, None]:
        """Yield the remaining batches on the device. Each is transferred during the one before."""
        config, backend = self.config, self.backend
        sample_batch = partial(self.source.sample_batch, config.seed)
        prefetcher = BatchPrefetcher(sample_batch, config.batch_shape, backend.is_asynchronous)

        def load_batch(batch_index: int) -> tuple[Any, Any]:
            return backend.transfer_batch(prefetcher.get_batch(batch_index))

        with closing(prefetcher), ThreadPoolExecutor(1) as executor:
            first_index = self.state.iteration * config.batches_per_iteration
            future = executor.submit(load_batch, first_index)
            for batch_index in count(first_index + 1):
                batch, future = future.result(), executor.submit(load_batch, batch_index)
                yield batch

    def train_iteration(self, batches: Iterator[Any]) -> None:
        """Update the weights once, from the next `config.batches_per_iteration` of `batches`."""
        config, state, progress = self.config, self.state, self.progress
        scale = compute_learning_rate_scale(state.iteration, progress)
        batch_count, results = config.batches_per_iteration, []
        for index, (pixels, quantization_steps) in enumerate(islice(batches, batch_count)):
            inputs = TrainingInputs(
                pixels,
                quantization_steps,
                np.array([config.seed, state.iteration * batch_count + index], np.int32),
                np.array(config.learning_rate * scale, np.float32),
                np.array(1 / batch_count, np.float32),
                np.array(index == batch_count - 1),
            )
            results.append(self.backend.train_batch(config.get_phase(progress), inputs))
        self._pending_results.append(results)
        state.iteration += 1
        self._collect_results(MAX_PENDING_ITERATIONS if self.backend.is_asynchronous else 0)
        if config.optimizer == "soap" and is_eigenbasis_update_due(state.iteration):
            self.backend.update_eigenbases(blocking=state.iteration < UPDATE_INTERVAL)

    def _collect_results(self, max_pending: int = 0) -> None:
        """Record the losses of all but the last `max_pending` iterations, waiting for them."""
        while len(self._pending_results) > max_pending:
            losses, finite_flags = zip(*self._pending_results.popleft(), strict=True)
            self.state.losses.append(round(sum(map(float, losses)) / len(losses), 4))
            is_finite = bool(finite_flags[-1])
            self.state.skipped_count += not is_finite
            self._consecutive_skips = 0 if is_finite else self._consecutive_skips + 1
            if self._consecutive_skips == MAX_CONSECUTIVE_SKIPS:
                raise CodecError(
                    f"training diverged: {MAX_CONSECUTIVE_SKIPS} consecutive gradients were not "
                    f"finite; use less than learning_rate={self.config.learning_rate:g}"
                )

    def validate(self) -> None:
        """Record the validation loss of the current iteration, unless it is already recorded."""
        history, iteration = self.state.validation_losses, self.state.iteration
        if not history or history[-1][0] != iteration:
            batches = self.source.validation_batches
            losses = [self.backend.validate_batch(*batch) for batch in batches]
            history.append((iteration, round(sum(map(float, losses)) / len(losses), 6)))

    @property
    def _validation_count(self) -> float:
        """The number of validations. A short run has fewer, to bound their fraction of its time."""
        iterations = self.config.max_iterations or math.inf
        minutes = self.config.max_minutes or math.inf
        return min(MAX_VALIDATION_COUNT, iterations / 100, 2 * minutes)
