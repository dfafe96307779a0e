"""`rdcodec compress`."""

from pathlib import Path
from typing import Any

import click

from rdcodec.cli.convert import Conversion, conversion_options
from rdcodec.cli.parameters import (
    EFFORT_RANGE,
    POSITIVE_NUMBER,
    ByteCount,
    create_options,
    format_examples,
    rate_options,
    runtime_options,
)
from rdcodec.options import EncoderOptions


@click.command(
    epilog=format_examples(
        "rdcodec compress photo.heic",
        "rdcodec compress photo.png -o small.rdc --target-size 50k",
        "rdcodec compress photos --output-dir archive --lossless --copy-others",
    )
)
@rate_options
@click.option("--target-size", type=ByteCount(), help="At most this size: 50000, 50k, 1.5MB.")
@click.option("--target-bpp", type=POSITIVE_NUMBER, help="At most this many bits per pixel.")
@click.option("--target-psnr", type=POSITIVE_NUMBER, help="At least this PSNR, in dB.")
@click.option("--lossless", is_flag=True, help="Keep every sample, and every byte of a JPEG file.")
@click.option(
    "-e",
    "--effort",
    type=EFFORT_RANGE,
    default=EncoderOptions.effort,
    help="More encoder time for a smaller file.",
)
@click.option(
    "--roi",
    metavar="MASK",
    type=click.Path(path_type=Path),
    help="A grayscale image; white areas get a finer step.",
)
@click.option("--strip", is_flag=True, help="Remove metadata that does not affect appearance.")
@click.option("--metrics", is_flag=True, help="Also print PSNR, SSIM and MS-SSIM.")
@click.option("--skip-if-larger", is_flag=True, help="Write no bitstream larger than its source.")
@conversion_options
@runtime_options
def compress(metrics: bool, skip_if_larger: bool, **options: Any) -> None:
    """Compress images.

    OUT defaults to IN with the suffix .rdc. The path - is standard input or output.
    """
    conversion = Conversion.extract(options)
    if skip_if_larger and conversion.writes_standard_output:
        raise click.UsageError("--skip-if-larger needs an output file")
    roi, encoder_options = options.pop("roi"), create_options(EncoderOptions, options)

    from rdcodec.cli.jobs.compression import CompressionJob

    conversion.run(
        CompressionJob(
            options=encoder_options, roi=roi, metrics=metrics, skip_if_larger=skip_if_larger
        )
    )
