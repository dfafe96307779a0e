"""PNG files. libpng decodes them, because Pillow truncates 16-bit color and misreads some tRNS."""

import io
import logging
import struct
import zlib
from typing import IO

import numpy as np

from rdcodec.common.arrays import Samples
from rdcodec.common.tiling import check_image_size
from rdcodec.errors import CorruptDataError, TruncatedDataError, build_animation_error
from rdcodec.formats import pillow_adapter, png_metadata
from rdcodec.formats.png_chunks import SIGNATURE, iter_chunks, write_chunk
from rdcodec.image.raster import RasterImage, iter_strips

IMAGE_HEADER = struct.Struct(">IIBB3x")  # Width, height, bit depth and color type.
COLOR_TYPES = {"L": 0, "RGB": 2, "LA": 4, "RGBA": 6}
FILTER_UP = 2

# libpng warns about every interlaced file. Without a handler, Python would print the warning.
logging.getLogger("imagecodecs").addHandler(logging.NullHandler())


def read_image(file: IO[bytes], max_pixels: int) -> RasterImage:
    """Return the image in `file`, with palettes, tRNS and depths under 8 bits expanded."""
    chunk_type, header = next(iter_chunks(file), (b"", b""))
    if (chunk_type, len(header)) != (b"IHDR", IMAGE_HEADER.size):
        raise CorruptDataError("the PNG file does not start with a valid IHDR chunk")
    width, height, _, _ = IMAGE_HEADER.unpack(header)
    check_image_size(height, width, max_pixels)
    if any(chunk_type == b"fdAT" for chunk_type, _ in iter_chunks(file)):
        raise build_animation_error()
    metadata = png_metadata.parse_metadata(iter_chunks(file))
    if width and height and header == IMAGE_HEADER.pack(width, height, 16, COLOR_TYPES["RGBA"]):
        return RasterImage(_decode_in_strips(file, height, width), "RGBA", metadata)
    file.seek(0)
    return RasterImage.from_array(_decode_samples(file.read()), metadata)


def _decode_samples(data: bytes) -> Samples:
    import imagecodecs

    with pillow_adapter.wrap_decoder_errors("PNG"):
        try:
            return imagecodecs.png_decode(data)
        except (imagecodecs.PngError, UnicodeDecodeError) as error:  # Its message may be garbled.
            raise CorruptDataError("the PNG file's image data is corrupt or truncated") from error


def _decode_in_strips(file: IO[bytes], height: int, width: int) -> Samples:
    """Decode non-interlaced 16-bit RGBA, whose file and samples together need 16 bytes a pixel.

    Each strip becomes a small PNG file that starts with the row above it, which its filters use.
    """
    samples = np.zeros((height, width, 4), np.uint16)
    payloads = (data for name, data in iter_chunks(file, reads_image_data=True) if name == b"IDAT")
    inflater = zlib.decompressobj()
    for rows in iter_strips(height, width):
        row_count = rows.stop - rows.start
        filtered = bytearray(b"\0" + samples[max(0, rows.start - 1)].astype(">u2").tobytes())
        length = len(filtered) * (1 + row_count)
        while len(filtered) < length:
            compressed = inflater.unconsumed_tail or next(payloads, None)
            with pillow_adapter.wrap_decoder_errors("PNG"):
                part = inflater.decompress(compressed or b"", length - len(filtered))
            if compressed is None and not part:
                raise TruncatedDataError(f"the PNG file is truncated before row {rows.stop}")
            filtered += part
        strip = io.BytesIO()
        strip.write(SIGNATURE)
        header = IMAGE_HEADER.pack(width, 1 + row_count, 16, COLOR_TYPES["RGBA"])
        write_chunk(strip, b"IHDR", header)
        write_chunk(strip, b"IDAT", zlib.compress(filtered, 0))
        write_chunk(strip, b"IEND", b"")
        samples[rows] = _decode_samples(strip.getvalue())[1:]
    return samples


def write_image(image: RasterImage, file: IO[bytes], quality: int) -> None:
    """Write `image` in strips, with the Up filter and ISA-L's fast DEFLATE."""
    from isal import isal_zlib

    file.write(SIGNATURE)
    header = IMAGE_HEADER.pack(image.width, image.height, image.bit_depth, COLOR_TYPES[image.mode])
    write_chunk(file, b"IHDR", header)
    for chunk_type, payload in png_metadata.iter_metadata_chunks(image):
        write_chunk(file, chunk_type, payload)
    compressor, dtype = isal_zlib.compressobj(level=2), image.samples.dtype.newbyteorder(">")
    previous_row = np.zeros(image.samples[0].nbytes, np.uint8)
    for rows in iter_strips(image.height, image.width):
        strip = np.ascontiguousarray(image.samples[rows], dtype)
        strip = strip.reshape(len(strip), -1).view(np.uint8)
        filtered = np.empty((len(strip), 1 + strip.shape[1]), np.uint8)
        filtered[:, 0] = FILTER_UP
        np.subtract(strip[0], previous_row, out=filtered[0, 1:])
        np.subtract(strip[1:], strip[:-1], out=filtered[1:, 1:])
        previous_row = strip[-1]
        if compressed := compressor.compress(filtered.data):
            write_chunk(file, b"IDAT", compressed)
    write_chunk(file, b"IDAT", compressor.flush())
    write_chunk(file, b"IEND", b"")
