"""Reading an image file of any supported format into an oriented `RasterImage`."""

import io
import shutil
from importlib import import_module
from pathlib import Path
from typing import IO

import numpy as np
from PIL import ImageOps

from rdcodec.bitstream.constants import MAGIC
from rdcodec.common.arrays import Samples
from rdcodec.common.tiling import DEFAULT_MAX_PIXELS
from rdcodec.errors import (
    CodecError,
    FileAccessError,
    UnsupportedInputError,
    wrap_errors,
    wrap_system_errors,
)
from rdcodec.formats import exif, geometry, pillow_adapter
from rdcodec.formats.detection import SIGNATURE_BYTES, detect_format
from rdcodec.image.color import to_srgb
from rdcodec.image.raster import RasterImage

# Each module is imported on first use, with the libraries that it needs.
MODULES_BY_FORMAT = {
    "PNG": "png",
    "JPEG": "jpeg",
    "WEBP": "webp",
    "AVIF": "heif",
    "HEIF": "heif",
    "TIFF": "tiff",
    "BMP": "bmp",
    "GIF": "gif",
    "PPM": "pnm",
    "JXL": "jxl",
}


def read_file(file: IO[bytes], max_pixels: int, prefix: bytes = b"") -> RasterImage:
    """Return the image in `file`, with its orientation applied.

    `prefix` holds the bytes that the caller has already read from `file`, which may be a pipe.
    """
    image = read_unoriented(file, max_pixels, prefix)
    return geometry.apply_orientation(exif.add_implied_profile(image))


def read_unoriented(file: IO[bytes], max_pixels: int, prefix: bytes = b"") -> RasterImage:
    """Return the image in `file` as it is stored, with any orientation in its EXIF metadata."""
    format_name, file = open_image_file(file, prefix)
    module = import_module(f"rdcodec.formats.{MODULES_BY_FORMAT[format_name]}")
    with wrap_system_errors(f"cannot read this {format_name} file"):
        return module.read_image(file, max_pixels)


def open_image_file(file: IO[bytes], prefix: bytes = b"") -> tuple[str, IO[bytes]]:
    """Return the format of `file`, and a seekable file at offset 0 with its content."""
    with wrap_errors("cannot read the file", FileAccessError):
        prefix += file.read(SIGNATURE_BYTES)
    format_name = _identify_format(prefix)
    with wrap_errors("cannot read the file", FileAccessError):
        return format_name, _rewind_file(file, prefix)


def read_path(path: Path, max_pixels: int = DEFAULT_MAX_PIXELS) -> RasterImage:
    """Return the image in the file at `path`, with its orientation applied."""
    with open_path(path) as file:
        return read_file(file, max_pixels)


def read_rgb(path: Path) -> Samples:
    """Return the oriented (rows, columns, 3) uint8 samples at `path`, for training and benchmarks.

    Alpha and metadata are discarded, so PNG, WebP and AVIF need no library except Pillow, unless
    they are 16-bit gray. Error messages start with `path`.
    """
    try:
        with open_path(path) as file:
            format_name = _identify_format(file.read(SIGNATURE_BYTES))
            if format_name in ("PNG", "WEBP", "AVIF"):
                image = pillow_adapter.open_image(file, format_name, DEFAULT_MAX_PIXELS)
                if image.mode != "I;16":
                    with pillow_adapter.wrap_decoder_errors(format_name):
                        ImageOps.exif_transpose(image, in_place=True)
                        return to_rgb8(pillow_adapter.from_pillow(image))
        return to_rgb8(read_path(path))
    except CodecError as error:
        raise type(error)(f"{path}: {error}") from error


def to_rgb8(image: RasterImage) -> Samples:
    """Return the color channels of `image` as contiguous (rows, columns, 3) uint8 samples."""
    color = (to_srgb(image) if image.is_cmyk else image).to_8_bit().color
    return np.ascontiguousarray(np.broadcast_to(color, (*color.shape[:2], 3)))


def open_path(path: Path) -> IO[bytes]:
    """Open `path` for reading, or raise `FileAccessError`."""
    with wrap_errors(f"cannot read {path}", FileAccessError):
        return path.open("rb")


def _identify_format(prefix: bytes) -> str:
    if format_name := detect_format(prefix[:SIGNATURE_BYTES]):
        return format_name
    if not prefix:
        raise UnsupportedInputError("the file is empty")
    if prefix.startswith(MAGIC):
        raise UnsupportedInputError("the file is already an rdcodec bitstream; decompress it")
    raise UnsupportedInputError(
        f"not an image in a supported format ({', '.join(MODULES_BY_FORMAT)})"
    )


def _rewind_file(file: IO[bytes], prefix: bytes) -> IO[bytes]:
    """Return a seekable file that is at offset 0 and holds `prefix` and the rest of `file`."""
    if not file.seekable() or file.tell() != len(prefix):
        source, file = file, io.BytesIO()
        file.write(prefix)
        shutil.copyfileobj(source, file)
    file.seek(0)
    return file
