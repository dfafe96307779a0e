"""`python -m rdcodec.benchmarks.promises`: what each feature achieves on a directory of images."""

import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import click
import numpy as np

import rdcodec
from rdcodec.benchmarks.command_line import (
    every_option,
    image_directory_argument,
    list_images,
    run_script,
)
from rdcodec.benchmarks.curves import Curve, Point, compute_bd_rate
from rdcodec.benchmarks.markdown import print_markdown_table
from rdcodec.benchmarks.metrics.registry import MS_SSIM, PSNR, SSIMULACRA2
from rdcodec.bitstream.chunks import ChunkType, get_chunk_size
from rdcodec.bitstream.container import parse_bitstream
from rdcodec.common.arrays import Samples
from rdcodec.common.quality import compute_bpp
from rdcodec.formats.reading import read_rgb
from rdcodec.image.raster import crop_center
from rdcodec.metrics.scores import compute_psnr
from rdcodec.options import TUNES

EFFORT_QUALITIES = (8, 33, 58)
GENERATION_COUNT, GENERATION_QUALITIES, GENERATION_SHAPE = 10, (44, 75, 90), (192, 256)
TARGET_PSNR = 36

LabeledValues = Iterator[tuple[str, float]]
Compress = Callable[..., bytes]  # `rdcodec.compress`, with the tune and the threads bound.
# Images are measured in parallel processes, which uses the cores better than threads do.
decompress = partial(rdcodec.decompress_array, threads=1)


def _get_bpp(pixels: Samples, data: bytes) -> float:
    return compute_bpp(len(data), *pixels.shape[:2])


def measure_qualities(compress: Compress, pixels: Samples) -> LabeledValues:
    """Yield the rate and PSNR at the ends of the quality scale and at its default."""
    lossless = compress(pixels, lossless=True)
    yield "Lossless, bpp", _get_bpp(pixels, lossless)
    for name, quality in (("Quality 0", 0), ("Default quality", None), ("Quality 100", 100)):
        data = compress(pixels, quality)
        yield f"{name}, bpp", _get_bpp(pixels, data)
        yield f"{name}, dB", compute_psnr(pixels, decompress(data))
        yield f"{name}, % of the lossless size", 100 * len(data) / len(lossless)


def measure_generations(compress: Compress, pixels: Samples) -> LabeledValues:
    """Yield the generation loss of the central GENERATION_SHAPE pixels."""
    pixels = crop_center(pixels, *GENERATION_SHAPE)
    for quality in GENERATION_QUALITIES:
        files = [compress(pixels, quality)]
        while len(files) < GENERATION_COUNT:
            files.append(compress(decompress(files[-1]), quality))
            if files[-1] == files[-2]:  # A fixed point.
                break
        first, last = decompress(files[0]), decompress(files[-1])
        name = f"{GENERATION_COUNT} generations at quality {quality}"
        drift = np.abs(last.mean((0, 1)) - first.mean((0, 1))).max()
        yield f"{name}, dB lost", compute_psnr(pixels, first) - compute_psnr(pixels, last)
        yield f"{name}, drift in code values", drift
        yield f"{name}, % of the first size", 100 * len(files[-1]) / len(files[0])


def measure_targets(compress: Compress, pixels: Samples) -> LabeledValues:
    """Yield how closely size and PSNR targets are met."""
    for bpp in (0.1, 0.7, 3):
        actual_bpp = _get_bpp(pixels, compress(pixels, target_bpp=bpp))
        yield f"Target {bpp} bpp, % of it", 100 * actual_bpp / bpp
    decoded = decompress(compress(pixels, target_psnr=TARGET_PSNR))
    yield f"Target {TARGET_PSNR} dB, dB over it", compute_psnr(pixels, decoded) - TARGET_PSNR


def measure_truncation(compress: Compress, pixels: Samples) -> LabeledValues:
    """Yield the PSNR of truncated files, and the overhead of splitting latents into packets."""
    data = compress(pixels)
    for percent in (25, 50):
        with warnings.catch_warnings(action="ignore"):
            decoded = decompress(data[: len(data) * percent // 100], partial=True)
        yield f"First {percent}% of the file, dB", compute_psnr(pixels, decoded)
    tiles = parse_bitstream(data).tile_chunks[ChunkType.LATENTS].values()
    # A packet's overhead is its chunk framing, its tile index and its slice count.
    sizes = [len(packet) for packets in tiles for packet in packets[1:]]
    overhead = sum(get_chunk_size(size + 1) - (size - 1) for size in sizes)
    yield "Overhead of progressive packets, %", 100 * overhead / len(data)


def measure_roi(compress: Compress, pixels: Samples) -> LabeledValues:
    """Yield the PSNR gain in a central region of interest, at equal file size."""
    mask, shape = np.zeros(pixels.shape[:2], np.uint8), (len(pixels) // 2, pixels.shape[1] // 2)
    crop_center(mask, *shape)[...] = 255
    plain = compress(pixels)
    plain_psnr, roi_psnr = (
        compute_psnr(crop_center(pixels, *shape), crop_center(decompress(data), *shape))
        for data in (plain, compress(pixels, roi=mask, target_size=len(plain)))
    )
    yield "Central quarter as the ROI, dB gained at equal size", roi_psnr - plain_psnr


def measure_effort(compress: Compress, pixels: Samples) -> LabeledValues:
    """Yield the BD-rates of effort 9 against effort 1."""
    metrics, curves = (SSIMULACRA2, MS_SSIM, PSNR), []
    for effort in (1, 9):
        points = []
        for quality in EFFORT_QUALITIES:
            data = compress(pixels, quality, effort=effort)
            decoded = [decompress(data)]
            scores = {metric.key: metric.compute_scores(pixels, decoded)[0] for metric in metrics}
            points.append(Point(_get_bpp(pixels, data), scores))
        curves.append(Curve(f"effort {effort}", points))
    for metric in metrics:
        rate = compute_bd_rate(curves[0], curves[1], metric)
        yield f"Effort 9 against 1, {metric.label} BD-rate %", rate.percent if rate else np.nan


# By command-line argument.
CHECKS = {
    "qualities": measure_qualities,
    "generations": measure_generations,
    "targets": measure_targets,
    "cut": measure_truncation,
    "region": measure_roi,
    "effort": measure_effort,
}


def _run_check(check: str, tune: str | None, path: Path) -> dict[str, float]:
    return dict(CHECKS[check](partial(rdcodec.compress, tune=tune, threads=1), read_rgb(path)))


def _summarize_check(check: str, tune: str | None, paths: list[Path]) -> Iterator[list[str]]:
    with ProcessPoolExecutor() as pool:
        rows = list(pool.map(partial(_run_check, check, tune), paths))
    for label in rows[0]:
        values = [row[label] for row in rows]
        yield [label, *(f"{x:.2f}" for x in (np.mean(values), np.min(values), np.max(values)))]


@click.command()
@image_directory_argument
@click.argument("checks", nargs=-1, type=click.Choice(list(CHECKS)))
@click.option("--tune", type=click.Choice(TUNES), help="[default: as for `rdcodec compress`]")
@every_option
def main(directory: Path, checks: tuple[str, ...], tune: str | None, every: int) -> None:
    """Print a Markdown table of the named CHECKS, or of all."""
    paths = list_images(directory)[::every]
    rows = (row for check in checks or CHECKS for row in _summarize_check(check, tune, paths))
    print_markdown_table(["Measure", "Mean", "Minimum", "Maximum"], rows)


if __name__ == "__main__":
    run_script(main)
