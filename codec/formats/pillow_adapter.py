"""Pillow as a library for the format modules: opening, saving, and copying samples both ways."""

from collections.abc import Iterator
from contextlib import AbstractContextManager
from dataclasses import replace
from importlib import import_module
from typing import IO, Any

import numpy as np
from PIL import Image
from PIL.ExifTags import Base

from rdcodec.common.tiling import check_image_size
from rdcodec.errors import (
    CorruptDataError,
    UnsupportedInputError,
    build_animation_error,
    wrap_errors,
)
from rdcodec.formats.pillow_info import build_info, parse_info
from rdcodec.image.raster import MODES, RasterImage, iter_strips, revert_orientation

# Only these plugins receive a file: some of Pillow's others start external programs.
PLUGINS_BY_FORMAT = {
    "PNG": "PIL.PngImagePlugin",
    "JPEG": "PIL.JpegImagePlugin",
    "WEBP": "PIL.WebPImagePlugin",
    "AVIF": "PIL.AvifImagePlugin",
    "HEIF": "pillow_heif.HeifImagePlugin",
    "TIFF": "PIL.TiffImagePlugin",
    "BMP": "PIL.BmpImagePlugin",
    "GIF": "PIL.GifImagePlugin",
    "PPM": "PIL.PpmImagePlugin",
}
MODE_CONVERSIONS = {
    "1": "L",
    "La": "LA",
    **dict.fromkeys(("P", "RGBX", "YCbCr", "HSV"), "RGB"),
    **dict.fromkeys(("PA", "RGBa"), "RGBA"),
}
MP_ENTRIES_TAG = 0xB002


def wrap_decoder_errors(format_name: str) -> AbstractContextManager[None]:
    """Return a context that converts a decoding library's exceptions to `CorruptDataError`."""
    return wrap_errors(f"cannot read this {format_name} file", CorruptDataError)


def wrap_encoder_errors(format_name: str) -> AbstractContextManager[None]:
    """Return a context that converts an encoding library's exceptions to a `CodecError`."""
    return wrap_errors(f"cannot write the image as {format_name}", UnsupportedInputError)


def open_image(file: IO[bytes], format_name: str, max_pixels: int) -> Image.Image:
    """Parse the header of `file`, which is in Pillow's format `format_name`, and check it.

    `Image.open` is not used because it applies Pillow's own, lower limit on pixels.
    """
    import_module(PLUGINS_BY_FORMAT[format_name])
    with wrap_decoder_errors(format_name):
        file.seek(0)
        image = Image.OPEN[format_name][0](file, "")
    check_image(image, max_pixels)
    return image


def check_image(image: Image.Image, max_pixels: int) -> None:
    """Reject an `image` that has more than `max_pixels`, several frames or several views."""
    check_image_size(image.height, image.width, max_pixels)
    views = getattr(image, "mpinfo", {}).get(MP_ENTRIES_TAG, [])
    if any(view["Attribute"]["MPType"].startswith("Multi-Frame") for view in views):
        raise UnsupportedInputError(
            "the file is a stereo pair or a panorama set; save each view as a separate image"
        )
    with wrap_decoder_errors(str(image.format)):
        is_animated = image.format not in ("MPO", "TIFF") and getattr(image, "is_animated", False)
    if is_animated:
        raise build_animation_error()


def load_pixels(image: Image.Image) -> None:
    """Decode `image`, unless it is already loaded."""
    with wrap_decoder_errors(image.format or "image"):
        image.load()


def load_image(image: Image.Image) -> RasterImage:
    """Decode `image`, and return its samples with the metadata in `image.info`."""
    return replace(from_pillow(image), metadata=parse_info(image.info))


def from_pillow(image: Image.Image) -> RasterImage:
    """Return the samples of `image`, with a palette expanded and a color key converted to alpha."""
    load_pixels(image)
    if image.mode.startswith("I") or image.mode == "F":
        return _from_16_bit_gray(image)
    mode = MODE_CONVERSIONS.get(image.mode, image.mode)
    if mode not in MODES:
        raise UnsupportedInputError(f"{image.mode} samples are not supported; convert to RGB")
    if mode in ("L", "RGB") and image.has_transparency_data:
        mode += "A"
    if not image.width or not image.height:
        raise UnsupportedInputError(f"image size {image.width}x{image.height} has no pixels")
    # In strips, because converting a whole image to NumPy makes two intermediate copies.
    samples = np.empty((image.height, image.width, len(mode)), np.uint8)
    for rows in iter_strips(image.height, image.width):
        strip = image.crop((0, rows.start, image.width, rows.stop))
        samples[rows] = np.atleast_3d(np.asarray(strip.convert(mode)))
    return RasterImage(samples, mode)


def from_pillow_tiff(image: Image.Image) -> RasterImage:
    """Return the samples of a TIFF `image` as stored. Pillow applies the orientation on loading."""
    orientation: int = image.getexif().get(Base.Orientation, 1)
    decoded = from_pillow(image)
    return replace(decoded, samples=revert_orientation(decoded.samples, orientation))


def _from_16_bit_gray(image: Image.Image) -> RasterImage:
    gray = np.asarray(image)
    if gray.dtype.kind == "i" and gray.min() >= 0 and gray.max() <= 65535:
        gray = gray.astype(np.uint16)
    if "transparency" in image.info and gray.dtype.kind == "u":
        gray = np.dstack([gray, (gray != image.info["transparency"]) * np.uint16(65535)])
    return RasterImage.from_array(gray)


def has_pillow_mode(image: RasterImage) -> bool:
    """Return whether a Pillow mode can represent the samples of `image`."""
    return image.mode == "L" or (image.bit_depth == 8 and image.mode != "CMYKA")


def to_pillow(image: RasterImage) -> Image.Image:
    """Return a copy of the samples of `image`, which must satisfy `has_pillow_mode`."""
    result = Image.new(_get_pillow_mode(image), (image.width, image.height), None)
    for box, strip in iter_pillow_strips(image):
        result.paste(strip, box)
    return result


def iter_pillow_strips(
    image: RasterImage,
) -> Iterator[tuple[tuple[int, int, int, int], Image.Image]]:
    """Yield each strip of `image` as its (left, top, right, bottom) box and a Pillow image."""
    mode, dtype = _get_pillow_mode(image), image.samples.dtype.newbyteorder("<")
    for rows in iter_strips(image.height, image.width):
        strip = np.ascontiguousarray(image.samples[rows], dtype)
        box = (0, rows.start, image.width, rows.stop)
        yield box, Image.frombytes(mode, (image.width, len(strip)), strip.data)


def _get_pillow_mode(image: RasterImage) -> str:
    return "I;16" if image.bit_depth == 16 else image.mode


def save_image(image: RasterImage, file: IO[bytes], format_name: str, **options: Any) -> None:
    """Write `image` and its metadata to `file` with Pillow. `options` override `build_info`."""
    pillow_image, options = to_pillow(image), build_info(image) | options
    import_module(PLUGINS_BY_FORMAT[format_name])
    with wrap_encoder_errors(format_name):
        pillow_image.save(file, format_name, **options)
