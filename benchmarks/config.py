"""What a rate-distortion benchmark measures. Importing this loads nothing heavy."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

BASELINE_NAMES = ("avif-iq", "avif-psnr", "avif-444-speed4", "avif-ssim", "jpeg-xl", "webp", "jpeg")
DEFAULT_BASELINES = ("avif-iq", "avif-psnr", "jpeg-xl", "webp", "jpeg")
DEFAULT_ANCHOR = "avif-psnr"
METRIC_NAMES = ("psnr", "ms-ssim", "ssimulacra2", "dists", "lpips")


@dataclass(frozen=True)
class BaselineSpec:
    """One of BASELINE_NAMES, and its encoder's quality settings if not the default ones."""

    name: str
    settings: tuple[float, ...] = ()


@dataclass(frozen=True, kw_only=True)
class BenchmarkConfig:
    """The options of `rdcodec bench`. An empty sequence selects the default."""

    image_directory: Path
    output_directory: Path
    tunes: Sequence[str] = ()
    models: Sequence[Path] = ()
    efforts: Sequence[int] = ()
    qualities: Sequence[float] = ()
    baselines: Sequence[BaselineSpec] = ()
    metrics: Sequence[str] = ()  # In addition to PSNR and MS-SSIM.
    anchors: Sequence[str] = ()
    published: Sequence[Path] = ()
    bpp_range: tuple[float, float] | None = None
    retime: bool = False
