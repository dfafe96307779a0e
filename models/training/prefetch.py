"""Samples batches ahead of the training loop, on worker threads or processes."""

import math
import mmap
import multiprocessing
import os
import signal
import threading
import warnings
from collections.abc import Callable
from concurrent.futures import Executor, Future, ProcessPoolExecutor, ThreadPoolExecutor, wait
from functools import partial

import numpy as np

from rdcodec.common.arrays import Floats, Samples
from rdcodec.common.parallel import count_available_threads, exit_with_parent

BatchSampler = Callable[[int], tuple[Samples, Floats]]  # Batch index -> (pixels, steps).

_process_state = threading.local()  # In a worker process, `fill_slot` is the inherited task.


def _fill_slot(slots: Samples, sample_batch: BatchSampler, batch_index: int) -> Floats:
    slots[batch_index % len(slots)], quantization_steps = sample_batch(batch_index)
    return quantization_steps


def _initialize_process(fill_slot: Callable[[int], Floats]) -> None:
    """Keep `fill_slot`, which `fork` passes without copying the images, and follow the parent."""
    _process_state.fill_slot = fill_slot
    os.setsid()  # The parent handles signals for the process group, and needs its workers then.
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    exit_with_parent()


def _fill_slot_in_process(batch_index: int) -> Floats:
    return _process_state.fill_slot(batch_index)


class BatchPrefetcher:
    """Calls `sample_batch` for the indices that follow the last one requested.

    Threads keep up with training on a CPU. An accelerator needs `use_processes`, to avoid the GIL.
    """

    def __init__(
        self, sample_batch: BatchSampler, batch_shape: tuple[int, ...], use_processes: bool
    ) -> None:
        worker_count = count_available_threads()
        shape = (2 * worker_count, *batch_shape)
        # Forked workers share an anonymous mapping. Unlike `multiprocessing.shared_memory`, it is
        # not limited by the size of /dev/shm (64 MB in a container) and cannot outlive a crash.
        self._slots = np.frombuffer(mmap.mmap(-1, math.prod(shape)), np.uint8).reshape(shape)
        self._task: Callable[[int], Floats] = partial(_fill_slot, self._slots, sample_batch)
        self._futures: dict[int, Future[Floats]] = {}
        self._pool: Executor
        if use_processes:
            context = multiprocessing.get_context("fork")
            self._pool = ProcessPoolExecutor(
                worker_count, context, _initialize_process, (self._task,)
            )
            self._task = _fill_slot_in_process
            with warnings.catch_warnings():
                # JAX warns about every fork. Its threads are idle now, and no worker calls it.
                warnings.filterwarnings("ignore", ".*fork")
                self._pool.submit(int).result()
        else:
            self._pool = ThreadPoolExecutor(worker_count)

    def get_batch(self, batch_index: int) -> tuple[Samples, Floats]:
        """Return `sample_batch(batch_index)`."""
        window = range(batch_index, batch_index + len(self._slots))
        # A task outside the window must finish before its slot is reused.
        wait([future for index, future in self._futures.items() if index not in window])
        self._futures = {
            index: self._futures.get(index) or self._pool.submit(self._task, index)
            for index in window
        }
        quantization_steps = self._futures[batch_index].result()
        return self._slots[batch_index % len(self._slots)].copy(), quantization_steps

    def close(self) -> None:
        """Stop the workers."""
        self._pool.shutdown(cancel_futures=True)
