"""Running jobs in worker processes, on this machine or on a Dask cluster."""

import signal
import sys
from collections.abc import Iterator, Sequence
from concurrent.futures import (
    FIRST_COMPLETED,
    BrokenExecutor,
    Executor,
    Future,
    ProcessPoolExecutor,
    wait,
)
from contextlib import contextmanager
from importlib.util import find_spec

from rdcodec.cli.jobs.base import Job
from rdcodec.cli.jobs.results import Result, Status
from rdcodec.common.parallel import count_available_threads, exit_with_parent
from rdcodec.errors import InvalidArgumentError, wrap_errors

MAX_WINDOWS_PROCESSES = 61  # The limit of ProcessPoolExecutor there.
PENDING_JOBS_PER_WORKER = 4
MIN_CLUSTER_WORKERS = 64  # Assumed when sizing the queue, because a cluster can grow.


def execute_isolated(job: Job) -> Result:
    """Run `job`, and report a bug that it hits as its failure, so that the batch continues."""
    try:
        return job.execute()
    except Exception as error:
        return Result(job.source, Status.FAILED, reason=f"internal error: {error!r}")


def count_processes(thread_count: int, job_count: int) -> int:
    """Return the number of worker processes among which to divide `thread_count` threads."""
    limit = MAX_WINDOWS_PROCESSES if sys.platform == "win32" else thread_count
    return min(thread_count, job_count, limit)


def run_jobs(
    jobs: Sequence[Job], threads: int | None, scheduler: str | None = None
) -> Iterator[Result]:
    """Yield the result of each of `jobs` as it finishes.

    They run on the Dask cluster at the address `scheduler`, or else on `threads` local threads.
    """
    thread_count = threads or count_available_threads()
    process_count = count_processes(thread_count, len(jobs))
    if scheduler:
        with _connect_cluster(scheduler) as (executor, worker_count):
            yield from _submit_jobs(executor, worker_count, jobs, 1)
    elif process_count > 1:
        with _start_processes(process_count) as executor:
            yield from _submit_jobs(executor, process_count, jobs, thread_count // process_count)
    else:
        yield from map(execute_isolated, jobs)


def _submit_jobs(
    executor: Executor, worker_count: int, jobs: Sequence[Job], threads_per_job: int
) -> Iterator[Result]:
    """Keep a bounded number of jobs pending, so that memory does not grow with their number."""
    pending: dict[Future[Result], Job] = {}

    def collect_finished() -> Iterator[Result]:
        for future in wait(pending, return_when=FIRST_COMPLETED).done:
            job = pending.pop(future)
            yield _get_lost_result(job) if future.exception() else future.result()

    for job in jobs:
        if len(pending) >= worker_count * PENDING_JOBS_PER_WORKER:
            yield from collect_finished()
        try:
            pending[executor.submit(execute_isolated, job.with_threads(threads_per_job))] = job
        except BrokenExecutor:
            yield _get_lost_result(job)
    while pending:
        yield from collect_finished()


def _get_lost_result(job: Job) -> Result:
    return Result(job.source, Status.FAILED, reason="a worker process terminated; run again")


@contextmanager
def _connect_cluster(address: str) -> Iterator[tuple[Executor, int]]:
    if not find_spec("distributed"):
        raise InvalidArgumentError(
            "--scheduler needs Dask: in rdcodec's source directory, run `pip install '.[dask]'`"
        )
    from distributed import Client

    with wrap_errors(f"cannot connect to the scheduler {address}", InvalidArgumentError):
        client = Client(address, set_as_default=False)
    with client:
        worker_count = max(MIN_CLUSTER_WORKERS, sum(client.nthreads().values()))
        yield client.get_executor(pure=False), worker_count


def _initialize_worker() -> None:
    """Leave Ctrl-C to the parent process, and exit if the parent is killed."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    exit_with_parent()


@contextmanager
def _start_processes(count: int) -> Iterator[Executor]:
    """Use processes and not threads, because the range coder holds the GIL."""
    pool = ProcessPoolExecutor(count, initializer=_initialize_worker)
    try:
        yield pool
    finally:
        pool.shutdown(cancel_futures=True)
