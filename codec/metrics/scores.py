"""The scores that compare two images: PSNR, SSIM and MS-SSIM."""

import math
import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rdcodec.common.arrays import Samples
from rdcodec.common.sample_range import FULL_16_BIT_RANGE, SampleRange
from rdcodec.errors import CodecWarning, InvalidArgumentError
from rdcodec.image.range_detection import detect_sample_range
from rdcodec.image.raster import RasterImage
from rdcodec.metrics.ssim import compute_ssim_scores, iter_code_values


@dataclass(frozen=True)
class Scores:
    """The field names are public: they are also the keys of `compare --json`."""

    psnr: float  # In dB. Infinite for equal images.
    ssim: float | None  # None if the image is too small for the metric.
    ms_ssim: float | None


def mse_to_psnr(mean_squared_error: float) -> float:
    """Return the PSNR in dB for an error in squared 8-bit code values."""
    return 10 * math.log10(255**2 / mean_squared_error) if mean_squared_error else math.inf


def compute_psnr(
    a: NDArray[Any], b: NDArray[Any], sample_range: SampleRange = FULL_16_BIT_RANGE
) -> float:
    """Return the PSNR in dB of two images as `iter_code_values` takes them."""
    pairs = zip(iter_code_values(a, sample_range), iter_code_values(b, sample_range), strict=True)
    return mse_to_psnr(sum(float(np.square(x - y).sum()) for x, y in pairs) / a.size)


def compare_images(first: RasterImage, second: RasterImage) -> Scores:
    """Score the color samples of `second` against the reference `first`.

    Two 16-bit images are scored on the range that `first` uses. Pixels that are invisible in both
    are left out of the PSNR, and count as black in SSIM. Beside RGB, gray is three equal channels.
    """
    pair = _prepare_pair(first, second)
    return Scores(pair.compute_psnr(), *compute_ssim_scores(pair.a, pair.b, pair.sample_range))


def compute_image_psnr(first: RasterImage, second: RasterImage) -> float:
    """Return the `psnr` of `compare_images`, without computing the other scores."""
    return _prepare_pair(first, second).compute_psnr()


@dataclass(frozen=True)
class _SamplePair:
    a: Samples
    b: Samples
    sample_range: SampleRange
    visible_fraction: float

    def compute_psnr(self) -> float:
        psnr = compute_psnr(self.a, self.b, self.sample_range)
        return psnr + 10 * math.log10(self.visible_fraction)


def _prepare_pair(first: RasterImage, second: RasterImage) -> _SamplePair:
    if first.samples.shape[:2] != second.samples.shape[:2]:
        sizes = " and ".join(f"{image.width}x{image.height}" for image in (first, second))
        raise InvalidArgumentError(f"the images differ in size: {sizes}")
    if first.is_cmyk != second.is_cmyk:
        from rdcodec.image.color import to_srgb

        first, second = to_srgb(first), to_srgb(second)
    # Multiplying by 257 compares 8-bit with 16-bit alpha.
    alphas = [
        image.samples[..., -1] * np.uint16(0xFFFF // image.max_value) if image.has_alpha else 0xFFFF
        for image in (first, second)
    ]
    if np.any(alphas[0] != alphas[1]):
        message = "the alpha channels differ; the scores cover only the color channels"
        warnings.warn(message, CodecWarning, stacklevel=2)
    a, b = np.broadcast_arrays(first.color, second.color)
    is_visible, visible_fraction = None, 1.0
    if first.has_alpha and second.has_alpha:
        is_visible = np.logical_or(alphas[0], alphas[1])
        visible_fraction = max(1, np.count_nonzero(is_visible)) / is_visible.size
        a, b = a * is_visible[..., None], b * is_visible[..., None]
    is_16_bit = first.bit_depth == second.bit_depth == 16
    sample_range = detect_sample_range(first.color, is_visible) if is_16_bit else FULL_16_BIT_RANGE
    return _SamplePair(a, b, sample_range, visible_fraction)
