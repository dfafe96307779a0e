"""`python -m rdcodec.benchmarks.speed`: print the manual's speed table."""

import tempfile
import warnings
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from subprocess import CalledProcessError
from typing import Any

import click
import numpy as np
from PIL import Image

import rdcodec
from rdcodec.benchmarks.command_line import (
    EXISTING_FILE,
    image_directory_argument,
    list_images,
    run_script,
)
from rdcodec.benchmarks.markdown import print_markdown_table
from rdcodec.benchmarks.speed import workloads
from rdcodec.benchmarks.speed.timing import HEADER, Row
from rdcodec.benchmarks.speed.workloads import CHENG2020, MBT2018, Environment, Workload
from rdcodec.common.arrays import Samples
from rdcodec.common.parallel import count_available_threads
from rdcodec.common.tiling import divide_up
from rdcodec.formats.reading import read_rgb
from rdcodec.image.raster import crop_center
from rdcodec.options import DEFAULT_TUNE, TUNES

MAX_IMAGE_COUNT = 24
SHAPE_12_MP, SHAPE_100_MP = (3000, 4000), (8660, 11548)
SECTIONS = ("codecs", "options", "previews", "commands", "memory")
DEFAULT_FORMATS = ("png", "jpg", "ppm", "tif", "avif")


def _crop_or_mirror(photograph: Samples, shape: tuple[int, int]) -> Samples:
    if photograph.shape[0] > photograph.shape[1]:
        shape = shape[::-1]
    crop = crop_center(photograph, *shape)
    padding = [(0, length - actual) for length, actual in zip(shape, crop.shape, strict=False)]
    return np.pad(crop, [*padding, (0, 0)], "symmetric")


def _plan_rows(
    directory: Path,
    photographs: Sequence[Samples],
    include_100_mp: bool,
    formats: Sequence[str],
    environment: Environment,
) -> Iterator[tuple[str, Iterator[Row]]]:
    """Yield each group of rows, not yet measured, with the name of its section."""
    paths = list_images(directory)
    images = list(map(read_rgb, paths[:: divide_up(len(paths), MAX_IMAGE_COUNT)]))
    data_set = Workload(directory.resolve().name, images, 3, environment)
    yield "codecs", data_set.compare_codecs(TUNES, [MBT2018, CHENG2020])
    yield (
        "options",
        data_set.measure_size_targets(workloads.TARGET_RATES_BPP, workloads.SUBSET_SIZE),
    )
    yield "options", data_set.measure_options()
    yield "options", data_set.measure_partial_decode()
    yield "options", data_set.measure_ssim()
    yield "previews", data_set.measure_previews([8])
    yield "commands", data_set.measure_cold_commands(include_others=False)
    yield "commands", data_set.measure_inspection()
    yield "commands", workloads.measure_batch(paths, directory, environment.temporary_directory)

    pixels = np.asarray(Image.fromarray(crop_center(images[0], 512, 512)).resize((64, 64)))
    workload_64px = Workload("64x64", [pixels], 9, environment)
    yield "codecs", workload_64px.compare_codecs([DEFAULT_TUNE], [], has_targets=False)
    yield "commands", workload_64px.measure_cold_commands(include_others=True)

    if photographs:
        images = [_crop_or_mirror(pixels, SHAPE_12_MP) for pixels in photographs]
        workload_12_mp = Workload("12 MP", images, 1, environment)
        yield "codecs", workload_12_mp.compare_codecs([DEFAULT_TUNE, "psnr"], [MBT2018])
        yield "options", workload_12_mp.measure_size_targets([0.1, 0.7], 1)
        yield "previews", workload_12_mp.measure_previews([4, 8, 16])
        yield "previews", workload_12_mp.measure_crop()
        yield "memory", workload_12_mp.measure_memory(formats)
    if include_100_mp:
        # Only AVIF is a reference here: the others would add minutes and no information.
        avif_only = Environment(environment.temporary_directory)
        workload_100_mp = Workload(
            "100 MP", [_crop_or_mirror(photographs[0], SHAPE_100_MP)], 1, avif_only
        )
        yield "codecs", workload_100_mp.compare_codecs([DEFAULT_TUNE], [], has_targets=False)
        yield "previews", workload_100_mp.measure_crop(max_ratio=1 / 20)
        yield "memory", workload_100_mp.measure_memory(["ppm"])


def _iter_rows(groups: Iterable[Iterator[Row]]) -> Iterator[Row]:
    """A failed operation ends only its group of rows, and is reported after the last group."""
    errors = []
    for group in groups:
        try:
            yield from group
        except rdcodec.CodecError as error:
            errors.append(str(error))
        except CalledProcessError as error:
            errors.append(error.stderr.decode(errors="replace"))
    if errors:
        raise click.ClickException("\n".join(["some rows are missing:", *errors]))


@click.command()
@image_directory_argument
@click.option(
    "--photograph",
    "photographs",
    type=EXISTING_FILE,
    multiple=True,
    help="An image to crop or mirror to 12 megapixels. Repeatable.",
)
@click.option("--100mp", "include_100_mp", is_flag=True, help="Add rows for 100 megapixels.")
@click.option("--release-python", type=EXISTING_FILE, help="An interpreter with rdcodec 0.1.0.")
@click.option("--compressai-python", type=EXISTING_FILE, help="An interpreter with CompressAI.")
@click.option(
    "--format",
    "formats",
    multiple=True,
    default=DEFAULT_FORMATS,
    show_default=True,
    help="A file suffix for the memory rows. Repeatable.",
)
@click.option(
    "--section",
    "sections",
    type=click.Choice(SECTIONS),
    multiple=True,
    default=SECTIONS,
    help="Measure only these rows. Repeatable.",
)
def main(
    directory: Path,
    photographs: Sequence[Path],
    include_100_mp: bool,
    formats: Sequence[str],
    sections: Sequence[str],
    **interpreters: Any,
) -> None:
    """Time rdcodec on the images in DIRECTORY, and print a Markdown table."""
    if include_100_mp and not photographs:
        raise click.UsageError("--100mp requires --photograph")
    Image.MAX_IMAGE_PIXELS = None
    warnings.simplefilter("ignore", rdcodec.CodecWarning)
    click.echo(f"{count_available_threads()} threads\n")
    with tempfile.TemporaryDirectory() as temporary_directory:
        environment = Environment(Path(temporary_directory), **interpreters)
        pixels = list(map(read_rgb, photographs))
        groups = _plan_rows(directory, pixels, include_100_mp, formats, environment)
        selected = (group for section, group in groups if section in sections)
        print_markdown_table(HEADER, map(Row.format_cells, _iter_rows(selected)))


if __name__ == "__main__":
    run_script(main)
