"""Command-line parameters and error handling that the benchmark scripts share."""

from pathlib import Path

import click

from rdcodec.errors import CodecError
from rdcodec.formats.discovery import find_images

EXISTING_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
EXISTING_DIRECTORY = click.Path(exists=True, file_okay=False, path_type=Path)

image_directory_argument = click.argument("directory", type=EXISTING_DIRECTORY)
every_option = click.option(
    "--every", type=click.IntRange(min=1), default=1, help="Take every Nth image."
)


def list_images(directory: Path) -> list[Path]:
    """Return the image files below `directory`, of which there must be at least one."""
    if paths := find_images(directory):
        return paths
    raise click.UsageError(f"found no images in {directory}")


def run_script(command: click.Command) -> None:
    """Run `command`, and report a CodecError in one line instead of a traceback."""
    try:
        command()
    except CodecError as error:
        raise SystemExit(f"Error: {error}") from error
