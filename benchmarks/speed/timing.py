"""Timing calls and commands, and the rows of the speed table."""

import json
import subprocess
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import median
from typing import Any

import click

from rdcodec.benchmarks.processes import measure_process

HEADER = ("Operation", "Value", "Reference", "Reference value", "Ratio", "Target")


@dataclass(frozen=True)
class Row:
    """A measurement and its reference, in seconds, or in bytes if `is_memory`."""

    operation: str
    value: float
    reference: str
    reference_value: float
    max_ratio: float | None = None
    is_memory: bool = False

    def format_cells(self) -> list[str]:
        """Return the cells under HEADER."""
        value, reference_value = (
            f"{x / 1e6:,.0f} MB" if self.is_memory else f"{1000 * x:,.1f} ms"
            for x in (self.value, self.reference_value)
        )
        ratio, target = self.value / self.reference_value, ""
        if self.max_ratio:
            target = f"{self.max_ratio:g}, " + ("met" if ratio <= self.max_ratio else "missed")
        return [self.operation, value, self.reference, reference_value, f"{ratio:.3g}", target]


def time_call(function: Callable[[], Any], repeat_count: int = 3) -> float:
    """Return the median seconds of `repeat_count` calls. From three, it ignores a cold call."""
    durations = []
    for _ in range(repeat_count):
        start = time.perf_counter()
        function()
        durations.append(time.perf_counter() - start)
    return median(durations)


def time_process(*arguments: object, repeat_count: int = 1) -> float:
    """Return the median seconds of a Python process with `arguments`, including its start."""
    return median(measure_process(*arguments)[0] for _ in range(repeat_count))


def time_external_codec(
    python: Path, codec: str, threads: int, repeat_count: int, array_paths: Sequence[Path]
) -> list[list[float]]:
    """Return the encode and decode seconds of each .npy image, from another interpreter."""
    script = Path(__file__).with_name("external_codec.py")
    arguments = python, "-P", script, codec, threads, repeat_count, *array_paths
    result = subprocess.run(list(map(str, arguments)), capture_output=True, text=True)
    if result.returncode:
        raise click.ClickException(f"cannot time {codec} with {python}:\n{result.stderr}")
    return json.loads(result.stdout)
