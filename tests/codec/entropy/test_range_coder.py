import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rdcodec import InvalidModelError
from rdcodec.entropy.frequency_table import (
    FREQUENCY_TOTAL,
    SYMBOL_LIMIT,
    FrequencyTable,
    normalize_frequencies,
)
from rdcodec.entropy.range_coder import SymbolReader, SymbolWriter

import reference


def build_geometric_table(ratio, radius=12):
    return normalize_frequencies(
        [int(1e12 * ratio ** abs(k)) for k in range(-radius, radius + 1)] + [0]
    )


FREQUENCIES = [build_geometric_table(ratio) for ratio in (0.0005, 0.004, 0.05, 0.6)]
TABLES = [FrequencyTable(frequencies) for frequencies in FREQUENCIES]


def encode_arrays(*parts):
    writer, end_offsets = SymbolWriter(TABLES), []
    for symbols, indices in parts:
        writer.write(symbols, indices)
        end_offsets.append(writer.required_bytes)
    return writer.finish(), end_offsets


@given(
    st.integers(1, 700), st.floats(0, 1), st.sampled_from([1, 13, SYMBOL_LIMIT]), st.integers(0, 99)
)
def test_any_symbols_round_trip_in_both_decoders(count, density, limit, seed):
    rng = np.random.default_rng(seed)
    indices = rng.integers(0, len(TABLES), count).astype(np.uint8)
    symbols = (rng.integers(-limit, limit + 1, count) * (rng.random(count) < density)).astype("i2")
    data, (end, _) = encode_arrays((symbols, indices), (symbols[::-1], indices))
    assert np.array_equal(SymbolReader(TABLES, data[:end]).read(indices), symbols)
    for reader in (SymbolReader(TABLES, data), reference.RangeDecoder(data, FREQUENCIES)):
        assert np.array_equal(reader.read(indices), symbols)
        assert np.array_equal(reader.read(indices), symbols[::-1])


@pytest.mark.parametrize("index", range(len(TABLES)))
def test_length_is_the_information_content(index):
    probabilities = np.array(FREQUENCIES[index][:-1]) / FREQUENCY_TOTAL
    entries = np.random.default_rng(0).choice(
        len(probabilities), 1_000_000, p=probabilities / probabilities.sum()
    )
    data, _ = encode_arrays(((entries - 12).astype("i2"), np.full(len(entries), index, np.uint8)))
    assert 8 * len(data) == pytest.approx(-np.log2(probabilities[entries]).sum(), rel=0.005)


def test_a_table_index_beyond_the_tables_is_rejected():
    with pytest.raises(InvalidModelError, match="table index 4 exceeds the model's 4 tables"):
        SymbolReader(TABLES, bytes(8)).read(np.uint8([0, 4, 1]))
