"""The arguments and the output that the experiments share."""

from pathlib import Path

import click
from matplotlib.figure import Figure

from rdcodec.common.filesystem import write_atomically
from rdcodec.common.plotting import render_png

DIRECTORY = click.Path(exists=True, file_okay=False, path_type=Path)
output_directory_option = click.option(
    "--output-dir",
    "output_directory",
    type=click.Path(file_okay=False, path_type=Path),
    default="paper-results",
    help="The directory for the figures.",
)


def save_figure(figure: Figure, directory: Path, name: str) -> None:
    """Write `figure` as the PNG file `name`, creating `directory` if necessary."""
    directory.mkdir(parents=True, exist_ok=True)
    write_atomically(directory / name, render_png(figure))
    click.echo(f"Wrote {directory / name}", err=True)
