"""The synthesis's noise input: a hash of channel and position, so that all windows agree on it."""

import numpy as np
from numpy.typing import NDArray

from rdcodec.common.arrays import Floats

MAX_NOISE_CHANNELS = 64


def _mix_bits(values: NDArray[np.uint32]) -> NDArray[np.uint32]:
    """Apply MurmurHash3's 32-bit finalizer to `values`, in place."""
    for shift, factor in ((16, 0x85EBCA6B), (13, 0xC2B2AE35)):
        values ^= values >> np.uint32(shift)
        values *= np.uint32(factor)
    values ^= values >> np.uint32(16)
    return values


def generate_noise(shape: tuple[int, int, int], top: int, left: int) -> Floats:
    """Return uniform noise in (-0.5, 0.5), with 256 values, of `shape` (channels, rows, columns).

    `top` and `left` locate its first value in the noise map of the whole image.
    """
    # Each 32-bit hash gives the bytes of four consecutive columns.
    first_word, offset = divmod(left, 4)
    end_word = (left + shape[2] + 3) // 4
    channels, rows, words = np.ogrid[: shape[0], top : top + shape[1], first_word:end_word]
    row_keys = _mix_bits((rows * MAX_NOISE_CHANNELS + channels).astype(np.uint32))
    hashes = _mix_bits(row_keys ^ _mix_bits(~words.astype(np.uint32)))
    codes = hashes.astype("<u4", copy=False).view(np.uint8)[..., offset : offset + shape[2]]
    values = codes.astype(np.float32)
    values -= 127.5
    values *= 1 / 256
    return values
