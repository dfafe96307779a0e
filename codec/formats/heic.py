"""Writing HEIC files. `heif` reads them."""

import io
from functools import partial
from typing import IO

import numpy as np
import pillow_heif

from rdcodec.formats import heif, pillow_adapter
from rdcodec.formats.heif_grid import encode_items
from rdcodec.image.raster import RasterImage


def write_image(image: RasterImage, file: IO[bytes], quality: int) -> None:
    """Write `image` at libheif's `quality`, as 4:2:0, which hardware decoders require."""
    table = encode_items(image, partial(_encode_heic, quality=quality))
    file.write(heif.serialize_with_metadata(table, image))


def _encode_heic(image: RasterImage, quality: int) -> bytes:
    mode, samples = image.mode, np.ascontiguousarray(image.samples)
    if image.bit_depth == 16:
        mode, samples = f"{mode};{heif.OUTPUT_BIT_DEPTH}", heif.reduce_to_output_depth(samples)
    encoded = io.BytesIO()
    with pillow_adapter.wrap_encoder_errors("HEIC"):
        size = image.width, image.height
        pillow_heif.encode(mode, size, samples.data.cast("B"), encoded, quality=quality)
    return encoded.getvalue()
