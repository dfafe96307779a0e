"""An input file: its image, and what identifies the file."""

import io
from dataclasses import dataclass
from typing import IO

from rdcodec.bitstream.source_record import compute_digest, select_suffix
from rdcodec.errors import FileAccessError, wrap_errors
from rdcodec.formats import reading
from rdcodec.image.raster import RasterImage


@dataclass(frozen=True)
class SourceFile:
    """A decoded input file."""

    image: RasterImage
    size: int  # In bytes.
    digest: bytes
    format: str
    suffix: str
    jpeg_data: bytes | None  # The whole file, if it is a JPEG.


def read_source(file: IO[bytes], suffix: str, max_pixels: int, prefix: bytes = b"") -> SourceFile:
    """Read the rest of `file`, which may be a pipe. `prefix` is what was already read from it.

    `suffix` is that of the file's name, or an empty string.
    """
    format_name, file = reading.open_image_file(file, prefix)
    with wrap_errors("cannot read the file", FileAccessError):
        jpeg_data = file.read() if format_name == "JPEG" else None
        file = io.BytesIO(jpeg_data) if jpeg_data else file
        digest, size = compute_digest(file), file.tell()
        file.seek(0)
    image = reading.read_file(file, max_pixels)
    suffix = select_suffix(format_name, suffix)
    return SourceFile(image, size, digest, format_name, suffix, jpeg_data)
