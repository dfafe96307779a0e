"""Precautions for a process whose address space is limited, as by `ulimit -v`."""

import sys
from functools import cache

BYTES_PER_THREAD = 512 << 20  # Covers a thread's stack, its malloc arena and its work.
MAX_BLAS_BUFFER_BYTES = 40 << 20


def get_address_space_limit() -> int | None:
    """Return the limit in bytes, or None if there is none."""
    if sys.platform == "win32":
        return None
    import resource

    limit, _ = resource.getrlimit(resource.RLIMIT_AS)
    return None if limit == resource.RLIM_INFINITY else limit


@cache
def allocate_blas_buffer() -> None:
    """Make OpenBLAS allocate the buffer for one call at a time, or raise `MemoryError`.

    OpenBLAS allocates on first use and keeps the buffer. If that fails, it retries forever.
    """
    import numpy as np

    np.empty(MAX_BLAS_BUFFER_BYTES, np.uint8)
    np.linalg.cholesky(np.eye(2))
