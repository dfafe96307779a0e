"""Netpbm files: PBM, PGM and PPM, in binary or plain form."""

import re
import warnings
from dataclasses import dataclass
from typing import IO, Any

import numpy as np

from rdcodec.common.arrays import Samples
from rdcodec.common.tiling import check_image_size, divide_up
from rdcodec.errors import (
    CodecWarning,
    CorruptDataError,
    TruncatedDataError,
    UnsupportedInputError,
    build_multipage_error,
)
from rdcodec.formats.samples import rescale_to_full_range
from rdcodec.image.metadata import Metadata
from rdcodec.image.raster import RasterImage, iter_strips

MAX_HEADER_BYTES = 1 << 20
NUMBER = rb"(?:\s|#[^\r\n]*+)++(\d{1,10})"
HEADER = re.compile(rb"P([14])%s%s()\s|P([2356])%s%s%s\s" % ((NUMBER,) * 5))
COMMENT = re.compile(rb"# ?([^\r\n]*)")
NEXT_IMAGE = re.compile(rb"P[1-7]\s")
WHITESPACE = b" \t\r\n\v\f"


@dataclass(frozen=True)
class _Header:
    is_plain: bool
    is_bitmap: bool
    shape: tuple[int, int, int]
    max_value: int


def read_image(file: IO[bytes], max_pixels: int) -> RasterImage:
    """Return the image in `file`, as 16-bit samples if its maximum value exceeds 255."""
    header, metadata = _read_header(file)
    check_image_size(*header.shape[:2], max_pixels)
    samples = (_read_plain_samples if header.is_plain else _read_binary_samples)(file, header)
    if NEXT_IMAGE.search(file.read(MAX_HEADER_BYTES)):
        raise build_multipage_error()
    if header.is_bitmap:
        samples ^= 1  # In PBM, 1 is black.
    return RasterImage.from_array(rescale_to_full_range(samples, header.max_value), metadata)


def _read_header(file: IO[bytes]) -> tuple[_Header, Metadata]:
    """Parse the header, and leave `file` at the first sample."""
    prefix = file.read(MAX_HEADER_BYTES)
    if prefix.startswith((b"Pf", b"PF")):
        raise UnsupportedInputError("floating-point samples are not supported; use 8 or 16 bits")
    if not (match := HEADER.match(prefix)):
        raise CorruptDataError("the PNM header is invalid or truncated")
    variant, width, height, max_value = (int(x or 1) for x in match.groups() if x is not None)
    if not (width and height and 0 < max_value < 65536):
        raise CorruptDataError(f"invalid PNM size {width}x{height} or maximum value {max_value}")
    file.seek(match.end())
    shape = (height, width, 3 if variant in (3, 6) else 1)
    comment = b"\n".join(COMMENT.findall(match[0]))
    header = _Header(variant <= 3, variant in (1, 4), shape, max_value)
    return header, Metadata(comments=(comment,) if comment else ())


def _read_binary_samples(file: IO[bytes], header: _Header) -> Samples:
    height, width, channel_count = header.shape
    dtype = np.dtype(">u2" if header.max_value > 255 else "u1")
    row_bytes = divide_up(width, 8) if header.is_bitmap else width * channel_count * dtype.itemsize
    samples: Samples = np.empty(header.shape, dtype.newbyteorder("="))
    for rows in iter_strips(height, width):
        strip = samples[rows]
        data = file.read(len(strip) * row_bytes)
        if len(data) < len(strip) * row_bytes:
            raise TruncatedDataError(f"the PNM file is truncated before row {rows.stop}")
        packed: Any = np.frombuffer(data, dtype).reshape(len(strip), -1)
        values: Any = np.unpackbits(packed, 1, width) if header.is_bitmap else packed
        strip[...] = values.reshape(strip.shape)
    return samples


def _read_plain_samples(file: IO[bytes], header: _Header) -> Samples:
    samples: Samples = np.empty(header.shape, np.uint16 if header.max_value > 255 else np.uint8)
    remaining = samples.reshape(-1)
    while len(remaining):
        text = file.read(MAX_HEADER_BYTES) + file.readline()
        if not text:
            raise TruncatedDataError(f"the PNM file is truncated: {len(remaining)} samples missing")
        text = COMMENT.sub(b" ", text)
        if NEXT_IMAGE.search(text):
            raise build_multipage_error()
        if text.translate(None, WHITESPACE + b"0123456789"):
            raise CorruptDataError("the plain PNM file has a sample that is not a number")
        values: Samples
        if header.is_bitmap:  # Its digits need no separators.
            values = np.frombuffer(text.translate(None, WHITESPACE), np.uint8) - ord("0")
        else:
            values = np.fromstring(text, np.float32, sep=" ") if text.strip() else remaining[:0]
        values = values[: len(remaining)]
        remaining[: len(values)] = np.minimum(values, header.max_value)
        remaining = remaining[len(values) :]
    return samples


def write_image(image: RasterImage, file: IO[bytes], quality: int) -> None:
    """Write `image` as binary PGM if it is gray, and as binary PPM otherwise."""
    write_header(image, file, b"P5" if image.is_gray else b"P6")
    file.write(b"%d\n" % image.max_value)
    dtype = image.samples.dtype.newbyteorder(">")
    for rows in iter_strips(image.height, image.width):
        file.write(np.ascontiguousarray(image.samples[rows], dtype).data)


def write_header(image: RasterImage, file: IO[bytes], signature: bytes) -> None:
    """Write `signature`, the comments of `image`, and its size."""
    lines = b"\n".join(image.metadata.comments).replace(b"\0", b"").splitlines()
    comments = b"".join(b"# " + line + b"\n" for line in lines)
    if len(comments) > MAX_HEADER_BYTES // 2:
        message = f"PNM cannot hold the image's comments of {len(comments)} bytes"
        warnings.warn(message, CodecWarning, stacklevel=2)
        comments = b""
    file.write(b"%s\n%s%d %d\n" % (signature, comments, image.width, image.height))
