"""BMP files."""

import struct
from typing import IO

from rdcodec.formats import pillow_adapter
from rdcodec.image.raster import RasterImage

FILE_HEADER_BYTES, V5_HEADER_BYTES = 14, 124
# BITMAPV5HEADER's size, color space type, and profile offset and size.
V5_PROFILE_FIELDS = struct.Struct("<I52x4s52xII4x")
PROFILE_EMBEDDED = b"DEBM"


def read_image(file: IO[bytes], max_pixels: int) -> RasterImage:
    """Return the image in `file`, with the embedded ICC profile that Pillow ignores."""
    image = pillow_adapter.open_image(file, "BMP", max_pixels)
    image.info["icc_profile"] = _read_icc_profile(file)
    return pillow_adapter.load_image(image)


def _read_icc_profile(file: IO[bytes]) -> bytes | None:
    file_size = file.seek(0, 2)
    file.seek(FILE_HEADER_BYTES)
    header = file.read(V5_HEADER_BYTES).ljust(V5_HEADER_BYTES)
    header_size, color_space, offset, size = V5_PROFILE_FIELDS.unpack(header)
    if header_size < V5_HEADER_BYTES or color_space != PROFILE_EMBEDDED:
        return None
    file.seek(FILE_HEADER_BYTES + offset)
    return file.read(min(size, file_size))


def write_image(image: RasterImage, file: IO[bytes], quality: int) -> None:
    """Write `image` uncompressed."""
    pillow_adapter.save_image(image, file, "BMP")
