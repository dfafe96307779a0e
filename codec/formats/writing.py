"""Writing a `RasterImage` in an output format. Whatever the format cannot hold is reported."""

import io
import warnings
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import reduce
from importlib import import_module
from operator import or_
from typing import IO

import numpy as np

from rdcodec.common.arrays import Samples
from rdcodec.errors import (
    CodecWarning,
    InvalidArgumentError,
    UnsupportedInputError,
    wrap_system_errors,
)
from rdcodec.formats import exif, geometry
from rdcodec.formats.capabilities import Capability, fit_metadata
from rdcodec.image import color
from rdcodec.image.metadata import HDR_AND_DEPTH_FIELDS
from rdcodec.image.raster import RasterImage, iter_strips, map_strips

DEFAULT_QUALITY = 95
MIN_10_BIT_PEAK = 1 << 14  # Below it, 10 bits leave an image fewer than 256 levels.


@dataclass(frozen=True)
class OutputFormat:
    """An image format that `write_image` can produce."""

    name: str
    module: str  # In `rdcodec.formats`. It defines `write_image(image, file, quality)`.
    capabilities: Capability


def _define_format(name: str, module: str, capabilities: str) -> OutputFormat:
    flags = (Capability[flag_name] for flag_name in capabilities.split())
    return OutputFormat(name, module, reduce(or_, flags))


_COMMON = "PROFILE EXIF XMP"
PNG = _define_format(
    "PNG", "png", f"{_COMMON} GRAY ALPHA DEPTH_16 DPI IPTC COMMENTS HDR_METADATA PNG_CHUNKS"
)
TIFF = _define_format("TIFF", "tiff", f"{_COMMON} GRAY ALPHA DEPTH_16 CMYK DPI IPTC TIFF_TAGS")
JPEG = _define_format(
    "JPEG", "jpeg", f"{_COMMON} GRAY CMYK QUALITY DPI IPTC COMMENTS JPEG_SEGMENTS"
)
WEBP = _define_format("WebP", "webp", f"{_COMMON} ALPHA")
AVIF = _define_format("AVIF", "heif", f"{_COMMON} GRAY ALPHA QUALITY DEPTH_10 HDR_METADATA")
PNM = _define_format("PNM", "pnm", "GRAY DEPTH_16 COMMENTS")
FORMATS_BY_SUFFIX = {
    ".png": PNG,
    **dict.fromkeys((".tif", ".tiff"), TIFF),
    **dict.fromkeys((".jpg", ".jpeg"), JPEG),
    ".webp": WEBP,
    ".avif": AVIF,
    **dict.fromkeys((".heic", ".heif", ".hif"), OutputFormat("HEIC", "heic", AVIF.capabilities)),
    ".jxl": _define_format("JPEG XL", "jxl", "EXIF XMP GRAY ALPHA DEPTH_16"),
    ".bmp": _define_format("BMP", "bmp", "GRAY DPI"),
    ".gif": _define_format("GIF", "gif", "GRAY BINARY_ALPHA COMMENTS XMP"),
    **dict.fromkeys((".pnm", ".ppm", ".pgm"), PNM),
    ".pbm": _define_format("PBM", "pbm", "GRAY COMMENTS"),
}


def get_output_format(suffix: str) -> OutputFormat:
    """Return the format for a file name's `suffix`, in any case. An empty suffix selects PNG."""
    if suffix and suffix.lower() not in FORMATS_BY_SUFFIX:
        raise InvalidArgumentError(
            f"cannot write {suffix} files; use one of {' '.join(FORMATS_BY_SUFFIX)}"
        )
    return FORMATS_BY_SUFFIX.get(suffix.lower(), PNG)


def write_image(
    image: RasterImage,
    output_format: OutputFormat,
    file: IO[bytes],
    flatten: bool = False,
    quality: int | None = None,
) -> None:
    """Write `image` to `file`, which may be a pipe.

    `flatten` permits the loss of transparency, 16-bit depth or CMYK. `quality` is from 0 to 100
    (default 95), and only formats with `Capability.QUALITY` use it.
    """
    if quality is not None and quality not in range(101):
        raise InvalidArgumentError(f"quality={quality!r} must be an integer from 0 to 100")
    # A version 1 bitstream can have an unapplied orientation, or a color space only in its EXIF.
    image = geometry.apply_orientation(exif.add_implied_profile(image))
    with wrap_system_errors("cannot convert the image"):
        image = convert_for_format(image, output_format, flatten)
    quality = DEFAULT_QUALITY if quality is None else int(quality)
    module = import_module(f"rdcodec.formats.{output_format.module}")
    with wrap_system_errors(f"cannot write the image as {output_format.name}"):
        if image.metadata.attachments or image.metadata.xmp:
            from rdcodec.formats.attachments.output import write_with_attachments

            write_with_attachments(image, file, quality, output_format.name, module.write_image)
        else:
            module.write_image(image, file, quality)


def encode_image(
    image: RasterImage,
    output_format: OutputFormat,
    flatten: bool = False,
    quality: int | None = None,
) -> bytes:
    """Return the bytes that `write_image` writes."""
    file = io.BytesIO()
    write_image(image, output_format, file, flatten, quality)
    return file.getvalue()


def convert_for_format(
    image: RasterImage, output_format: OutputFormat, flatten: bool
) -> RasterImage:
    """Return `image` within the capabilities of `output_format`, and warn about each loss."""
    if (
        Capability.BINARY_ALPHA in output_format.capabilities
        and not flatten
        and _has_binary_alpha(image)
    ):
        capabilities = output_format.capabilities & ~Capability.GRAY | Capability.ALPHA
        output_format = replace(output_format, capabilities=capabilities)
    if not flatten:
        _check_samples(image, output_format)
    conversions = _select_conversions(image, output_format)

    def convert(samples: Samples) -> RasterImage:
        return reduce(
            lambda x, conversion: conversion(x), conversions, replace(image, samples=samples)
        )

    # All conversions run on one strip at a time, so that only the result is allocated in full.
    result = convert(image.samples[:1, :1])
    is_converted = any(x is not _drop_color_description for x in conversions)
    samples = (
        map_strips(lambda x: convert(x).samples, image.samples) if is_converted else image.samples
    )
    # The warning also names the items that a color conversion removes.
    metadata = replace(
        result.metadata, **{x: getattr(image.metadata, x) for x in HDR_AND_DEPTH_FIELDS}
    )
    metadata, lost_names = fit_metadata(metadata, output_format.capabilities)
    if lost_names:
        _warn(f"{output_format.name} cannot hold the image's {', '.join(lost_names)}")
    return exif.add_implied_profile(RasterImage(samples, result.mode, metadata))


def _has_binary_alpha(image: RasterImage) -> bool:
    strips = (image.samples[rows, :, -1] for rows in iter_strips(image.height, image.width))
    return not image.is_opaque and all(np.isin(x, (0, image.max_value)).all() for x in strips)


def _select_conversions(
    image: RasterImage, output_format: OutputFormat
) -> list[Callable[[RasterImage], RasterImage]]:
    missing = ~output_format.capabilities
    conversions: list[Callable[[RasterImage], RasterImage]] = []
    if image.is_cmyk and Capability.CMYK in missing:
        conversions.append(color.to_srgb)
    elif Capability.PROFILE in missing and color.is_srgb(image):
        conversions.append(_drop_color_description)
    elif Capability.PROFILE in missing:
        _warn(f"{output_format.name} cannot hold a color profile; the image was converted to sRGB")
        conversions.append(color.to_srgb)
    if image.is_gray and Capability.GRAY in missing:
        conversions.append(color.gray_to_rgb)
    if image.has_alpha and Capability.ALPHA in missing:
        conversions.append(RasterImage.composite_on_white)
    if _exceeds_bit_depth(image, output_format):
        conversions.append(RasterImage.to_8_bit)
    return conversions


def _exceeds_bit_depth(image: RasterImage, output_format: OutputFormat) -> bool:
    if image.bit_depth == 8 or Capability.DEPTH_16 in output_format.capabilities:
        return False
    return (
        Capability.DEPTH_10 not in output_format.capabilities or image.color.max() < MIN_10_BIT_PEAK
    )


def _drop_color_description(image: RasterImage) -> RasterImage:
    return replace(image, metadata=image.metadata.drop_color_description())


def _check_samples(image: RasterImage, output_format: OutputFormat) -> None:
    missing = ~output_format.capabilities
    losses = {
        "transparency": Capability.ALPHA in missing and not image.is_opaque,
        "16-bit samples": _exceeds_bit_depth(image, output_format),
        "CMYK samples": Capability.CMYK in missing and image.is_cmyk,
    }
    if names := [name for name, is_lost in losses.items() if is_lost]:
        raise UnsupportedInputError(
            f"{output_format.name} cannot hold the image's {' or '.join(names)}; "
            f"write a {'.tif' if image.is_cmyk else '.png or .tif'}, or pass flatten=True"
        )


def _warn(message: str) -> None:
    warnings.warn(message, CodecWarning, stacklevel=3)
