"""The range of sample values that steps and metrics refer to."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from rdcodec.common.arrays import Floats, Samples
from rdcodec.common.blocks import merge_channel_masks


class SampleRange(NamedTuple):
    """The sample values that correspond to the 8-bit code values 0 and 255."""

    low: int
    high: int

    @classmethod
    def from_bit_depth(cls, bit_depth: int) -> "SampleRange":
        """Return the full range."""
        return cls(0, (1 << bit_depth) - 1)

    @property
    def scale(self) -> float:
        """The number of sample values per 8-bit code value."""
        return (self.high - self.low) / 255

    @property
    def center(self) -> float:
        """The sample value of the 8-bit code value 128."""
        return self.low + 128 * self.scale

    def find_outliers(self, samples: Samples) -> NDArray[np.bool_]:
        """Return whether any channel (the last axis) of each pixel is outside the range."""
        return merge_channel_masks((samples < self.low) | (samples > self.high))

    def round_and_clip(self, values: Floats) -> Floats:
        """Round `values` to integers within the range, in place, and return them."""
        return np.rint(values, out=values).clip(self.low, self.high, out=values)


FULL_16_BIT_RANGE = SampleRange.from_bit_depth(16)


def get_full_range(samples: Samples) -> SampleRange:
    """Return the range of the data type of `samples`."""
    return SampleRange.from_bit_depth(8 * samples.itemsize)
