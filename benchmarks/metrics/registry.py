"""The metrics by name: how each is computed, labeled and compared."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from rdcodec.common.arrays import Samples
from rdcodec.metrics.scores import compute_psnr
from rdcodec.metrics.ssim import compute_ssim_scores

Interval = tuple[float, float]
# Takes a reference and distorted images, all uint8 RGB. A score is NaN where it is undefined.
ScoreFunction = Callable[[Samples, Sequence[Samples]], list[float]]


@dataclass(frozen=True)
class Metric:
    """A full-reference metric. Plots, BD-rates and their intervals use `to_axis(score)`."""

    key: str  # In CSV headers and in the cache.
    label: str
    compute_scores: ScoreFunction
    compressai_key: str
    higher_is_better: bool = True
    unit: str = ""
    default_interval: Interval | None = None
    to_axis: Callable[[float], float] = float

    @property
    def sign(self) -> int:
        """The factor that makes axis values increase with quality."""
        return 1 if self.higher_is_better else -1

    def format_interval(self, interval: Interval) -> str:
        """Return `interval` as text, such as "28-40 dB"."""
        return f"{interval[0]:.3g}-{interval[1]:.3g} {self.unit}".rstrip()


def _compute_psnr(reference: Samples, distorted: Sequence[Samples]) -> list[float]:
    return [compute_psnr(reference, image) for image in distorted]


def _compute_ms_ssim(reference: Samples, distorted: Sequence[Samples]) -> list[float]:
    scores = (compute_ssim_scores(reference, image)[1] for image in distorted)
    return [math.nan if score is None else score for score in scores]


def _compute_ssimulacra2(reference: Samples, distorted: Sequence[Samples]) -> list[float]:
    from rdcodec.benchmarks.metrics.ssimulacra2 import compute_ssimulacra2

    return [compute_ssimulacra2(reference, image) for image in distorted]


def _compute_dists(reference: Samples, distorted: Sequence[Samples]) -> list[float]:
    from rdcodec.benchmarks.metrics.feature_distances import compute_dists

    return compute_dists(reference, distorted)


def _compute_lpips(reference: Samples, distorted: Sequence[Samples]) -> list[float]:
    from rdcodec.benchmarks.metrics.feature_distances import compute_lpips

    return compute_lpips(reference, distorted)


def _to_decibels(similarity: float) -> float:
    return math.inf if similarity >= 1 else -10 * math.log10(1 - similarity)


PSNR = Metric("psnr", "PSNR", _compute_psnr, "psnr-rgb", unit="dB", default_interval=(28, 40))
MS_SSIM = Metric(
    "ms_ssim",
    "MS-SSIM",
    _compute_ms_ssim,
    "ms-ssim-rgb",
    unit="dB",
    default_interval=(11, 22),
    to_axis=_to_decibels,
)
SSIMULACRA2 = Metric("ssimulacra2", "SSIMULACRA 2", _compute_ssimulacra2, "ssimulacra2")
DISTS = Metric("dists", "DISTS", _compute_dists, "dists", higher_is_better=False)
LPIPS = Metric("lpips", "LPIPS", _compute_lpips, "lpips-vgg", higher_is_better=False)
METRICS = {metric.key: metric for metric in (PSNR, MS_SSIM, SSIMULACRA2, DISTS, LPIPS)}
