import numpy as np
import pytest

from rdcodec.encoder.error_map import ErrorMap


@pytest.mark.parametrize("row", [40, 247, 255, 256, 511])
def test_window_is_found_across_the_boundaries_of_bands(row):
    """Two errors, 16 subblocks apart on both axes, exceed the limit only together."""
    errors = ErrorMap(2200, 256, nominal_step=10, weights=1.0)
    errors.squared_errors[row, 8] = 0.6 * 4**2 * 64**2
    assert not errors.find_failing_blocks().any()
    errors.squared_errors[row + 16, 24] = errors.squared_errors[row, 8]
    expected = np.zeros((70, 8), bool)
    expected[row // 8 : row // 8 + 3, 1:4] = True
    assert np.array_equal(errors.find_failing_blocks(), expected)


def test_partial_corner_block_has_its_own_limit():
    errors = ErrorMap(65, 66, nominal_step=10, weights=1.0)
    errors.squared_errors[16, 16] = 1.01 * 4**2 * 2
    assert errors.find_failing_blocks()[2, 2]
    errors.squared_errors *= 0.98
    assert not errors.find_failing_blocks().any()
