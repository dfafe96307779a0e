"""`rdcodec inspect`."""

from pathlib import Path
from typing import Any

import click

from rdcodec.cli.console import prefix_messages, print_message, print_table
from rdcodec.cli.loading import load_image
from rdcodec.cli.overwrite import check_output_directory
from rdcodec.cli.parameters import (
    FILE_OR_STREAM,
    create_options,
    format_examples,
    rate_options,
    runtime_options,
)
from rdcodec.common.filesystem import write_atomically
from rdcodec.errors import wrap_system_errors
from rdcodec.options import DecoderOptions, EncoderOptions


@click.command(epilog=format_examples("rdcodec inspect photo.png --tune psnr --output-dir figures"))
@click.argument("image", type=FILE_OR_STREAM)
@click.option(
    "--output-dir",
    "output_directory",
    type=click.Path(file_okay=False, path_type=Path),
    default="inspect-results",
)
@rate_options
@click.option("--force", is_flag=True, help="Replace files that are not an earlier inspection's.")
@runtime_options
def inspect(image: Path, output_directory: Path, force: bool, **values: Any) -> None:
    """Plot a model's bit allocation and latents for one image.

    The figures show bits per pixel, the latent spectrum, traversals, isometry and uncertainty.
    """
    options = create_options(EncoderOptions, values)

    from rdcodec.common.parallel import count_available_threads
    from rdcodec.formats.reading import to_rgb8
    from rdcodec.inference.engine import load_engine
    from rdcodec.inspection import report
    from rdcodec.pipeline import open_encoder_model

    if not force:
        check_output_directory(
            output_directory, report.OUTPUT_NAMES, report.SUMMARY_FILE, report.SUMMARY_MARKER
        )
    with prefix_messages(image):
        decoder_options = DecoderOptions(model=options.model, max_pixels=options.max_pixels)
        pixels = to_rgb8(load_image(image, decoder_options)[0])
        threads = options.threads or count_available_threads()
        engine = load_engine(open_encoder_model(options), threads, options.device)
        step = options.get_nominal_step(engine.config.default_step, engine.config.distortion)
        summary, files = report.inspect_image(engine, pixels, step)
    with wrap_system_errors(f"cannot create the directory {output_directory}"):
        output_directory.mkdir(parents=True, exist_ok=True)
    for name, data in files.items():
        write_atomically(output_directory / name, data)
    numbers = {name: value for name, value in summary.items() if isinstance(value, int | float)}
    print_table([(name.replace("_", " "), f"{value:.4g}") for name, value in numbers.items()])
    if (summary["height"], summary["width"]) != pixels.shape[:2]:
        print_message("The image is larger than a tile, so only its center was inspected.")
    print_message(f"Wrote {', '.join(files)} to {output_directory}")
