"""Integer probability models for the range coder.

A table of 2n + 2 frequencies covers the symbols -n..n, followed by an escape for all others.
"""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import constriction
import numpy as np

from rdcodec.common.arrays import Doubles, Integers

FREQUENCY_TOTAL = 1 << 24  # The sum of every table's frequencies.
ESCAPE_BITS = 15
SYMBOL_LIMIT = (1 << ESCAPE_BITS - 1) - 1
# Symbols that are nearly always zero are coded in runs, which costs the same bits in less time.
RUN_LENGTH = 32
SPARSE_FREQUENCY_LIMIT = FREQUENCY_TOTAL // 64

CoderModel = Any  # A probability model of constriction, which has no annotations.


def normalize_frequencies(weights: Sequence[int]) -> list[int]:
    """Return frequencies of at least 1, in proportion to `weights`, that sum to FREQUENCY_TOTAL.

    The rounding remainder is added to the first largest frequency.
    """
    available, total = FREQUENCY_TOTAL - len(weights), sum(weights)
    frequencies = [1 + weight * available // total for weight in weights]
    frequencies[frequencies.index(max(frequencies))] += FREQUENCY_TOTAL - sum(frequencies)
    return frequencies


def _create_coder_model(frequencies: Sequence[int]) -> CoderModel:
    # constriction adds 1 to each entry; the sum is then exact, so it rounds nothing.
    return constriction.stream.model.Categorical(np.array(frequencies, float) - 1, perfect=False)


class FrequencyTable:
    """The distribution of the symbols -radius..radius and the escape, and those derived from it."""

    def __init__(self, frequencies: Sequence[int]) -> None:
        self.frequencies = list(frequencies)
        self.radius = len(frequencies) // 2 - 1
        self.is_sparse = FREQUENCY_TOTAL - frequencies[self.radius] < SPARSE_FREQUENCY_LIMIT

    @cached_property
    def symbol_model(self) -> CoderModel:
        """The distribution of any symbol."""
        return _create_coder_model(self.frequencies)

    @cached_property
    def nonzero_model(self) -> CoderModel:
        """The distribution of a symbol that is known to be nonzero."""
        weights = self.frequencies.copy()
        weights[self.radius] = 0
        return _create_coder_model(normalize_frequencies(weights))

    @cached_property
    def run_model(self) -> CoderModel:
        """The distribution of the index of a run's first nonzero symbol; RUN_LENGTH means none."""
        zero = self.frequencies[self.radius]
        survival = [zero**n * FREQUENCY_TOTAL ** (RUN_LENGTH - n) for n in range(RUN_LENGTH + 1)]
        weights = [a - b for a, b in zip(survival, [*survival[1:], 0], strict=True)]
        return _create_coder_model(normalize_frequencies(weights))


def compute_code_lengths(
    tables: Sequence[FrequencyTable], symbols: Integers, table_indices: Integers
) -> Doubles:
    """Return the length in bits of each of `symbols` under `tables[table_indices]`."""
    bits = np.empty(symbols.shape)
    for index in np.unique(table_indices):
        table, mask = tables[index], table_indices == index
        is_escaped = np.abs(symbols[mask]) > table.radius
        entries = np.where(is_escaped, -1, symbols[mask] + table.radius)
        frequencies = np.take(table.frequencies, entries)
        bits[mask] = np.log2(FREQUENCY_TOTAL / frequencies) + ESCAPE_BITS * is_escaped
    return bits
