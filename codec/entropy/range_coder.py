"""Range coding of integer symbols, each under one of a list of frequency tables."""

from collections.abc import Callable, Sequence
from itertools import starmap, takewhile
from typing import NamedTuple

import constriction
import numpy as np
from numpy.typing import NDArray

from rdcodec.common.arrays import Integers
from rdcodec.entropy.frequency_table import (
    ESCAPE_BITS,
    RUN_LENGTH,
    SYMBOL_LIMIT,
    CoderModel,
    FrequencyTable,
)
from rdcodec.errors import InvalidModelError, build_corruption_error

LOOKAHEAD_WORDS = 2

_ESCAPE_MODEL = constriction.stream.model.Uniform(1 << ESCAPE_BITS)
_HALF_WORD_MODEL = constriction.stream.model.Uniform(1 << 16)

_ModelGetter = Callable[[FrequencyTable], CoderModel]


def _get_symbol_model(table: FrequencyTable) -> CoderModel:
    return table.symbol_model


def _get_nonzero_model(table: FrequencyTable) -> CoderModel:
    return table.nonzero_model


def _get_run_model(table: FrequencyTable) -> CoderModel:
    return table.run_model


# By the index of a run's first nonzero symbol, the mask of the symbols after it.
_TAIL_MASKS = np.arange(RUN_LENGTH) > np.arange(RUN_LENGTH)[:, None]


class _CodingOrder(NamedTuple):
    """Table i codes the items bounds[i]:bounds[i + 1] of a pass."""

    permutation: Integers  # Sorts the symbols by table; those of sparse tables form the runs.
    run_bounds: Integers  # A run belongs to the table of its last symbol.
    remainder_bounds: Integers  # Of the symbols after the runs.


def _get_nonzero_run_bounds(
    run_bounds: Integers, nonzero_runs: Integers, first_nonzero: Integers
) -> tuple[Integers, Integers]:
    """Return the bounds of these runs' first nonzero symbols, and of the symbols after those."""
    head_bounds = nonzero_runs.searchsorted(run_bounds)
    tail_offsets = np.zeros(len(nonzero_runs) + 1, np.intp)
    (RUN_LENGTH - 1 - first_nonzero).cumsum(out=tail_offsets[1:])
    return head_bounds, tail_offsets[head_bounds]


class _SymbolCoder:
    def __init__(self, tables: Sequence[FrequencyTable]) -> None:
        self._tables = tables
        self._table_indices = np.arange(len(tables)).astype(np.uint8)
        self._radii = np.array([table.radius for table in tables], np.int32)
        self._sparse_count = len(list(takewhile(lambda table: table.is_sparse, tables)))

    def _sort_by_table(self, table_indices: Integers) -> _CodingOrder:
        indices = table_indices.ravel()
        permutation = indices.argsort(kind="stable")
        bounds = np.zeros(len(self._tables) + 1, np.intp)
        bounds[1:] = indices.searchsorted(self._table_indices, "right", permutation)
        if bounds[-1] < len(indices):
            raise InvalidModelError(
                f"table index {indices.max()} exceeds the model's {len(self._tables)} tables"
            )
        run_bounds = bounds[: self._sparse_count + 1] // RUN_LENGTH
        remainder_bounds = np.maximum(bounds - run_bounds[-1] * RUN_LENGTH, 0)
        return _CodingOrder(permutation, run_bounds, remainder_bounds)

    def _get_segments(self, bounds: Integers) -> list[tuple[FrequencyTable, int, int]]:
        """Return (table, start, stop) for each table that has items."""
        offsets = bounds.tolist()
        segments = zip(self._tables, offsets, offsets[1:], strict=False)
        return [segment for segment in segments if segment[1] < segment[2]]

    def _repeat_radii(self, bounds: Integers) -> Integers:
        return self._radii[: len(bounds) - 1].repeat(bounds[1:] - bounds[:-1])


class SymbolWriter(_SymbolCoder):
    """Encodes arrays of symbols in -SYMBOL_LIMIT..SYMBOL_LIMIT under `tables`."""

    def __init__(self, tables: Sequence[FrequencyTable]) -> None:
        super().__init__(tables)
        self._encoder = constriction.stream.queue.RangeEncoder()

    def write(self, symbols: Integers, table_indices: Integers) -> None:
        """Append `symbols`, each under the table that its uint8 entry of `table_indices` names."""
        permutation, run_bounds, remainder_bounds = self._sort_by_table(table_indices)
        ordered = symbols.ravel().take(permutation)
        runs = ordered[: run_bounds[-1] * RUN_LENGTH].reshape(-1, RUN_LENGTH)
        if len(runs):
            self._write_runs(runs, run_bounds)
        self._write_symbols(ordered[runs.size :], remainder_bounds, _get_symbol_model)

    def _write_runs(self, runs: Integers, bounds: Integers) -> None:
        first_nonzero = (runs != 0).argmax(1)
        heads = runs[np.arange(len(runs)), first_nonzero]
        entries = np.where(heads, first_nonzero, RUN_LENGTH).astype(np.int32)
        self._write_entries(entries, bounds, _get_run_model)
        (nonzero_runs,) = heads.nonzero()
        first_nonzero = first_nonzero[nonzero_runs]
        head_bounds, tail_bounds = _get_nonzero_run_bounds(bounds, nonzero_runs, first_nonzero)
        self._write_symbols(heads[nonzero_runs], head_bounds, _get_nonzero_model)
        tails = runs[nonzero_runs][_TAIL_MASKS[first_nonzero]]
        self._write_symbols(tails, tail_bounds, _get_symbol_model)

    def _write_entries(self, entries: Integers, bounds: Integers, get_model: _ModelGetter) -> None:
        encode = self._encoder.encode
        for table, start, stop in self._get_segments(bounds):
            encode(entries[start:stop], get_model(table))

    def _write_symbols(self, symbols: Integers, bounds: Integers, get_model: _ModelGetter) -> None:
        radii = self._repeat_radii(bounds)
        (escaped,) = (np.abs(symbols) > radii).nonzero()
        entries = np.add(symbols, radii, dtype=np.int32)
        entries[escaped] = 2 * radii[escaped] + 1
        self._write_entries(entries, bounds, get_model)
        if len(escaped):
            self._encoder.encode(symbols[escaped].astype(np.int32) + SYMBOL_LIMIT, _ESCAPE_MODEL)

    def write_checksum(self, checksum: int) -> None:
        """Append the 32-bit `checksum`."""
        self._encoder.encode(np.array(divmod(checksum, 1 << 16), np.int32), _HALF_WORD_MODEL)

    @property
    def required_bytes(self) -> int:
        """The length of the prefix of the final data that decodes everything written so far."""
        return 4 * (int(self._encoder.num_words()) + LOOKAHEAD_WORDS)

    def finish(self) -> bytes:
        """Return the coded data, as little-endian 32-bit words."""
        return bytes(self._encoder.get_compressed().astype("<u4").tobytes())


class SymbolReader(_SymbolCoder):
    """Decodes the `data` that a `SymbolWriter` wrote under the same `tables`."""

    def __init__(self, tables: Sequence[FrequencyTable], data: bytes) -> None:
        super().__init__(tables)
        if len(data) % 4:
            raise build_corruption_error(f"{len(data)} bytes of coded data are not a multiple of 4")
        words = np.frombuffer(data, "<u4").astype(np.uint32)
        self._decoder = constriction.stream.queue.RangeDecoder(words)

    def read(self, table_indices: Integers) -> NDArray[np.int16]:
        """Return the next symbols, one for each uint8 entry of `table_indices`, in its shape."""
        permutation, run_bounds, remainder_bounds = self._sort_by_table(table_indices)
        symbols = np.zeros(table_indices.size, np.int16)
        runs = permutation[: run_bounds[-1] * RUN_LENGTH].reshape(-1, RUN_LENGTH)
        if len(runs):
            self._read_runs(symbols, runs, run_bounds)
        symbols[permutation[runs.size :]] = self._read_symbols(remainder_bounds, _get_symbol_model)
        return symbols.reshape(table_indices.shape)

    def _read_runs(self, symbols: Integers, runs: Integers, bounds: Integers) -> None:
        """Fill in the `symbols` at the indices `runs`, which are 0 so far."""
        first_nonzero = self._read_entries(bounds, _get_run_model)
        (nonzero_runs,) = (first_nonzero < RUN_LENGTH).nonzero()
        first_nonzero = first_nonzero[nonzero_runs]
        head_bounds, tail_bounds = _get_nonzero_run_bounds(bounds, nonzero_runs, first_nonzero)
        heads = runs[nonzero_runs, first_nonzero]
        symbols[heads] = self._read_symbols(head_bounds, _get_nonzero_model)
        tails = runs[nonzero_runs][_TAIL_MASKS[first_nonzero]]
        symbols[tails] = self._read_symbols(tail_bounds, _get_symbol_model)

    def _decode(self, models_and_counts: list[tuple[CoderModel, int]]) -> Integers:
        try:
            parts = list(starmap(self._decoder.decode, models_and_counts))
        except AssertionError as error:  # How constriction reports words that no encoder wrote.
            raise build_corruption_error("invalid range-coded data") from error
        return np.concatenate(parts) if parts else np.empty(0, np.int32)

    def _read_entries(self, bounds: Integers, get_model: _ModelGetter) -> Integers:
        segments = self._get_segments(bounds)
        return self._decode([(get_model(table), stop - start) for table, start, stop in segments])

    def _read_symbols(self, bounds: Integers, get_model: _ModelGetter) -> Integers:
        symbols, radii = self._read_entries(bounds, get_model), self._repeat_radii(bounds)
        symbols -= radii
        (escaped,) = (symbols > radii).nonzero()
        if len(escaped):
            symbols[escaped] = self._decode([(_ESCAPE_MODEL, len(escaped))]) - SYMBOL_LIMIT
        return symbols.astype(np.int16)

    def verify_checksum(self, checksum: int) -> None:
        """Read a 32-bit checksum, and raise `CorruptDataError` unless it equals `checksum`."""
        if tuple(self._decode([(_HALF_WORD_MODEL, 2)])) != divmod(checksum, 1 << 16):
            raise build_corruption_error("the decoded symbols do not match their checksum")
