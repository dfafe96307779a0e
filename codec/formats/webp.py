"""WebP files. imagecodecs decodes them, because Pillow's decoder holds four copies of the image."""

import struct
from collections.abc import Iterator
from typing import IO

from rdcodec.common.tiling import check_image_size
from rdcodec.errors import (
    CorruptDataError,
    TruncatedDataError,
    UnsupportedInputError,
    build_animation_error,
)
from rdcodec.formats import exif, pillow_adapter
from rdcodec.formats.pillow_info import parse_info
from rdcodec.formats.webp_lossless import LosslessEncoder
from rdcodec.image.color import get_icc_profile
from rdcodec.image.raster import RasterImage

RIFF_HEADER_BYTES = 12
CHUNK_HEADER = struct.Struct("<4sI")
INFO_KEYS_BY_CHUNK = {b"ICCP": "icc_profile", b"EXIF": "exif", b"XMP ": "xmp"}
FLAGS_BY_CHUNK, ALPHA_FLAG = {b"ICCP": 0x20, b"EXIF": 0x08, b"XMP ": 0x04}, 0x10
MAX_SIDE = 16383
MAX_LIBWEBP_PIXELS = 1 << 22  # libwebp compresses better, but needs about 30 bytes a pixel.


def read_image(file: IO[bytes], max_pixels: int) -> RasterImage:
    """Return the image in `file`."""
    import imagecodecs

    data = file.read()
    chunks: dict[bytes, memoryview] = {}
    for chunk_type, payload in _iter_chunks(data):
        if chunk_type == b"ANMF" and chunk_type in chunks:
            raise build_animation_error()
        chunks.setdefault(chunk_type.replace(b"\0", b" "), payload)  # ImageMagick writes "XMP\0".
    width, height = _parse_size(data)
    check_image_size(height, width, max_pixels)
    metadata = parse_info({key: chunks.get(name) for name, key in INFO_KEYS_BY_CHUNK.items()})
    metadata = metadata.replace_resolution(exif.get_resolution(exif.parse_exif(metadata.exif).root))
    if b"ANMF" in chunks:  # One frame, which the animation decoder draws on the canvas.
        samples = pillow_adapter.from_pillow(pillow_adapter.open_image(file, "WEBP", max_pixels))
        return RasterImage(samples.samples, samples.mode, metadata)
    with pillow_adapter.wrap_decoder_errors("WebP"):
        return RasterImage.from_array(imagecodecs.webp_decode(data), metadata)


def _iter_chunks(data: bytes) -> Iterator[tuple[bytes, memoryview]]:
    position, end = RIFF_HEADER_BYTES, 8 + int.from_bytes(data[4:8], "little")
    if end > len(data):
        raise TruncatedDataError(f"the WebP file is truncated: {len(data)} of {end} bytes")
    while position + CHUNK_HEADER.size <= end:
        chunk_type, length = CHUNK_HEADER.unpack_from(data, position)
        position += CHUNK_HEADER.size
        if position + length > end:
            raise CorruptDataError(f"the WebP file's {chunk_type!r} chunk exceeds the file")
        yield chunk_type, memoryview(data)[position : position + length]
        position += length + length % 2


def _parse_size(data: bytes) -> tuple[int, int]:
    """Return the width and height that the first chunk declares (RFC 9649)."""
    chunk_type, bits = data[12:16], int.from_bytes(data[20:30], "little")
    if chunk_type == b"VP8X":
        return (bits >> 32 & 0xFFFFFF) + 1, (bits >> 56) + 1
    if chunk_type == b"VP8L":
        return (bits >> 8 & 0x3FFF) + 1, (bits >> 22 & 0x3FFF) + 1
    return bits >> 48 & 0x3FFF, bits >> 64 & 0x3FFF


def write_image(image: RasterImage, file: IO[bytes], quality: int) -> None:
    """Write `image` losslessly, including the color of transparent pixels."""
    if max(image.width, image.height) > MAX_SIDE:
        raise UnsupportedInputError(
            f"image size {image.width}x{image.height} exceeds WebP's limit of {MAX_SIDE} a side"
        )
    if image.width * image.height <= MAX_LIBWEBP_PIXELS:
        pillow_adapter.save_image(image, file, "WEBP", lossless=True, exact=True)
    else:
        write_in_strips(image, file)


def write_in_strips(image: RasterImage, file: IO[bytes]) -> None:
    """Write `image` with `LosslessEncoder`, in the extended file format."""
    encoder, metadata = LosslessEncoder(image), image.metadata
    blocks = {b"ICCP": get_icc_profile(image), b"EXIF": metadata.exif, b"XMP ": metadata.xmp}
    flags = ALPHA_FLAG * image.has_alpha + sum(FLAGS_BY_CHUNK[x] for x in blocks if blocks[x])
    canvas = flags | (image.width - 1) << 32 | (image.height - 1) << 56
    profile, *others = (_serialize_chunk(name, data) for name, data in blocks.items())
    head = b"WEBP" + _serialize_chunk(b"VP8X", canvas.to_bytes(10, "little")) + profile
    head += CHUNK_HEADER.pack(b"VP8L", encoder.byte_count)
    tail = bytes(encoder.byte_count % 2) + b"".join(others)
    file.write(CHUNK_HEADER.pack(b"RIFF", len(head) + encoder.byte_count + len(tail)) + head)
    for part in encoder.iter_bytes():
        file.write(part)
    file.write(tail)


def _serialize_chunk(chunk_type: bytes, payload: bytes | None) -> bytes:
    if not payload:
        return b""
    return CHUNK_HEADER.pack(chunk_type, len(payload)) + payload + bytes(len(payload) % 2)
