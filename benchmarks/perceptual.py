"""`python -m rdcodec.benchmarks.perceptual`: mean scores of all codecs at equal rates."""

from collections.abc import Sequence
from contextlib import closing
from pathlib import Path

import click
import numpy as np

from rdcodec.benchmarks.cache import MeasurementCache
from rdcodec.benchmarks.codecs import BASELINES, Codec, build_rdcodec
from rdcodec.benchmarks.command_line import (
    every_option,
    image_directory_argument,
    list_images,
    run_script,
)
from rdcodec.benchmarks.config import DEFAULT_BASELINES
from rdcodec.benchmarks.markdown import print_markdown_table
from rdcodec.benchmarks.measurement import CodecEvaluator, Measurement, compute_mean_curve
from rdcodec.benchmarks.metrics.registry import METRICS, SSIMULACRA2, Metric
from rdcodec.formats.reading import read_rgb
from rdcodec.options import TUNES

RATES_BPP = (0.4, 0.8, 1.6)


def interpolate_scores(rows: Sequence[Measurement], codec: Codec, metric: Metric) -> list[float]:
    """Return one image's axis values at RATES_BPP: linear in log rate, NaN outside the curve."""
    rates, values = compute_mean_curve(rows, codec).compute_frontier(metric)
    if not rates:
        return [np.nan] * len(RATES_BPP)
    return np.interp(np.log(RATES_BPP), np.log(rates), values, np.nan, np.nan).tolist()


@click.command()
@image_directory_argument
@every_option
@click.option("--metric", "key", type=click.Choice(list(METRICS)), default=SSIMULACRA2.key)
def main(directory: Path, every: int, key: str) -> None:
    """Print mean scores at equal rates, over the images on which every codec reaches the rate."""
    codecs = [*map(build_rdcodec, TUNES), *(BASELINES[name] for name in DEFAULT_BASELINES)]
    by_image = []
    with closing(MeasurementCache()) as cache:
        evaluator = CodecEvaluator(codecs, [METRICS[key]], cache)
        for path in list_images(directory)[::every]:
            rows = list(evaluator.measure_image(path.name, read_rgb(path)))
            by_image.append([interpolate_scores(rows, codec, METRICS[key]) for codec in codecs])
    scores = np.array(by_image)  # (images, codecs, rates)
    is_covered = ~np.isnan(scores).any(1, keepdims=True)
    counts = is_covered.sum((0, 1))
    means = np.where(is_covered, scores, 0).sum(0) / np.where(counts, counts, np.nan)
    header = (f"{bpp:g} bpp ({count} images)" for bpp, count in zip(RATES_BPP, counts, strict=True))
    print_markdown_table(
        ["Codec", *header],
        ([codec.label, *map("{:.3g}".format, x)] for codec, x in zip(codecs, means, strict=True)),
    )


if __name__ == "__main__":
    run_script(main)
