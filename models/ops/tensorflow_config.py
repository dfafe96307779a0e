"""Process-wide settings that make TensorFlow train fast on a CPU."""

import ctypes
import os
import platform
from pathlib import Path

M_TRIM_THRESHOLD, M_MMAP_THRESHOLD = -1, -3


def has_bfloat16() -> bool:
    """Return whether the CPU has bfloat16 instructions. Emulation is slower than float32."""
    features = Path("/proc/cpuinfo")
    return features.exists() and any(
        flag in features.read_text() for flag in ("avx512_bf16", "amx_bf16")
    )


def configure_tensorflow() -> None:
    """Set the thread counts and allocator thresholds. Call it before importing TensorFlow."""
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "1")
    # The layers are small, so inter-op parallelism is faster than intra-op on two cores.
    os.environ.setdefault("TF_NUM_INTEROP_THREADS", "2")
    os.environ.setdefault("TF_NUM_INTRAOP_THREADS", str(max(1, (os.cpu_count() or 1) // 2)))
    if platform.libc_ver()[0] == "glibc":
        # Otherwise malloc maps and zeroes every large tensor again in each iteration.
        libc = ctypes.CDLL(None)
        libc.mallopt(M_MMAP_THRESHOLD, 1 << 25)
        libc.mallopt(M_TRIM_THRESHOLD, 1 << 30)
