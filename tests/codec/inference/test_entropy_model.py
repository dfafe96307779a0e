import numpy as np
import pytest

from rdcodec.entropy.frequency_table import SYMBOL_LIMIT
from rdcodec.inference.engine import load_engine
from rdcodec.inference.model_registry import FILES_BY_HASH, MODEL_DIRECTORY, open_model

import reference
from golden_files import GOLDEN_DIRECTORY, compute_digest, get_golden_model_path

MODEL_PATHS = [MODEL_DIRECTORY / name for name in FILES_BY_HASH.values()]
MODEL_PATHS += sorted(GOLDEN_DIRECTORY.glob("*.rdm"))


@pytest.mark.parametrize("path", MODEL_PATHS, ids=lambda path: path.stem)
@pytest.mark.parametrize(
    ("rate_condition", "values"),
    [
        (-256, [-SYMBOL_LIMIT, -40, 0, 1, 7, SYMBOL_LIMIT + 1]),
        (37, [-2, -1, 0, 0, 0, 1, 3]),
        (256, [-SYMBOL_LIMIT, SYMBOL_LIMIT + 1]),
    ],
    ids=["mixed", "small", "extreme"],
)
def test_any_symbols_give_the_reference_decoders_integers(path, rate_condition, values):
    recorded = []

    def code_slice(index, table_indices):
        recorded.append(np.array(table_indices))
        return np.random.default_rng(index).choice(values, table_indices.shape)

    expected = reference.Model(path).run_context_model(64, 128, rate_condition, code_slice)
    actual = load_engine(open_model(path)).entropy_model.run_context_model(
        64, 128, rate_condition, lambda index, _, means, tables: code_slice(index, tables)
    )
    assert compute_digest(part * 256 for part in actual) == compute_digest(expected)
    assert compute_digest(recorded[: len(actual)]) == compute_digest(recorded[len(actual) :])


def test_slice_count_stops_after_the_same_first_slices():
    model, indices = load_engine(open_model(get_golden_model_path(1))).entropy_model, []

    def code_slice(index, rectangle, means, table_indices):
        indices.append(index)
        return np.full(means.shape, index)

    first = model.run_context_model(64, 64, 0, code_slice, slice_count=5)
    assert indices == [0, 1, 2, 3, 4]
    complete = model.run_context_model(64, 64, 0, code_slice)
    assert compute_digest(x * 256 for x in first) == compute_digest(x * 256 for x in complete[:5])
