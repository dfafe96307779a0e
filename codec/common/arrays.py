"""Type aliases of NumPy arrays."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float32]
Doubles = NDArray[np.float64]
Reals = NDArray[np.floating[Any]]  # Of either precision.
Integers = NDArray[Any]  # Of any integer type.
Samples = NDArray[Any]  # (rows, columns, channels) of uint8 or uint16.
