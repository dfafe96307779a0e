"""Thumbnails, for the gallery and for file managers."""

import io
from dataclasses import replace

import numpy as np
from PIL import Image

from rdcodec.bitstream.container import read_header
from rdcodec.coding.downscaling import downscale_samples
from rdcodec.errors import UnsupportedInputError
from rdcodec.formats.exif import add_implied_profile
from rdcodec.formats.geometry import apply_orientation
from rdcodec.image.color import to_srgb
from rdcodec.image.metadata import Metadata
from rdcodec.image.raster import RasterImage
from rdcodec.options import DOWNSCALE_FACTORS, DecoderOptions
from rdcodec.pipeline import decode_image


def _select_downscale(height: int, width: int, size: int) -> int:
    return max((x for x in DOWNSCALE_FACTORS if max(height, width) >= x * size), default=1)


def create_thumbnail(image: RasterImage, size: int) -> RasterImage:
    """Return `image` as 8-bit sRGB without metadata, at most `size` pixels a side.

    An HDR image keeps its cICP code points instead, so that the viewer maps its tones.
    """
    downscale = _select_downscale(image.height, image.width, size)
    image = replace(image, samples=downscale_samples(image.samples, downscale, image.has_alpha))
    image = apply_orientation(add_implied_profile(image))
    try:
        image, metadata = to_srgb(image), Metadata()
    except UnsupportedInputError:
        metadata = Metadata(cicp=image.metadata.cicp)
    thumbnail = Image.fromarray(image.to_8_bit().array)
    thumbnail.thumbnail((size, size))
    return replace(RasterImage.from_array(np.asarray(thumbnail)), metadata=metadata)


def decode_thumbnail(data: bytes, size: int, options: DecoderOptions) -> RasterImage:
    """Return `create_thumbnail` of the bitstream `data`, from a decode at reduced size."""
    grid = read_header(io.BytesIO(data)).grid
    downscale = _select_downscale(grid.height, grid.width, size)
    return create_thumbnail(decode_image(data, replace(options, downscale=downscale)), size)
