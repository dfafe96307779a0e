"""`rdcodec compare`."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

import click

from rdcodec.cli.console import prefix_messages, print_json, print_table
from rdcodec.cli.formatting import format_scores
from rdcodec.cli.loading import load_image
from rdcodec.cli.parameters import FILE_OR_STREAM, format_examples, runtime_options
from rdcodec.common.quality import compute_bpp
from rdcodec.options import DecoderOptions


@click.command(epilog=format_examples("rdcodec compare photo.png photo.rdc"))
@click.argument("first", metavar="A", type=FILE_OR_STREAM)
@click.argument("second", metavar="B", type=FILE_OR_STREAM)
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
@runtime_options
def compare(first: Path, second: Path, as_json: bool, **options: Any) -> None:
    """Print PSNR, SSIM and MS-SSIM between two images.

    A bitstream on either side is decoded, and adds its bits per pixel.
    """
    from rdcodec.metrics.scores import compare_images

    images, bpp = [], None
    for path in (first, second):
        with prefix_messages(path):
            image, byte_count = load_image(path, DecoderOptions(**options))
        images.append(image)
        bpp = compute_bpp(byte_count, image.height, image.width) if byte_count else bpp
    with prefix_messages(second):
        scores = asdict(compare_images(*images))
    if as_json:
        print_json(scores | {"bpp": bpp})
    else:
        print_table([*format_scores(scores).items(), *([("bpp", f"{bpp:.4f}")] if bpp else [])])
