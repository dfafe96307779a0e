"""`rdcodec decompress`."""

from pathlib import Path
from typing import Any

import click

from rdcodec.cli.convert import Conversion, conversion_options
from rdcodec.cli.parameters import (
    FORMAT_NAMES,
    ORIGINAL_FORMAT,
    CropRectangle,
    create_options,
    format_examples,
    runtime_options,
)
from rdcodec.options import DOWNSCALE_FACTORS, DecoderOptions


@click.command(
    epilog=format_examples(
        "rdcodec decompress photo.rdc",
        "rdcodec decompress photo.rdc -o preview.jpg --downscale 4 --quality 80",
        "rdcodec decompress archive --output-dir restored --format original --copy-others",
    )
)
@click.option(
    "--format",
    "format_name",
    metavar="FORMAT",
    type=click.Choice([*FORMAT_NAMES, ORIGINAL_FORMAT], case_sensitive=False),
    help=f"{', '.join(FORMAT_NAMES)}, or {ORIGINAL_FORMAT} for each source's format and suffix.",
)
@click.option(
    "-q", "--quality", type=click.IntRange(0, 100), help="Of a lossy output format. [default: 95]"
)
@click.option("--crop", type=CropRectangle(), help="Decode only this rectangle.")
@click.option(
    "--downscale",
    type=click.Choice(DOWNSCALE_FACTORS),
    default=DecoderOptions.downscale,
    help="Divide each side by this factor, rounding up.",
)
@click.option(
    "--thumbnail",
    "thumbnail_size",
    metavar="SIZE",
    type=click.IntRange(min=1),
    help="Write at most SIZE pixels a side, in sRGB and without metadata.",
)
@click.option(
    "--attachments",
    "attachment_directory",
    metavar="DIR",
    type=click.Path(file_okay=False, path_type=Path),
    help="Also write gain maps, depth maps and video to DIR.",
)
@click.option("--partial", is_flag=True, help="Decode a truncated file at lower quality.")
@click.option(
    "--flatten", is_flag=True, help="Convert alpha, 16 bits or CMYK if the format lacks them."
)
@conversion_options
@runtime_options
def decompress(
    format_name: str | None,
    quality: int | None,
    flatten: bool,
    thumbnail_size: int | None,
    **options: Any,
) -> None:
    """Decompress bitstreams.

    OUT's suffix or --format selects the format, PNG by default. The path - is standard input or
    output.
    """
    conversion = Conversion.extract(options)
    if thumbnail_size and (options["crop"] or options["downscale"] > 1):
        raise click.UsageError("--thumbnail cannot be combined with --crop or --downscale")
    attachment_directory = options.pop("attachment_directory")
    decoder_options = create_options(DecoderOptions, options)

    from rdcodec.cli.jobs.decompression import DecompressionJob

    template = DecompressionJob(
        options=decoder_options,
        format_name=format_name,
        quality=quality,
        flatten=flatten,
        thumbnail_size=thumbnail_size,
        attachment_directory=attachment_directory,
    )
    conversion.run(template, excluded=[attachment_directory] if attachment_directory else [])
