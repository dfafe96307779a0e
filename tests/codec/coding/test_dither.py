import numpy as np

from rdcodec.coding.dither import get_dither
from rdcodec.common.tiling import make_rectangle


def compute_reference_dither(row, column):
    value = row % 256 * 256 + column % 256
    for _ in range(3):
        value = value * 0x9E3779B1 % 2**32
        value ^= value >> 15
    return ((value >> 24) + 0.5) / 256 - 0.5


def test_dither_matches_the_specification():
    expected = [[compute_reference_dither(y, x) for x in range(700, 1300)] for y in range(254, 259)]
    assert get_dither(make_rectangle(5, 600, 254, 700)).tolist() == expected


def test_dithered_rounding_preserves_local_means():
    ramp = np.tile(np.linspace(10, 12, 256), (256, 1))
    errors = np.rint(ramp + get_dither(make_rectangle(256, 256))) - ramp
    assert np.abs(errors.reshape(16, 16, 16, 16).mean((1, 3))).max() < 0.11  # Undithered: 0.44.
