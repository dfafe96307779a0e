"""Netpbm files."""

import numpy as np
import pytest

from rdcodec import CorruptDataError, LimitExceededError, TruncatedDataError, UnsupportedInputError

from image_files import read_bytes, round_trip
from samples import make_noise


@pytest.mark.parametrize(
    ("data", "expected"),
    [
        (b"P1 3 1\n01 # a comment\n0", [[255, 0, 255]]),
        (b"P4 3 2\n\x40\xa0", [[255, 0, 255], [0, 255, 0]]),
        (b"P2\n2 1\n15\n15\n 3\n", [[255, 51]]),
        (b"P3 1 1 1023 0 341 1023", [[[0, 21845, 65535]]]),
        (b"P5 2 1 5\n\x05\x01", [[255, 51]]),
        (b"P5 2 1 255\n\n ", [[10, 32]]),
        (b"P5 1 1 4095\n\x0f\xff", [[65535]]),
    ],
)
def test_every_variant_is_scaled_to_full_range(data, expected):
    assert read_bytes(data).array.tolist() == expected


def test_16_bit_samples_and_comments_are_exact():
    data = b"P6\n# two\n# lines\n16 16\n65535\n" + make_noise((16, 16, 3), np.uint16).tobytes()
    assert round_trip(data, ".ppm") == data


@pytest.mark.parametrize(
    ("data", "error_type"),
    [
        (b"Pf\n1 1\n-1.0\n\0\0\0\0", UnsupportedInputError),
        (2 * (b"P5 2 2 255\n" + bytes(4)), UnsupportedInputError),
        (2 * b"P2 1 1 255 0\n", UnsupportedInputError),
        (b"P5\n20000 20000\n255\n", LimitExceededError),
        (b"P2 2 1 255 0", TruncatedDataError),
        (b"P2 2 1 255 0 x", CorruptDataError),
        (b"P5 1 1 0\n\0", CorruptDataError),
    ],
)
def test_invalid_or_unsupported_files_are_rejected(data, error_type):
    with pytest.raises(error_type):
        read_bytes(data)
