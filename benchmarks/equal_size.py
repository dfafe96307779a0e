"""One image from a baseline codec and from rdcodec at equal file size."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from rdcodec.benchmarks.codecs import Codec
from rdcodec.benchmarks.measurement import Measurement
from rdcodec.benchmarks.metrics.registry import MS_SSIM, PSNR
from rdcodec.common.arrays import Samples
from rdcodec.errors import CodecError

COMPARISON_BPP = 0.3  # Low enough for visible differences.


@dataclass(frozen=True)
class DecodedImage:
    """A decoded image, its codec's label, and its size and scores as text."""

    codec_label: str
    pixels: Samples
    caption: str


@dataclass(frozen=True)
class Comparison:
    """An image from a baseline, and from rdcodec in at most as many bytes."""

    image_name: str
    original: Samples
    candidate: DecodedImage
    baseline: DecodedImage


def _decode_and_score(codec: Codec, data: bytes, original: Samples) -> DecodedImage:
    pixels = codec.decode(data)
    psnr, ms_ssim = (metric.compute_scores(original, [pixels])[0] for metric in (PSNR, MS_SSIM))
    caption = f"{len(data)} bytes, {psnr:.2f} dB, MS-SSIM {ms_ssim:.4f}"
    return DecodedImage(codec.label, pixels, caption)


def compare_at_equal_size(
    original: Samples, candidate: Codec, baseline: Codec, measurements: Sequence[Measurement]
) -> Comparison | None:
    """Use the baseline's setting nearest COMPARISON_BPP in `measurements`, those of `original`.

    The result is None if `candidate` cannot reach the baseline's size.
    """
    assert candidate.encode_to_size
    rows = (row for row in measurements if row.codec_label == baseline.label)
    nearest = min(rows, key=lambda row: abs(math.log(row.bpp / COMPARISON_BPP)))
    baseline_data = baseline.encode(original, nearest.setting)
    try:
        candidate_data = candidate.encode_to_size(original, len(baseline_data))
    except CodecError:
        return None
    return Comparison(
        nearest.image_name,
        original,
        _decode_and_score(candidate, candidate_data, original),
        _decode_and_score(baseline, baseline_data, original),
    )
