"""Loading bitstreams and images from a command's inputs."""

import io
from pathlib import Path
from typing import TYPE_CHECKING

from rdcodec.bitstream.constants import MAGIC
from rdcodec.cli.streams import open_input
from rdcodec.common.filesystem import read_prefix
from rdcodec.errors import CodecError
from rdcodec.formats.discovery import read_bitstream
from rdcodec.options import DecoderOptions

if TYPE_CHECKING:
    from rdcodec.bitstream.header import Header
    from rdcodec.image.raster import RasterImage


def load_bitstream(path: Path) -> bytes:
    """Return the contents of the bitstream at `path`."""
    with open_input(path) as file:
        return read_bitstream(file)


def find_header(path: Path) -> "Header | None":
    """Return the header of the bitstream at `path`, or None if it is no readable regular one."""
    from rdcodec.bitstream.container import MAX_HEADER_END, read_header

    try:
        return read_header(io.BytesIO(read_prefix(path, MAX_HEADER_END)))
    except CodecError:
        return None


def load_image(path: Path, options: DecoderOptions) -> tuple["RasterImage", int | None]:
    """Return the image in an image file or a bitstream, and a bitstream's length in bytes."""
    from rdcodec.formats.reading import read_file

    with open_input(path) as file:
        prefix = file.read(len(MAGIC))
        if prefix != MAGIC:
            return read_file(file, options.max_pixels, prefix), None
        data = prefix + file.read()

    from rdcodec.pipeline import decode_image

    return decode_image(data, options), len(data)
