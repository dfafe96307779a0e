"""GIF files. Pillow codes the pixels, and this module the application extensions."""

import io
import warnings
from collections.abc import Iterator
from dataclasses import replace
from typing import IO, Any

import numpy as np
from PIL import Image

from rdcodec.common.arrays import Samples
from rdcodec.errors import CodecWarning
from rdcodec.formats import pillow_adapter
from rdcodec.image.raster import STRIP_PIXELS, RasterImage, iter_strips

EXTENSION, IMAGE_DESCRIPTOR = b"!", b","
COMMENT_EXTENSION = b"!\xfe"
ICC_EXTENSION, XMP_EXTENSION = b"!\xff\x0bICCRGBG1012", b"!\xff\x0bXMP DataXMP"
# XMP is not divided into sub-blocks. This suffix leads a reader that skips it as such to its end.
XMP_SUFFIX = bytes([1, *range(255, -1, -1), 0])
MAX_COLOR_COUNT = 256
COLOR_WEIGHTS = np.array([1 << 16, 1 << 8, 1], np.int32)  # Pack RGB into one sortable integer.


def read_image(file: IO[bytes], max_pixels: int) -> RasterImage:
    """Return the image in `file`, with the ICC profile and the XMP that Pillow ignores."""
    image = pillow_adapter.load_image(pillow_adapter.open_image(file, "GIF", max_pixels))
    file.seek(0)
    metadata, comments = image.metadata, []
    for block, content in _iter_extensions(file.read()):
        if block.startswith(ICC_EXTENSION):
            metadata = replace(metadata, icc_profile=b"".join(content[1:]) or None)
        elif block.startswith(XMP_EXTENSION) and block.endswith(XMP_SUFFIX):
            metadata = replace(metadata, xmp=block[len(XMP_EXTENSION) : -len(XMP_SUFFIX)] or None)
        elif block.startswith(COMMENT_EXTENSION) and content:
            comments.append(b"".join(content))
    return replace(image, metadata=replace(metadata, comments=tuple(comments)))


def _iter_extensions(data: bytes) -> Iterator[tuple[bytes, list[bytes]]]:
    """Yield the bytes of each extension block, and the contents of its sub-blocks."""
    position = _get_first_block_offset(data)
    while (introducer := data[position : position + 1]) in (EXTENSION, IMAGE_DESCRIPTOR):
        start, content = position, []
        is_extension = introducer == EXTENSION
        position += 2 if is_extension else 11 + _get_color_table_size(data, position + 9)
        while length := int.from_bytes(data[position : position + 1]):
            content += [data[position + 1 : position + 1 + length]] if is_extension else []
            position += 1 + length
        position += 1
        if is_extension:
            yield data[start:position], content


def _get_first_block_offset(data: bytes) -> int:
    return 13 + _get_color_table_size(data, 10)


def _get_color_table_size(data: bytes, flags_offset: int) -> int:
    flags = int.from_bytes(data[flags_offset : flags_offset + 1])
    return 3 << (flags & 7) + 1 if flags & 0x80 else 0


def write_image(image: RasterImage, file: IO[bytes], quality: int) -> None:
    """Write `image` with a palette of at most 256 colors. Its alpha is 0 or 255."""
    indexed = pillow_adapter.to_pillow(image) if image.is_gray else _convert_to_palette(image)
    options = {"transparency": MAX_COLOR_COUNT - 1} if image.has_alpha else {}
    buffer, comment = io.BytesIO(), b"\n".join(image.metadata.comments)
    with pillow_adapter.wrap_encoder_errors("GIF"):
        indexed.save(buffer, "GIF", comment=comment, **options)
    data, packet = buffer.getvalue(), image.metadata.xmp
    start = _get_first_block_offset(data)
    file.write(b"GIF89a" + data[6:start])
    if packet:
        file.write(XMP_EXTENSION + packet.replace(b"\0", b"") + XMP_SUFFIX)
    file.write(memoryview(data)[start:])


def _convert_to_palette(image: RasterImage) -> Image.Image:
    """Convert in strips, because Pillow's quantizer needs 12 bytes a pixel.

    Transparent pixels get the last index.
    """
    color_count = MAX_COLOR_COUNT - image.has_alpha
    colors, palette = _list_colors(image, color_count), None
    if colors is None:
        message = f"GIF holds only {color_count} of the image's colors; .png keeps all"
        warnings.warn(message, CodecWarning, stacklevel=2)
        stride = 1 + int((image.height * image.width // STRIP_PIXELS) ** 0.5)
        palette = Image.fromarray(image.color[::stride, ::stride]).quantize(color_count)
        colors = np.array(palette.getpalette(), np.uint8).reshape(-1, 3)
    result = Image.new("P", (image.width, image.height))
    for rows in iter_strips(image.height, image.width):
        strip = image.color[rows]
        if palette:
            indices = np.array(
                Image.fromarray(strip).quantize(palette=palette, dither=Image.Dither.NONE)
            )
        else:
            indices = np.searchsorted(colors @ COLOR_WEIGHTS, strip @ COLOR_WEIGHTS).astype(
                np.uint8
            )
        if image.has_alpha:
            indices[image.samples[rows, :, -1] == 0] = MAX_COLOR_COUNT - 1
        result.paste(
            Image.frombytes("P", (image.width, len(strip)), indices.tobytes()), (0, rows.start)
        )
    result.putpalette(colors.tobytes().ljust(3 * MAX_COLOR_COUNT, b"\0"))
    return result


def _list_colors(image: RasterImage, max_count: int) -> Samples | None:
    """Return the sorted (count, 3) visible colors of `image`, or None if over `max_count`."""
    colors = set()
    for _, strip in pillow_adapter.iter_pillow_strips(image):
        if image.has_alpha:  # Makes all transparent pixels equal.
            strip = strip.convert("RGBa")
        counts: Any = strip.getcolors(MAX_COLOR_COUNT)
        colors |= {color[:3] for _, color in counts or () if color[3:] != (0,)}
        if counts is None or len(colors) > max_count:
            return None
    return np.array(sorted(colors), np.uint8).reshape(-1, 3)
