"""The matrices of Winograd's minimal filtering algorithm F(8, 3) (Lavin and Gray, 2016).

Eight outputs of a 3-tap filter take 10 multiplications instead of 24:

    outputs = OUTPUT_TRANSFORM @ ((FILTER_TRANSFORM @ taps) * (INPUT_TRANSFORM @ inputs))
"""

import numpy as np
from numpy.polynomial.polynomial import polyfromroots, polyval

from rdcodec.common.arrays import Doubles

TAP_COUNT = 3
# The interpolation points, besides infinity. The float32 error with these is about 1e-6 of the
# output. Point 0 is 1, so a constant that is added to its product is added to every output.
POINTS = np.array([1, -1, 0, 3 / 8, -3 / 8, 5 / 4, -5 / 4, 5 / 2, -5 / 2])
INPUT_COUNT = len(POINTS) + 1
OUTPUT_COUNT = INPUT_COUNT - TAP_COUNT + 1


def _build_evaluation_matrix(coefficient_count: int) -> Doubles:
    """Return the matrix that evaluates a polynomial at each of POINTS and at infinity."""
    finite = np.vander(POINTS, coefficient_count, increasing=True)
    return np.vstack([finite, np.eye(coefficient_count)[-1]])


def _build_transforms() -> tuple[Doubles, Doubles, Doubles]:
    bases = [polyfromroots(np.delete(POINTS, index)) for index in range(len(POINTS))]
    divisors = [*map(polyval, POINTS, bases), 1.0]
    return (
        np.array([*(np.append(basis, 0) for basis in bases), polyfromroots(POINTS)]),
        _build_evaluation_matrix(TAP_COUNT) / np.reshape(divisors, (-1, 1)),
        _build_evaluation_matrix(OUTPUT_COUNT).T,
    )


INPUT_TRANSFORM, FILTER_TRANSFORM, OUTPUT_TRANSFORM = _build_transforms()
