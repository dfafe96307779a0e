"""The part of SOAP that runs in NumPy. Importing this module does not import TensorFlow."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from numpy.typing import ArrayLike, NDArray
from threadpoolctl import ThreadpoolController

UPDATE_INTERVAL = 60  # In iterations. One update costs about as much as one iteration on a CPU.
EARLY_UPDATES = (2, 5, 10, 20, 35)  # The covariance estimates change fastest at the start.

_THREAD_POOLS = ThreadpoolController()


def is_eigenbasis_update_due(iteration_count: int) -> bool:
    """Return whether to recompute the eigenbases after `iteration_count` iterations."""
    return iteration_count % UPDATE_INTERVAL == 0 or iteration_count in EARLY_UPDATES


def compute_eigenbases(covariances: Sequence[ArrayLike]) -> list[NDArray[np.float32]]:
    """Return the eigenvectors, as columns, of each (count, n, n) stack of symmetric matrices."""
    # The matrices are too small for multithreaded LAPACK, so each stack gets one thread.
    with _THREAD_POOLS.limit(limits=1), ThreadPoolExecutor() as pool:
        return list(pool.map(lambda stack: np.linalg.eigh(np.asarray(stack))[1], covariances))
