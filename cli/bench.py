"""`rdcodec bench`."""

from pathlib import Path
from typing import Any

import click

from rdcodec.benchmarks.config import (
    BASELINE_NAMES,
    DEFAULT_ANCHOR,
    DEFAULT_BASELINES,
    METRIC_NAMES,
    BaselineSpec,
    BenchmarkConfig,
)
from rdcodec.cli.console import print_message, print_table
from rdcodec.cli.overwrite import check_output_directory
from rdcodec.cli.parameters import EFFORT_RANGE, POSITIVE_NUMBER, FiniteFloatRange, format_examples
from rdcodec.options import TUNES

QUALITY_RANGE = FiniteFloatRange(0, 100)


class BaselineType(click.ParamType):  # type: ignore[type-arg]
    """A baseline's name, optionally followed by "=" and a comma-separated list of settings."""

    name = "name[=settings]"

    def convert(
        self, value: Any, param: click.Parameter | None, ctx: click.Context | None
    ) -> BaselineSpec:
        name, separator, text = value.partition("=")
        name = click.Choice(BASELINE_NAMES, case_sensitive=False).convert(name, param, ctx)
        settings = text.split(",") if separator else []
        return BaselineSpec(name, tuple(QUALITY_RANGE.convert(x, param, ctx) for x in settings))


@click.command(
    epilog=format_examples("rdcodec bench kodak --tune psnr --codec avif-iq --codec webp")
)
@click.argument(
    "image_directory",
    metavar="DIRECTORY",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
)
@click.option(
    "--output-dir",
    "output_directory",
    type=click.Path(file_okay=False, path_type=Path),
    default="bench-results",
    help="For the results and the cache.",
)
@click.option(
    "--tune",
    "tunes",
    type=click.Choice(TUNES),
    multiple=True,
    help="A shipped model. [default: all, unless --model is given]",
)
@click.option(
    "--model",
    "models",
    type=click.Path(path_type=Path),
    multiple=True,
    help="A file from `rdcodec train`.",
)
@click.option(
    "-e",
    "--effort",
    "efforts",
    type=EFFORT_RANGE,
    multiple=True,
    default=[1],
    help="One curve for each effort.",
)
@click.option(
    "-q",
    "--quality",
    "qualities",
    type=QUALITY_RANGE,
    multiple=True,
    help="A point of rdcodec's curves. [default: 0, 10, ... 70; four above effort 1]",
)
@click.option(
    "--codec",
    "baselines",
    type=BaselineType(),
    multiple=True,
    help=f"A baseline, such as webp or webp=25,50,75. One of {', '.join(BASELINE_NAMES)}. "
    f"[default: {', '.join(DEFAULT_BASELINES)}]",
)
@click.option(
    "--metric",
    "metrics",
    type=click.Choice(METRIC_NAMES, case_sensitive=False),
    multiple=True,
    help="A metric to add to PSNR and MS-SSIM.",
)
@click.option(
    "--anchor",
    "anchors",
    metavar="NAME",
    multiple=True,
    help="The reference curve of the BD-rates: a baseline, a tune, a model's file name or a "
    f"published curve. [default: {DEFAULT_ANCHOR}, or else the first --codec]",
)
@click.option(
    "--bpp-range",
    type=(POSITIVE_NUMBER, POSITIVE_NUMBER),
    metavar="LOW HIGH",
    help="Take every BD-rate over the quality that the anchor has at these rates.",
)
@click.option(
    "--published",
    type=click.Path(path_type=Path),
    multiple=True,
    help="Curves to add: a CSV file, or CompressAI's JSON. "
    "[default: DIRECTORY_published.csv, if it exists]",
)
@click.option("--retime", is_flag=True, help="Encode, decode and time cached points again.")
@click.option("--force", is_flag=True, help="Replace files that are not an earlier benchmark's.")
def bench(force: bool, published: tuple[Path, ...], **options: Any) -> None:
    """Compare with AVIF, JPEG XL, WebP and JPEG on a directory of images.

    The options from --tune to --anchor, and --published, can be repeated.
    """
    from rdcodec.benchmarks import report

    if options["bpp_range"] and options["bpp_range"][0] >= options["bpp_range"][1]:
        raise click.BadParameter("LOW must be less than HIGH", param_hint="--bpp-range")
    sibling = Path(f"{options['image_directory'].resolve()}_published.csv")
    config = BenchmarkConfig(published=published or [sibling] * sibling.is_file(), **options)
    if not force:
        check_output_directory(
            config.output_directory, report.OUTPUT_NAMES, report.INDEX_FILE, report.INDEX_MARKER
        )
    for table in report.run_benchmark(config):
        print_table(table.rows)
        print_message(table.caption)
    print_message(f"Wrote {', '.join(report.OUTPUT_NAMES)} to {config.output_directory}")
