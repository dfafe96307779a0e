"""The bit-exact entropy model: each slice's means and table indices, from the slices before it."""

import zlib
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rdcodec.bitstream.constants import RATE_CONDITION_SCALE
from rdcodec.common.arrays import Floats, Integers
from rdcodec.common.parallel import run_round_robin
from rdcodec.common.tiling import Rectangle, downscale_rectangle, get_shape, get_tile_partitions
from rdcodec.entropy.frequency_table import FrequencyTable
from rdcodec.inference.model_file import ModelFile
from rdcodec.inference.session import GraphSession, SessionConfig, get_output

TableIndices = NDArray[np.uint8]
# Given a slice's index, a rectangle of it, and that part's means and table indices as
# (channels, rows, columns), returns its symbols.
SliceCallback = Callable[[int, Rectangle, Floats, TableIndices], Integers]

MAX_CONTEXT_THREADS = 4  # Each slice has its own thread pool, and its layers are small.
MAX_LOADING_THREADS = 8
MAX_OPTIMIZED_STRIDE = 16


def build_rate_input(rate_condition: int) -> dict[str, Any]:
    """Return the graph input that carries `rate_condition`, by its stored name."""
    return {"position": np.full((1, 1, 1, 1), rate_condition / RATE_CONDITION_SCALE, np.float32)}


class EntropyModel:
    """The frequency tables and context graphs of `model`. Its methods are thread-safe."""

    def __init__(self, model: ModelFile, session_config: SessionConfig) -> None:
        self._config, self._threads = model.config, session_config.threads
        self.tables = [FrequencyTable(frequencies) for frequencies in self._config.tables]
        self.scale_tables = self.tables[: len(self._config.dead_zone_offsets)]
        # By table, what is added to a residual's magnitude before it is truncated.
        self.rounding_offsets = np.full(len(self.tables), 0.5, np.float32)
        self.rounding_offsets[: len(self.scale_tables)] -= self._config.dead_zone_offsets
        # The graphs stay on the CPU: a GPU's convolutions need not be exact.
        threads_per_partition = max(1, min(self._threads // 2, MAX_CONTEXT_THREADS))
        context_config = replace(session_config, threads=threads_per_partition, device="cpu")
        self._graphs = [
            GraphSession(model, f"context{index}", self._configure_graph(index, context_config))
            for index in range(1, len(self._config.slices))
        ]
        with ThreadPoolExecutor(min(self._threads, MAX_LOADING_THREADS)) as pool:
            list(pool.map(GraphSession.load, self._graphs))
        # By slice index, the tensors that the graphs of later slices read.
        self._live_tensors = [
            {name for graph in self._graphs[index:] for name in graph.input_names}
            for index in range(len(self._config.slices))
        ]

    def _configure_graph(self, index: int, config: SessionConfig) -> SessionConfig:
        """Graph optimization doubles the loading time, and speeds up only large float graphs."""
        slices = self._config.slices
        is_int8 = index >= len(slices) - self._config.int8_slice_count
        is_small = slices[index][1] > MAX_OPTIMIZED_STRIDE
        return replace(config, optimize=False) if is_int8 or is_small else config

    def run_context_model(
        self,
        height: int,
        width: int,
        rate_condition: int,
        code_slice: SliceCallback,
        slice_count: int | None = None,
    ) -> list[Floats]:
        """Predict and code the slices of a `height` x `width` tile, or its first `slice_count`.

        Returns the decoded slices (symbols plus means) as (channels, rows, columns). The tile's
        partitions alternate: one is coded while the other's next slice is predicted.
        """
        shapes = self._config.slices[:slice_count]
        decoded = [
            np.empty(self._config.get_slice_shape(index, height, width), np.float32)
            for index in range(len(shapes))
        ]

        def iter_slice_coders(partition: Rectangle) -> Iterator[Callable[[], None]]:
            tensors = build_rate_input(rate_condition)

            def code(index: int, means: Floats, table_indices: TableIndices) -> None:
                rectangle = downscale_rectangle(partition, shapes[index][1])
                symbols = code_slice(index, rectangle, means, table_indices).astype(np.float32)
                tensors[f"symbols{index}"] = symbols[None]
                np.add(symbols, means, out=decoded[index][:, *rectangle])

            yield partial(code, 0, *self._get_hyperprior(partition, rate_condition))
            for index, graph in enumerate(self._graphs[: len(shapes) - 1], 1):
                tensors |= graph.run(tensors)
                shape = self._config.get_slice_shape(index, *get_shape(partition))
                means = get_output(tensors, f"means{index}", shape)
                table_indices = get_output(tensors, f"tables{index}", shape)
                tensors = {
                    name: tensors[name] for name in tensors.keys() & self._live_tensors[index]
                }
                yield partial(code, index, means, table_indices)

        jobs = [iter_slice_coders(partition) for partition in get_tile_partitions(height, width)]
        run_round_robin(jobs, parallel=self._threads > 1)
        return decoded

    def _get_hyperprior(
        self, partition: Rectangle, rate_condition: int
    ) -> tuple[Floats, TableIndices]:
        """Return the means and table indices of slice 0, the hyperlatents."""
        shape = self._config.get_slice_shape(0, *get_shape(partition))
        classes = self._config.hyperlatent_tables
        index = (rate_condition + RATE_CONDITION_SCALE) * len(classes) // (2 * RATE_CONDITION_SCALE)
        table_indices = np.array(classes[min(index, len(classes) - 1)], np.uint8)
        return np.zeros(shape, np.float32), np.broadcast_to(table_indices[:, None, None], shape)

    def compute_self_test_checksum(self) -> int:
        """Return the CRC-32 of the means and table indices for a fixed pattern of symbols."""
        checksum = 0

        def code_slice(index: int, _: Rectangle, means: Floats, tables: TableIndices) -> Integers:
            nonlocal checksum
            checksum = zlib.crc32(
                (means * 256).astype("<i4").tobytes() + tables.tobytes(), checksum
            )
            return ((np.arange(means.size) * 37 + index) % 11 - 5).reshape(means.shape) ** 3 // 8

        self.run_context_model(64, 128, 20, code_slice)
        return checksum
