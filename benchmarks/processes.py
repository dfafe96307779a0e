"""Measuring the time and the memory of a fresh Python process."""

import os
import subprocess
import sys

RDCODEC = ("-m", "rdcodec")
IMPORT_BASELINE = ("-c", "import onnxruntime, numpy, PIL.Image, click")
# A child's peak memory starts at its parent's, so a small process has to start the command.
LAUNCHER = """
import resource, subprocess, sys, time
start = time.perf_counter()
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


def measure_process(*arguments: object) -> tuple[float, int]:
    """Run Python with `arguments`. Return the seconds, and the largest process's peak bytes."""
    command = [sys.executable, "-c", LAUNCHER, sys.executable, *map(str, arguments)]
    # `IMPORT_BASELINE` loads ONNX Runtime without the codec, which would switch its telemetry off.
    environment = os.environ | {"ORT_DISABLE_TELEMETRY": "1"}
    process = subprocess.run(command, env=environment, check=True, capture_output=True)
    seconds, peak = process.stdout.split()
    return float(seconds), int(peak) * (1 if sys.platform == "darwin" else 1024)
