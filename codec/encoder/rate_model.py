"""A model of an image's rate as a function of the step, which does not run the network.

The latents are close to an isometric transform, so reverse water-filling on any good orthonormal
transform predicts their rate: here to within about 10% on photographs.
"""

import numpy as np

from rdcodec.common.arrays import Samples
from rdcodec.common.blocks import build_dct_matrix, split_into_blocks
from rdcodec.common.quality import DISTORTIONS, RATE_FIT_STEPS
from rdcodec.common.sample_range import SampleRange

DCT_SIZE = 16
BITS_PER_OCTAVE = 1.5  # Of a coefficient's magnitude above the zero-rate threshold.
LOG_STEPS = np.linspace(-16, 16, 321)
MIN_BPP_AT_UNIT_STEP = 0.1  # Makes the rate strictly decreasing in the step, even for a flat image.


class RateModel:
    """Predicts the rate of `color` (rows, columns, channels) under a model for `distortion`."""

    def __init__(self, color: Samples, sample_range: SampleRange, distortion: str) -> None:
        blocks = split_into_blocks(color, DCT_SIZE) @ build_dct_matrix(color.shape[2]).T
        planes, dct = np.moveaxis(blocks, -1, 0), build_dct_matrix(DCT_SIZE)
        coefficients = dct @ planes @ dct.T / sample_range.scale
        dc = coefficients[..., 0, 0]
        dc[...] = np.diff(dc, prepend=dc[..., :1]) / 2
        counts = np.bincount(np.abs(coefficients).astype(np.int32).ravel())
        fit = DISTORTIONS[distortion].rate_fit
        magnitudes = (np.arange(len(counts)) + 0.5) / fit.zero_rate_threshold
        octaves = (np.log(magnitudes) - LOG_STEPS[:, None]).clip(0) / np.log(2)
        bpp = BITS_PER_OCTAVE * octaves @ counts / planes[0].size
        self._log_bpp = fit.exponent * np.log(bpp + MIN_BPP_AT_UNIT_STEP * np.exp(-LOG_STEPS))
        self._log_bpp += np.interp(LOG_STEPS, np.log(RATE_FIT_STEPS), fit.offsets)

    def estimate_step(self, bpp: float) -> float:
        """Return the quantization step at which the latents take `bpp` bits per pixel."""
        return float(np.exp(np.interp(-np.log(bpp), -self._log_bpp, LOG_STEPS)))
