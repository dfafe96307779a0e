"""The integer frequency tables that the range coder uses."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from rdcodec.common.arrays import Doubles, Floats
from rdcodec.entropy.frequency_table import normalize_frequencies
from rdcodec.models.network.context_model import HYPERLATENT_LIMIT
from rdcodec.models.network.model import (
    MAX_LOG_SCALE,
    MIN_LOG_SCALE,
    Network,
    compute_logistic_bits,
)

TABLES_PER_LOG_UNIT = 8
TABLE_COUNT = round((MAX_LOG_SCALE - MIN_LOG_SCALE) * TABLES_PER_LOG_UNIT) + 1
LOG_SCALES = MIN_LOG_SCALE + np.arange(TABLE_COUNT) / TABLES_PER_LOG_UNIT
MAX_RADIUS = 1023
PRIOR_COUNT = 60  # The logistic prior's weight in observed symbols, for each entry of a table.


def compute_table_indices(log_scales: ArrayLike) -> NDArray[np.int64]:
    """Return the index of the table whose log scale is nearest to each of `log_scales`."""
    offsets = (np.asarray(log_scales) - MIN_LOG_SCALE) * TABLES_PER_LOG_UNIT
    return np.floor(offsets + 0.5).astype(np.int64)


def _to_frequencies(weights: Doubles) -> list[int]:
    return normalize_frequencies([int(fraction * 2**48) for fraction in weights / weights.sum()])


class SymbolHistogram:
    """Counts each magnitude under each of the latents' tables."""

    def __init__(self) -> None:
        self._counts = np.zeros((TABLE_COUNT, MAX_RADIUS + 2), np.int64)

    def add(self, symbols: Floats, log_scales: Floats) -> None:
        """Count `symbols`, which were coded under `log_scales` of the same shape."""
        magnitudes = np.minimum(np.abs(symbols), MAX_RADIUS + 1).astype(np.int64)
        bins = compute_table_indices(log_scales) * self._counts.shape[1] + magnitudes
        counts = np.bincount(bins.ravel(), minlength=self._counts.size)
        self._counts += counts.reshape(self._counts.shape)

    def fit_tables(self) -> list[list[int]]:
        """Return the latents' tables, which approach the logistic where there are few counts."""
        tables = []
        for log_scale, counts in zip(LOG_SCALES, self._counts, strict=True):
            radius = min(MAX_RADIUS, 15 + int(12 * np.exp(log_scale)))
            magnitudes = np.arange(radius + 1.0)
            logistic = 2 ** -compute_logistic_bits(magnitudes, np.float64(log_scale)).numpy()
            # The heavy tail keeps an outlier from costing 24 bits.
            prior = (logistic + 1e-4 / (1 + magnitudes) ** 2) * PRIOR_COUNT * (2 * radius + 1)
            weights = prior + counts[: radius + 1] / np.where(magnitudes > 0, 2, 1)
            escape = counts[radius + 1 :].sum() + 0.05
            tables.append(_to_frequencies(np.concatenate([weights[:0:-1], weights, [escape]])))
        return tables


def build_hyperlatent_tables(network: Network) -> list[list[int]]:
    """Return the entropy bottleneck's tables, by rate class and then by channel."""
    values = np.arange(-HYPERLATENT_LIMIT, HYPERLATENT_LIMIT + 1, dtype=np.float32)
    masses = network.hyperlatent_prior.prob(values[:, None, None]).numpy().reshape(len(values), -1)
    return [_to_frequencies(np.append(column, 0.0)) for column in masses.T.astype(float)]
