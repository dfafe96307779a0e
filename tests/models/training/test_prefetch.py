import subprocess
import sys

import pytest

SCRIPT = """
import os, sys
import numpy as np
from rdcodec.models.training.prefetch import BatchPrefetcher
use_processes = sys.argv[1] == "True"
prefetcher = BatchPrefetcher(lambda n: (np.full((2, 3), n), np.float32([n])), (2, 3), use_processes)
indices = [*range(99), 3, 200, 4, 4]
batches = [prefetcher.get_batch(index) for index in indices]
print(all((pixels == n).all() and steps == [n] for n, (pixels, steps) in zip(indices, batches)))
sys.stdout.flush()
os._exit(0)  # Without cleanup, as after SIGKILL. A surviving worker would keep stdout open.
"""


@pytest.mark.parametrize("use_processes", [False, True])
def test_batches_match_their_indices_and_workers_exit_with_the_parent(use_processes):
    command = [sys.executable, "-c", SCRIPT, str(use_processes)]
    assert subprocess.check_output(command, text=True, timeout=120) == "True\n"
