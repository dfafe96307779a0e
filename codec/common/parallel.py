"""Parallelism across an image's tiles, a tile's partitions and worker processes."""

import os
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence, Sized
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import chain
from typing import TypeVar

from rdcodec.common.address_space import (
    BYTES_PER_THREAD,
    allocate_blas_buffer,
    get_address_space_limit,
)

Item = TypeVar("Item")
Result = TypeVar("Result")
# Called after each tile with the name of the stage and its completed fraction.
Progress = Callable[[str, float], None]

MAX_THREADS = 256


def count_available_threads() -> int:
    """Return the number of logical processors that this process may use."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def exit_with_parent() -> None:
    """Start a thread that ends this worker process when its parent process ends."""
    import multiprocessing

    def wait_for_parent() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    threading.Thread(target=wait_for_parent, daemon=True).start()


def run_round_robin(jobs: Sequence[Iterable[Callable[[], None]]], parallel: bool) -> None:
    """Call the functions that `jobs` yield, one from each job in rotation.

    All jobs yield the same number of functions. With `parallel`, each job has its own thread, so
    the work that it does between two yields overlaps with the other jobs' functions.
    """
    if not parallel or len(jobs) == 1:
        for function in chain.from_iterable(zip(*jobs, strict=True)):
            function()
        return
    semaphores = [threading.Semaphore(index == 0) for index in range(len(jobs))]
    has_failed = threading.Event()

    def run_job(index: int) -> None:
        try:
            for function in jobs[index]:
                semaphores[index].acquire()
                if has_failed.is_set():
                    return
                function()
                semaphores[(index + 1) % len(jobs)].release()
        except BaseException:
            has_failed.set()
            for semaphore in semaphores:
                semaphore.release()
            raise

    with ThreadPoolExecutor(len(jobs) - 1) as executor:
        futures = [executor.submit(run_job, index) for index in range(1, len(jobs))]
        run_job(0)
    for future in futures:
        future.result()


class WorkerPool:
    """Divides `threads` (default: all processors) among at most `tile_count` workers.

    Each worker may use `threads_per_worker` threads within its tile.
    """

    def __init__(
        self, threads: int | None = 1, tile_count: int = 1, progress: Progress | None = None
    ) -> None:
        threads = min(threads or count_available_threads(), MAX_THREADS)
        self._worker_count = min(threads, tile_count)
        if limit := get_address_space_limit():
            # Concurrent workers would each need a BLAS buffer, whose allocation cannot fail safely.
            threads, self._worker_count = max(1, min(threads, limit // BYTES_PER_THREAD)), 1
            allocate_blas_buffer()
        self._tile_count, self._progress = tile_count, progress
        self.threads_per_worker = threads // self._worker_count
        self._executor = ThreadPoolExecutor(self._worker_count)

    def __enter__(self) -> "WorkerPool":
        return self

    def __exit__(self, *_: object) -> None:
        self._executor.shutdown(cancel_futures=True)

    def map(
        self, function: Callable[[Item], Result], items: Iterable[Item], stage: str | None = None
    ) -> Iterator[Result]:
        """Yield the results in order, and report progress if `stage` names the work.

        At most one item per worker is submitted ahead, so memory does not grow with `items`.
        """
        total = len(items) if isinstance(items, Sized) else self._tile_count
        is_serial = self._worker_count == 1
        results = map(function, items) if is_serial else self._map_in_parallel(function, items)
        for count, result in enumerate(results, 1):
            if stage and self._progress:
                self._progress(stage, min(1.0, count / total))
            yield result

    def run(
        self, function: Callable[[Item], object], items: Iterable[Item], stage: str | None = None
    ) -> None:
        """Like `map`, but discard the results."""
        deque(self.map(function, items, stage), maxlen=0)

    def _map_in_parallel(
        self, function: Callable[[Item], Result], items: Iterable[Item]
    ) -> Iterator[Result]:
        pending: deque[Future[Result]] = deque()
        for item in items:
            pending.append(self._executor.submit(function, item))
            if len(pending) > self._worker_count:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
